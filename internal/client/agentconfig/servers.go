package agentconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const serversSection = "mcpServers"

// Servers is an edit of our own file of servers, which has them under "mcpServers". As with an agent's
// config, only the bytes of the entries that are set or removed change.
type Servers struct {
	saved  *File
	edited *File
}

// OpenServers reads the file, which need not exist.
func OpenServers(path string) (*Servers, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	f, err := parseOwn(path, "", content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Servers{saved: f, edited: f}, nil
}

func parseOwn(path, name string, content []byte) (*File, error) {
	return (&File{Path: path, section: serversSection, name: name, format: jsonFormat{keepsSection: true}, private: true}).holding(content)
}

// Names returns the entries' names, as they are written.
func (s *Servers) Names() []string {
	section, _ := s.edited.values[serversSection].(map[string]any)
	return slices.Sorted(maps.Keys(section))
}

// Set gives the entry of this name a new value, which is a JSON object.
func (s *Servers) Set(name, value string) error {
	var entry Entry
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	if err := decoder.Decode(&entry); err != nil {
		return err
	}
	return s.edit(name, entry)
}

// Remove takes out the entry of this name.
func (s *Servers) Remove(name string) error { return s.edit(name, nil) }

func (s *Servers) edit(name string, entry Entry) error {
	f, err := parseOwn(s.saved.Path, name, s.edited.content)
	if err != nil {
		return fmt.Errorf("%s: %w", s.saved.Path, err)
	}
	content, _, err := f.With(entry)
	if err == nil {
		s.edited, err = f.holding(content)
	}
	return err
}

// Text returns what the file would hold after the edits so far.
func (s *Servers) Text() string { return strings.TrimPrefix(string(s.edited.content), byteOrderMark) }

// Save writes the edits, if there are any, as [File.Save] does. Only its owner can then read the file.
func (s *Servers) Save() error {
	if bytes.Equal(s.edited.content, s.saved.content) {
		return nil
	}
	return s.saved.Save(s.edited.content)
}
