package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// patience only turns a hang into a failure with the process's output.
const patience = 2 * time.Minute

// process is a running command whose output a test can wait for. It is stopped when the test ends.
type process struct {
	*exec.Cmd
	t      testing.TB
	exited chan struct{}

	mu      sync.Mutex
	output  bytes.Buffer
	read    int // how far await has come
	changed chan struct{}
}

func command(env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), 5*time.Second
	return cmd
}

func start(t testing.TB, env []string, name string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: command(env, name, args...), t: t, exited: make(chan struct{}), changed: make(chan struct{}, 1)}
	p.Stdout, p.Stderr = p, p
	testkit.Check(t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.stop()
		if t.Failed() || strings.Contains(p.text(), "DATA RACE") {
			t.Errorf("%s printed:\n%s", p.Args, p.text())
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.changed <- struct{}{}:
	default:
	}
	return p.output.Write(b)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await waits for output after the last that was awaited, and returns the pattern's last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	_, group := awaitAny(p.t, []*process{p}, pattern)
	return group
}

// awaitAny is await for the first of some processes to print the pattern, whose index it returns too.
func awaitAny(t testing.TB, processes []*process, pattern string) (int, string) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var cases []reflect.SelectCase
	for _, p := range processes {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(p.changed)})
	}
	for _, p := range processes {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(p.exited)})
	}
	cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(time.After(patience))})
	for over := false; ; {
		for i, p := range processes {
			rest := p.text()[p.read:]
			if found := re.FindStringSubmatchIndex(rest); found != nil {
				p.read += found[1]
				return i, rest[found[len(found)-2]:found[len(found)-1]]
			}
		}
		if over {
			t.Fatalf("%s did not print %s", processes[0].Args, pattern)
		}
		chosen, _, _ := reflect.Select(cases)
		over = chosen >= len(processes)
	}
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Errorf("%s did not exit", p.Args)
		_ = p.Process.Kill()
		<-p.exited
	}
	return p.ProcessState.ExitCode()
}

func (p *process) stop() int {
	_ = p.Process.Signal(syscall.SIGTERM)
	return p.wait()
}

// run returns the output of a command that must end with this code.
func run(t testing.TB, code int, env []string, name string, args ...string) string {
	t.Helper()
	p := start(t, env, name, args...)
	if got := p.wait(); got != code {
		t.Fatalf("%s ended with %d, want %d", p.Args, got, code)
	}
	return p.text()
}

// server is a running bridge-server.
type server struct {
	*process
	url string
	env []string // lets bridge-client find it and its token
}

func startServer(t testing.TB, flags ...string) *server {
	t.Helper()
	s := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir()}}
	s.launch(t, "127.0.0.1:0", flags...)
	s.env = append(s.env, "MCPBRIDGE_BRIDGE="+s.url)
	return s
}

func (s *server) launch(t testing.TB, address string, flags ...string) {
	t.Helper()
	s.process = start(t, s.env, built("bridge-server"), append([]string{"--listen", address, "--drain-timeout", "5s"}, flags...)...)
	s.url = s.await(`listening on (\S+)\n`)
}

func (s *server) token() string {
	content, err := os.ReadFile(strings.TrimPrefix(s.env[0], "MCPBRIDGE_DATA=") + "/token")
	testkit.Check(s.t, err)
	return strings.TrimSpace(string(content))
}

// publish runs bridge-client until the test ends, and returns once it is attached.
func (s *server) publish(t testing.TB, args ...string) *process {
	t.Helper()
	p := start(t, s.env, built("bridge-client"), args...)
	p.await(`msg=attached`)
	return p
}

// client returns the output of a bridge-client command that must succeed.
func (s *server) client(t testing.TB, args ...string) string {
	t.Helper()
	return run(t, 0, s.env, built("bridge-client"), args...)
}
