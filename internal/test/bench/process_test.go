package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// commands is a directory with bridge-server, bridge-client and echo-server.
type commands string

func (c commands) path(name string) string { return filepath.Join(string(c), name) }

func build(t testing.TB) commands {
	if testkit.Race() && *report {
		t.Fatal("figures measured with -race mean nothing")
	}
	if *built != "" {
		return commands(*built)
	}
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", fmt.Sprint("-race=", testkit.Race()), "-ldflags=-w", "-o", dir+"/", "../../../cmd/...", "./echo/echo-server").
		CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return commands(dir)
}

func (c commands) server(t testing.TB) *process {
	return start(t, `listening on (\S+)`, c.path("bridge-server"), "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--drain-timeout", "1s")
}

// publish attaches the stdio server as "stdio".
func (c commands) publish(t testing.TB, url string) {
	start(t, `msg=(attached)`, c.path("bridge-client"), "--bridge", url, "--data", t.TempDir(), "--name", "stdio", "--", c.path("echo-server"))
}

// proxy puts mcp-proxy before the stdio server, less its event store, which only slows it.
func (c commands) proxy(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	address := listener.Addr().String()
	testkit.Check(t, listener.Close())
	_, port, _ := net.SplitHostPort(address)
	start(
		t,
		`(starting server)`,
		"../e2e/peers/node_modules/.bin/mcp-proxy",
		"--host",
		"127.0.0.1",
		"--port",
		port,
		"--apiKey",
		testkit.Token,
		"--server",
		"stream",
		"--no-eventStore",
		"--gracefulShutdownTimeout",
		"100",
		"--",
		c.path("echo-server"),
	)
	for range 500 { // it prints that before it listens, and nothing after
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			testkit.Check(t, conn.Close())
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return "http://" + address + "/mcp"
}

// process runs until its test ends.
type process struct {
	t   testing.TB
	pid int
	url string
}

func (c commands) echo(t testing.TB, args ...string) *process {
	return start(t, `ready at (\S+)`, c.path("echo-server"), args...)
}

// startNode runs [serveNode].
func startNode(t testing.TB) *process { return start(t, `ready at (\S+)`, os.Args[0]) }

// start returns once a line of the output matches ready, whose group is taken for the URL.
func start(t testing.TB, ready, name string, args ...string) *process {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MCPBRIDGE_") })
	cmd.Env = append(cmd.Env, "BENCH_ROLE=node", "MCPBRIDGE_TOKEN="+testkit.Token, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	output, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; ./test.sh installs what the benchmarks need", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait() // a failure before this has shown in the answers
	})
	var said []string
	for lines, pattern := bufio.NewScanner(output), regexp.MustCompile(ready); lines.Scan(); said = append(said, lines.Text()) {
		if found := pattern.FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }() // Wait closes it
			return &process{t, cmd.Process.Pid, found[1]}
		}
	}
	t.Fatalf("%s ended with:\n%s", cmd.Args, strings.Join(said, "\n"))
	return nil
}

// resident returns the bytes of memory that the process has.
func (p *process) resident() float64 {
	kib := ""
	if pages, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)); err == nil {
		_, kib, _ = strings.Cut(string(pages), "VmRSS:")
	} else {
		out, err := exec.CommandContext(context.Background(), "ps", "-o", "rss=", "-p", strconv.Itoa(p.pid)).Output()
		testkit.Check(p.t, err)
		kib = string(out)
	}
	var n float64
	_, err := fmt.Sscan(kib, &n)
	testkit.Check(p.t, err)
	return n * 1024
}
