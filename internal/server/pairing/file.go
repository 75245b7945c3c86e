package pairing

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

const formatVersion = 1

type file struct {
	Version  int       `json:"version"`
	Pairings []*record `json:"pairings"`
}

func fileUnder(dir string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, "pairings.json")
}

func read(path string) ([]*record, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path) //nolint:gosec // the user's own directory
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	records, err := decode(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; put it right, or delete it to have every page pair again", path, err)
	}
	return records, nil
}

func decode(content []byte) ([]*record, error) {
	content, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	var f file
	switch err := json.Unmarshal(content, &f); {
	case f.Version > formatVersion:
		return nil, fmt.Errorf("it is of format %d, which needs a newer mcpbridge", f.Version)
	case err != nil:
		return nil, err
	case f.Version != formatVersion:
		return nil, errors.New("it has no format version")
	}
	isIncomplete := func(r *record) bool {
		return r == nil || r.ID == "" || r.Origin == "" || r.Name == "" || len(r.SHA256) != len(hash(""))
	}
	if i := slices.IndexFunc(f.Pairings, isIncomplete); i >= 0 {
		return nil, fmt.Errorf("pairing %d lacks its id, origin, name or sha256", i+1)
	}
	return f.Pairings, nil
}

// write replaces the file in one step, so a crash leaves the old one or the new.
func write(path string, records []*record) error {
	if path == "" {
		return nil
	}
	content, err := json.MarshalIndent(file{formatVersion, records}, "", "  ")
	if err != nil {
		return err
	}
	return datadir.Save(path, append(content, '\n'), datadir.Replace)
}
