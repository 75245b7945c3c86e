//go:build agents && linux

package agents

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// patience only turns a hang into a failure.
const patience = 3 * time.Minute

// binVariable names the directory of the built commands. It is set only inside the namespaces.
const binVariable = "AGENTS_TEST_BIN"

// TestMain builds the commands, and then runs this binary again in namespaces of its own.
func TestMain(m *testing.M) {
	if os.Getenv(binVariable) == "" {
		exitOn(runIsolated())
		return
	}
	exitOn(bringUpLoopback())
	goleak.VerifyTestMain(m)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runIsolated runs the tests with a network that reaches nothing, so they can use the bridge's default port.
// They also get process IDs of their own, so whatever an agent leaves running ends with them.
func runIsolated() error {
	if _, err := os.Stat("node_modules"); err != nil {
		return fmt.Errorf("run npm ci in internal/test/agents first: %w", err)
	}
	bin, err := os.MkdirTemp("", "mcpbridge-agents-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	ctx := context.Background()
	build := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-race=", testkit.Race()), "-ldflags=-w", "-o", bin+"/", "../../../cmd/...")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	// The shell stays as process 1, where it reaps the orphans.
	args := []string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", `"$@"; exit $?`, "sh"}
	tests := exec.CommandContext(ctx, "unshare", append(args, os.Args...)...)
	tests.Env = []string{binVariable + "=" + bin, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	if chromium := os.Getenv("CHROMIUM"); chromium != "" {
		tests.Env = append(tests.Env, "CHROMIUM="+chromium)
	}
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	return tests.Run()
}

func bringUpLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}

// built returns the path of bridge-server or bridge-client.
func built(name string) string { return filepath.Join(os.Getenv(binVariable), name) }

// installed returns the path of a command that an npm package installed.
func installed(name string) string {
	path, _ := filepath.Abs(filepath.Join("node_modules/.bin", name))
	return path
}

// words splits a command line that has no quoted parts.
func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }
