package background

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

const serverName = "bridge-server"

// Executable returns a path of this program that is fit to be written into a file. It prefers the path by
// which the program was run, since a package manager's link outlasts an upgrade and its target does not.
func Executable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	if strings.Contains(path, string(filepath.Separator)+"go-build") {
		return "", errors.New("go run builds a program that does not last; run go install ./cmd/... and use that")
	}
	if link, err := exec.LookPath(os.Args[0]); err == nil && pathx.Same(link, path) {
		return filepath.Abs(link)
	}
	return path, nil
}

// FindServer returns the path of bridge-server: the one beside this program, or else the one on the PATH.
func FindServer() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), serverName), serverName} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor on the PATH; install it beside bridge-client", serverName, filepath.Dir(self))
}

// Request has bridge-server start the background bridge, unless a bridge serves base already. It returns once one does.
func (b Bridge) Request(ctx context.Context, base *url.URL) error {
	if Serving(ctx, base) {
		return nil
	}
	server, err := FindServer()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, server, "start", "--bridge", base.String(), "--data", b.Dir) //nolint:gosec // It is our own program.
	said, err := cmd.CombinedOutput()
	if err != nil && len(said) > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(string(said)), serverName+": "))
	}
	return err
}
