// Package e2e tests the built commands against the official SDKs and servers. test.sh installs those.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const everythingServer = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

// bin holds the built commands and examples, and go-sdk's conformance server.
var bin string

func TestMain(m *testing.M) {
	if role := os.Getenv("E2E_ROLE"); role != "" {
		roles[role]()
		return
	}
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(bin)
		os.Exit(code)
	}))
}

// roles are what this test binary does when it is started as a child, with E2E_ROLE set.
var roles = map[string]func(){}

func prepare() (err error) {
	if _, err := os.Stat("peers/node_modules"); err != nil {
		return fmt.Errorf("run these tests through ./test.sh, which installs what they need: %w", err)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MCPBRIDGE_") {
			_ = os.Unsetenv(name)
		}
	}
	bin, err = os.MkdirTemp("", "mcpbridge-e2e-")
	if err != nil {
		return err
	}
	build := exec.CommandContext(
		context.Background(),
		"go",
		"build",
		fmt.Sprint("-race=", testkit.Race()),
		"-ldflags=-w",
		"-o",
		bin+"/",
		"../../../cmd/...",
		"../../../examples/...",
		everythingServer,
	)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return os.Setenv("GORACE", "atexit_sleep_ms=0")
}

func built(name string) string { return filepath.Join(bin, name) }

// peer returns the path of a command that an npm package installed.
func peer(name string) string {
	path, _ := filepath.Abs(filepath.Join("peers/node_modules/.bin", name))
	return path
}
