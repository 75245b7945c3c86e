package main

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// dataDir returns the directory in which bridge-server keeps its data.
func dataDir() (string, error) {
	if dir := os.Getenv("MCPBRIDGE_DATA"); dir != "" {
		return dir, nil
	}
	config, err := os.UserConfigDir()
	return filepath.Join(config, "mcpbridge"), err
}

// sharedToken returns the token that bridge-client and the user's agents will send, and makes one if there is none.
func sharedToken(dir string) (string, error) {
	if token := os.Getenv("MCPBRIDGE_TOKEN"); token != "" {
		return token, nil
	}
	path := filepath.Join(dir, "token")
	saved, err := os.ReadFile(path) //nolint:gosec // It is the user's own directory.
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.Trim(string(saved), "\ufeff \t\r\n"), err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	token := rand.Text() + rand.Text()
	return token, os.WriteFile(path, []byte(token+"\n"), 0o600)
}
