// Package datadir finds the directory in which the commands keep their state, and writes files there
// that only their user can read, on Windows too. Begin with [Path] and [Save].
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

// MakePrivate makes a directory that only its user can open. One that exists is left as it is.
func MakePrivate(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return restrict(dir)
}

// Restrict gives a file that was just made with mode 0600 the same protection on Windows, where that
// mode means nothing. Call it before the file holds a secret.
func Restrict(path string) error { return restrict(path) }

// Replace is [os.Rename] for a file that other programs read. On Windows it waits for them to close it.
func Replace(written, path string) error { return replace(written, path) }

// Save writes content to a private file beside path, and then calls place, which is usually [Replace],
// to move it there. Nobody sees half a file, and a crash leaves either the old one or the new.
func Save(path string, content []byte, place func(written, path string) error) error {
	if err := MakePrivate(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+"-*") // with mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	if err := restrict(f.Name()); err != nil {
		return errors.Join(err, f.Close())
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return place(f.Name(), path)
}
