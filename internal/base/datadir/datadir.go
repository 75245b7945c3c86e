// Package datadir finds the directory in which the commands keep their state, and writes files there.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Path returns the path of name under dir, or under the default data directory.
func Path(dir, name string) (string, error) {
	if dir == "" {
		dir = os.Getenv("MCPBRIDGE_DATA")
	}
	if dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("there is no default data directory, so give --data: %w", err)
		}
		dir = filepath.Join(config, "mcpbridge")
	}
	return filepath.Join(dir, name), nil
}

// Save writes content to a private file beside path, and has place, such as [os.Rename], put it
// there. Nobody sees half a file, and a crash leaves the old one or the new.
func Save(path string, content []byte, place func(written, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+"-*") // with mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return place(f.Name(), path)
}
