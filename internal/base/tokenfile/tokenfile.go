// Package tokenfile keeps the bridge's token in a file, where its user's other programs find it.
// The server calls [Ensure], and its clients call [Find].
package tokenfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

const (
	// Variable holds the token, in place of the file.
	Variable = "MCPBRIDGE_TOKEN"
	// MaxLength is the longest token.
	MaxLength = 16 << 10
)

// Check says why a token could not be sent in a header, if so. It never quotes the token.
func Check(token string) error {
	if token == "" || len(token) > MaxLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("a token is 1 to %d ASCII characters with no spaces", MaxLength)
	}
	return nil
}

// File returns the path of the token under dir, or under the default data directory.
func File(dir string) (string, error) { return datadir.Path(dir, "token") }

// Read returns the token in the file at path.
func Read(path string) (string, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the user's own directory
	if err != nil {
		return "", err
	}
	content, err = textfile.Decode(content)
	token := strings.TrimSpace(string(content))
	if err := cmp.Or(err, Check(token)); err != nil {
		return "", fmt.Errorf("%s: %w; delete the file to get a new one", path, err)
	}
	return token, nil
}

// Ensure returns the token in the file at path, which it makes if there is none.
func Ensure(path string) (string, error) {
	if token, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	if err := datadir.Save(path, []byte(rand.Text()+rand.Text()+"\n"), keepFirst); err != nil {
		return "", err
	}
	return Read(path)
}

// keepFirst puts a new file in place unless one is there, so that two servers that start at once
// both get the first one's token.
func keepFirst(written, path string) error {
	if err := os.Link(written, path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return datadir.Replace(written, path) // the file system may have no hard links
}

// Find returns the token for a bridge: that of the variable, else that of the file if the bridge
// is on loopback, else none.
func Find(hostname, dir string) (string, error) {
	if token := strings.TrimSpace(os.Getenv(Variable)); token != "" {
		if err := Check(token); err != nil {
			return "", fmt.Errorf("%s: %w", Variable, err)
		}
		return token, nil
	}
	path, err := File(dir)
	if err != nil || !IsLoopback(hostname) {
		return "", nil //nolint:nilerr // with no data directory there is no token file
	}
	token, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return token, err
}

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(hostname string) bool {
	addr, err := netip.ParseAddr(hostname)
	return err == nil && addr.IsLoopback() || strings.EqualFold(hostname, "localhost")
}
