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
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/mcpbridge/mcpbridge/internal/testkit"
)

// commands is a directory with bridge-server and bridge-client.
type commands string

// build uses the race detector if this binary does, which spares compiling all of it again.
func build(t testing.TB) commands {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if race && *report {
		t.Fatal("figures measured with -race mean nothing")
	}
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", fmt.Sprint("-race=", race), "-o", dir+"/", "../../cmd/...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return commands(dir)
}

func (c commands) server(t testing.TB) *process {
	return start(t, `listening on (\S+)`, "", filepath.Join(string(c), "bridge-server"), "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--drain-timeout", "1s")
}

// publish attaches the stdio server as "stdio".
func (c commands) publish(t testing.TB, url string) {
	start(t, `msg=(attached)`, "stdio", filepath.Join(string(c), "bridge-client"), "--bridge", url, "--data", t.TempDir(), "--name", "stdio", "--", os.Args[0])
}

// startProxy puts mcp-proxy before the stdio server, less its event store, which only slows it.
func startProxy(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	address := listener.Addr().String()
	Check(t, listener.Close())
	_, port, _ := net.SplitHostPort(address)
	start(t, `(starting server)`, "stdio", "../e2e/peers/node_modules/.bin/mcp-proxy",
		"--host", "127.0.0.1", "--port", port, "--apiKey", Token, "--server", "stream", "--no-eventStore", "--gracefulShutdownTimeout", "100", "--", os.Args[0])
	for range 500 { // it prints that before it listens, and nothing after
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
			Check(t, conn.Close())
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

func startRole(t testing.TB, role string, args ...string) *process {
	return start(t, `ready at (\S+)`, role, os.Args[0], args...)
}

// start returns once a line of the output matches ready, whose group is taken for the URL.
func start(t testing.TB, ready, role, name string, args ...string) *process {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MCPBRIDGE_") })
	cmd.Env = append(cmd.Env, "BENCH_ROLE="+role, "MCPBRIDGE_TOKEN="+Token, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	output, err := cmd.StdoutPipe()
	Check(t, err)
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
		Check(p.t, err)
		kib = string(out)
	}
	var n float64
	_, err := fmt.Sscan(kib, &n)
	Check(p.t, err)
	return n * 1024
}
