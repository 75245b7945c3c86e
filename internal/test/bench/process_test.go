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

// commands is a directory with bridge-server, bridge-client, echo-server and bare-relay.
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
	cmd := exec.CommandContext(t.Context(), "go", "build", fmt.Sprint("-race=", testkit.Race()), "-ldflags=-w", "-o", dir+"/",
		"../../../cmd/...", "./echo/echo-server", "./bare-relay")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return commands(dir)
}

func (c commands) server(t testing.TB, flags ...string) *process {
	flags = append(flags, "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--drain-timeout", "1s")
	return start(t, `listening on (\S+)`, c.path("bridge-server"), flags...)
}

// publishingServer is a bridge that runs the stdio server itself, as "stdio".
func (c commands) publishingServer(t testing.TB) *process {
	config := fmt.Sprintf(`{"mcpServers": {"stdio": {"command": %q}}}`, c.path("echo-server"))
	return c.server(t, "--publish", writeFile(t, "mcp.json", config))
}

// publish attaches the stdio server as "stdio".
func (c commands) publish(t testing.TB, url string) *process {
	client, server := c.path("bridge-client"), c.path("echo-server")
	return start(t, `msg=(attached)`, client, "--bridge", url, "--data", t.TempDir(), "--name", "stdio", "--", server)
}

// peer puts tbxark/mcp-proxy before the stdio server. It takes a token, keeps no sessions, and logs nothing for a call.
func (c commands) peer(t testing.TB) *process {
	address := freeAddress(t)
	config := fmt.Sprintf(`{
		"mcpProxy": {"baseURL": "http://%s", "addr": %[1]q, "name": "peer", "version": "1", "type": "streamable-http",
			"options": {"panicIfInvalid": true, "logEnabled": false, "authTokens": [%q]}},
		"mcpServers": {"stdio": {"command": %q}}}`, address, testkit.Token, c.path("echo-server"))
	p := start(t, `(All clients initialized)`, *peer, "-config", writeFile(t, "config.json", config))
	p.url = "http://" + address + "/stdio/mcp"
	return p
}

// freeAddress is for a program that cannot say which port it got.
func freeAddress(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	testkit.Check(t, listener.Close())
	return listener.Addr().String()
}

// writeFile returns the path of a new file, in a directory of its own.
func writeFile(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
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

// command has none of the user's settings for the bridge.
func command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MCPBRIDGE_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

// start returns once a line of the output matches ready, whose group is taken for the URL.
func start(t testing.TB, ready, name string, args ...string) *process {
	cmd := command(name, args...)
	cmd.Env = append(cmd.Env, "BENCH_ROLE=node", "MCPBRIDGE_TOKEN="+testkit.Token)
	output, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	cmd.Stderr = cmd.Stdout
	testkit.Check(t, cmd.Start())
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

// processorTime is what the process has used so far, to a hundredth of a second. It needs Linux.
func (p *process) processorTime() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	testkit.Check(p.t, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	testkit.Check(p.t, err)
	return (user + system) * 10 * time.Millisecond
}
