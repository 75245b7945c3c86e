package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// A rulebook is what one client has to say about the entries of a file: which servers are off, and
// which tools are denied or need approval.
//
// What a file says itself always counts, whichever client's keys it uses. A client's other files, such as
// the user's settings, count only if the file has that client's name or place. A copy of a few entries
// under another name is thus the user's way to have rules for the bridge alone.
type rulebook interface {
	// apply turns the entry off, or adds rules to it.
	apply(e *entry)
}

// readRulebooks reads the other files of each client. It comes before the entries are read, since those
// files may also hold variables, or the rest of an entry.
func (f *file) readRulebooks() []rulebook {
	return []rulebook{
		readClaude(f), readCodex(f), readGemini(f), readOpencode(f), readGoose(f),
		readVSCode(f), readCursor(f), readZed(f), readDockerAgent(f),
	}
}

// isAbsent reports whether an error says only that there is no such file.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// cannotReadRules stops the file's entries from being published: what could not be read may forbid a tool.
func (f *file) cannotReadRules(err error) {
	f.ruleErr = cmp.Or(f.ruleErr, fmt.Errorf("a file that may hold rules for it cannot be read: %w", err))
}

// otherText reads another of the client's files, if it is there, and has it watched either way.
func (f *file) otherText(path string) string {
	text, err := f.readText(path)
	if err != nil && !isAbsent(err) {
		f.cannotReadRules(err)
	}
	return text
}

// other parses another of the client's files. It returns nil if there is none.
func (f *file) other(path string) *node {
	if pathx.Same(path, f.path) {
		return f.root
	}
	return f.parseOther(path, f.otherText(path))
}

// parseOther parses text that may hold rules. The name says its format, and where it is from.
func (f *file) parseOther(name, text string) *node {
	root, err := parse(name, text)
	if err != nil {
		f.cannotReadRules(err)
	}
	return root
}

// others parses those of several files that are there, each once.
func (f *file) others(paths ...string) (roots []*node) {
	for i, path := range paths {
		if path == "" || slices.Contains(paths[:i], path) {
			continue
		}
		if root := f.other(path); root != nil && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return roots
}

// layers parses a client's files, from that with the lowest precedence to that with the highest. The file
// itself goes between the two groups, unless it is in one.
func (f *file) layers(lower, higher []string) []*node {
	all := slices.Concat(lower, higher)
	if !slices.ContainsFunc(all, func(path string) bool { return pathx.Same(path, f.path) }) {
		all = slices.Concat(lower, []string{f.path}, higher)
	}
	return f.others(all...)
}

// filesIn returns the paths in a directory that end with a suffix, and has the directory watched.
func (f *file) filesIn(dir, suffix string) (paths []string) {
	f.watch(dir)
	entries, err := os.ReadDir(dir)
	if err != nil && !isAbsent(err) {
		f.cannotReadRules(err)
	}
	for _, each := range entries {
		if strings.HasSuffix(each.Name(), suffix) && !strings.HasPrefix(each.Name(), ".") {
			paths = append(paths, filepath.Join(dir, each.Name()))
		}
	}
	return paths
}

// projectDir is the directory that the file's client would have been started in.
func (f *file) projectDir() string {
	if f.inWorkspace {
		return f.workspace
	}
	return f.Project
}

// upToRepository returns a directory and those above it, up to the root of its Git repository if it is
// in one. The outermost comes first.
func upToRepository(dir string) (dirs []string) {
	for dir != "" {
		dirs = append(dirs, dir)
		if isRepository(dir) || filepath.Dir(dir) == dir {
			break
		}
		dir = filepath.Dir(dir)
	}
	slices.Reverse(dirs)
	return dirs
}

func isRepository(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil
}

// inEach returns the path of each name in each directory.
func inEach(dirs []string, names ...string) (paths []string) {
	for _, dir := range dirs {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, filepath.FromSlash(name)))
		}
	}
	return paths
}

// xdgConfig is ~/.config, which several clients use on every system.
func (f *file) xdgConfig() string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(f.home, ".config"))
}

// systemDir returns the directory in which an administrator keeps a client's settings, given its place
// on each system. Variables in the one for Windows are written as ${NAME}.
func (f *file) systemDir(linux, mac, windows string) string {
	switch {
	case f.systemRoot != "":
		return filepath.Join(f.systemRoot, linux)
	case runtime.GOOS == "darwin":
		return mac
	case runtime.GOOS == "windows":
		return os.ExpandEnv(windows)
	}
	return linux
}

// addDefaults offers variables that the client finds in a file of its own, and that the environment overrides.
func (f *file) addDefaults(variables map[string]string) {
	for name, value := range variables {
		_, inEnvironment := os.LookupEnv(name)
		_, known := f.variables[name]
		if !inEnvironment && !known {
			f.variables[name] = value
		}
	}
}

// optionalEnvFile returns the variables in a .env file that the client reads if it is there.
func (f *file) optionalEnvFile(path string) map[string]string {
	variables, err := f.readEnvFile(path)
	if err != nil && !isAbsent(err) {
		f.addWarning(fmt.Sprintf("its client would find variables in a file that cannot be read: %v", err))
	}
	return variables
}

// note says, for "check", where a client keeps rules that cannot be read.
func (f *file) note(text string) {
	if !slices.Contains(f.Notes, text) {
		f.Notes = append(f.Notes, text)
	}
}

// checkServerLists looks at the file's own lists of servers by name. One that cannot be read is an error,
// and a name that no entry has gets a warning, since it may be a typo.
func (f *file) checkServerLists() error {
	v := &values{file: f}
	var lists []*node
	for _, parent := range append(claudeProjects(f.root, f.projectDir()), f.root) {
		lists = append(lists, parent.all(claudeDisabledKeys...)...)
	}
	lists = append(lists, geminiLists(f.root, "allowed", "excluded")...)
	for _, names := range lists {
		for _, name := range v.texts(names) {
			if !slices.ContainsFunc(f.entries, func(e *entry) bool { return e.isCalled(name) }) {
				f.warn(names, "no server in %s is named %q; correct or remove the name", names.key, name)
			}
		}
	}
	return v.err
}

// isCalled reports whether a name in a client's list of servers means this entry.
func (e *entry) isCalled(name string) bool {
	return name == "*" || strings.EqualFold(strings.TrimSpace(name), e.givenName)
}

// turnOffIfIn skips the entry if it is in one of these lists of names.
func (e *entry) turnOffIfIn(lists ...*node) {
	for _, names := range lists {
		if slices.ContainsFunc(e.texts(names), e.isCalled) {
			e.turnOff(names, "it is turned off by %q", names.key)
		}
	}
}

// completeEntries is for clients that merge the entries of one name from several files. An entry with no
// command or URL, such as {"enabled": true} in a project, gets the rest from the files below its own.
// namesakes finds what some files say under a name.
func (f *file) completeEntries(layers []*node, namesakes func(layers []*node, name string) []*node) {
	below := layers[:slices.Index(layers, f.root)]
	for _, e := range f.entries {
		if !e.node.is(object) || isEntry(e.node) {
			continue
		}
		if base := merge(namesakes(below, e.givenName)...); isEntry(base) {
			e.node = merge(base, e.node)
		}
	}
}
