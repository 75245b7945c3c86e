package agentconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

const (
	// MaxFile is the size of the largest config that is edited.
	MaxFile = 64 << 20
	// MaxBrackets is the most objects and lists that a config may have. It bounds the parsers' recursion.
	MaxBrackets = 200_000

	byteOrderMark = "\ufeff"
)

// format is a syntax of config files. Its texts have no byte order mark, and end with a line break.
type format interface {
	// decode returns the values of a text. Its error quotes nothing of the text, which may hold secrets.
	decode(text string) (map[string]any, error)
	// edit returns a text that decode has accepted, with entry under name in section. A nil entry removes it.
	edit(text, newline, section, name string, entry Entry) (string, error)
}

// File is an agent's config, as it was when it was read.
type File struct {
	// Path need not exist.
	Path string
	// Entry is the one named [EntryName], or nil.
	Entry Entry

	section string
	name    string // The entry's name, which is [EntryName] in an agent's config.
	private bool   // Saving takes away the permissions of other users.
	format  format
	content []byte
	values  map[string]any
}

// Open reads the agent's config. Of several files, it takes the one that has the entry, or else one that exists.
func (a *Agent) Open() (*File, error) {
	paths, err := a.paths()
	if err != nil {
		return nil, err
	}
	var chosen *File
	for _, path := range paths {
		content, err := readFile(path)
		if err != nil {
			return nil, err
		}
		f, err := parse(path, a.section, content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if chosen == nil || f.Entry != nil || chosen.Entry == nil && exists(path) {
			chosen = f
		}
	}
	return chosen, nil
}

// readFile returns no content for a file that does not exist.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > MaxFile:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxFile>>20)
	}
	file, err := os.Open(path) //nolint:gosec // It is the user's own config.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func parse(path, section string, content []byte) (*File, error) {
	f := &File{Path: path, section: section, name: EntryName, format: jsonFormat{}}
	if filepath.Ext(path) == ".toml" {
		f.format = tomlFormat{}
	}
	return f.holding(content)
}

// holding returns the file as it would be with another content.
func (f *File) holding(content []byte) (_ *File, err error) {
	f = new(*f)
	f.content = content
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it is not UTF-8, which is all that agents read; save it as UTF-8")
	}
	if bytes.Count(content, []byte("{"))+bytes.Count(content, []byte("[")) > MaxBrackets {
		return nil, fmt.Errorf("it has more than the limit of %d objects and lists", MaxBrackets)
	}
	f.values, err = f.format.decode(strings.TrimPrefix(string(content), byteOrderMark) + "\n")
	if err != nil {
		return nil, err
	}
	servers, isObject := f.values[f.section].(map[string]any)
	if !isObject && f.values[f.section] != nil {
		return nil, fmt.Errorf("%q must hold servers by their names", f.section)
	}
	entry, isObject := servers[f.name].(map[string]any)
	if !isObject && servers[f.name] != nil {
		return nil, fmt.Errorf("%q in %q must hold the settings of a server", f.name, f.section)
	}
	f.Entry = entry
	return f, nil
}

// With returns the file's content with entry as the bridge's entry, or with none if entry is nil.
// If that is so already, it returns the content as it is and false.
func (f *File) With(entry Entry) (content []byte, changed bool, err error) {
	if sameValues(entry, f.Entry) {
		return f.content, false, nil
	}
	text, hasMark := strings.CutPrefix(string(f.content), byteOrderMark)
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	unended := text != "" && !strings.HasSuffix(text, "\n")
	if unended {
		text += newline
	}
	text, err = f.format.edit(text, newline, f.section, f.name, entry)
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", f.Path, err)
	}
	if unended {
		text = strings.TrimSuffix(text, newline)
	}
	if hasMark {
		text = byteOrderMark + text
	}
	// The file is not ours, so the edit is proved before it is used.
	edited, err := f.holding([]byte(text))
	if err != nil || !sameValues(edited.Entry, entry) || !sameValues(edited.otherValues(), f.otherValues()) {
		return nil, false, fmt.Errorf("%s has its %q in a form that cannot be edited safely, such as an inline table; "+
			"give each server a section of its own", f.Path, f.section)
	}
	return []byte(text), true, nil
}

// sameValues compares decoded values. Unlike reflect.DeepEqual, it takes TOML's nan as equal to itself.
func sameValues(a, b map[string]any) bool { return fmt.Sprintf("%#v", a) == fmt.Sprintf("%#v", b) }

// otherValues returns all of the file but the bridge's entry.
func (f *File) otherValues() map[string]any {
	servers, others := map[string]any{}, map[string]any{}
	if section, ok := f.values[f.section].(map[string]any); ok {
		maps.Copy(servers, section)
	}
	delete(servers, f.name)
	maps.Copy(others, f.values)
	others[f.section] = servers
	return others
}

// Show returns an entry as it would be written in a file of this kind that holds nothing else.
func (f *File) Show(entry Entry) (string, error) {
	return f.format.edit("", "\n", f.section, f.name, entry)
}

// Save replaces the file in one step, and keeps its permissions and any link to it.
// It fails if another program has changed the file since it was read.
func (f *File) Save(content []byte) error {
	path, mode := f.Path, fs.FileMode(0o600)
	if exists(path) {
		info, err := os.Stat(path)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return fmt.Errorf("%s is a link that leads nowhere: %w", f.Path, err)
		}
		mode = info.Mode().Perm()
	}
	if f.private {
		mode &= 0o600
	}
	if mode&0o200 == 0 {
		return fmt.Errorf("%s is read-only; make it writable, or edit it yourself", f.Path)
	}
	return datadir.Save(path, content, func(written, path string) error {
		now, err := readFile(path)
		if err := errors.Join(err, os.Chmod(written, mode)); err != nil {
			return err
		}
		if !bytes.Equal(now, f.content) {
			return fmt.Errorf("another program has just changed %s; run this again", f.Path)
		}
		return datadir.Replace(written, path)
	})
}
