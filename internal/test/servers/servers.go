// Package servers runs real servers for tests: PostgreSQL, NATS and nginx. Each listens on loopback,
// is ready when it is returned, and ends with its test. test.sh installs them.
package servers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	patience  = 2 * time.Minute // only turns a hang into a failure
	keptLines = 100             // of a server's output, for a test that fails
)

// FreeAddress returns a loopback address that stays free for this test, also while its server is
// down. The port is below those that systems give to outgoing connections, and other tests pass
// it over since its UDP twin is held.
func FreeAddress(t testing.TB) string {
	t.Helper()
	var config net.ListenConfig
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		twin, err := config.ListenPacket(context.Background(), "udp", address)
		if err != nil {
			continue
		}
		if listener, err := config.Listen(context.Background(), "tcp", address); err == nil {
			check(t, listener.Close())
			t.Cleanup(func() { _ = twin.Close() })
			return address
		}
		check(t, twin.Close())
	}
	t.Fatal("no port on loopback is free")
	return ""
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// find returns the path of a program on PATH, or else the last match of a pattern.
func find(t testing.TB, name, pattern string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if matches, _ := filepath.Glob(pattern); err != nil && len(matches) > 0 {
		return matches[len(matches)-1]
	}
	if err != nil {
		t.Fatalf("run these tests through ./test.sh, which installs what they need: %v", err)
	}
	return path
}

// account is a user of the system.
type account struct{ uid, gid int }

// server is a process that can be stopped and started again.
type server struct {
	t     testing.TB
	args  []string
	ready string         // the part of a line of output that says so
	quit  syscall.Signal // ends it at once, with its children
	user  *account

	process *os.Process
	exited  chan struct{}
	lines   []string // read them only once it has exited
}

// run starts the server for the rest of the test.
func (s *server) run() {
	s.t.Helper()
	s.t.Cleanup(func() {
		s.Stop()
		if s.t.Failed() {
			s.t.Logf("%s printed:\n%s", s.args[0], strings.Join(s.lines, "\n"))
		}
	})
	s.Start()
}

func (s *server) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = runAs(s.user)
	endWithParent(cmd.SysProcAttr, s.quit)
	return cmd
}

// Start starts a stopped server again, with the same port and data, and returns once it is ready.
func (s *server) Start() {
	s.t.Helper()
	if s.process != nil {
		return
	}
	cmd := s.command(s.args...)
	output, err := cmd.StdoutPipe()
	check(s.t, err)
	cmd.Stderr = cmd.Stdout
	started, ready, exited := make(chan error), make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(exited)
		runtime.LockOSThread() // the parent that Linux watches is a thread
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			s.read(output, ready)
			_ = cmd.Wait()
		}
	}()
	check(s.t, <-started)
	s.process, s.exited = cmd.Process, exited
	select {
	case <-ready:
	case <-exited:
		s.t.Fatalf("%s ended before it was ready", s.args[0])
	case <-time.After(patience):
		s.t.Fatalf("%s did not print %q", s.args[0], s.ready)
	}
}

func (s *server) read(output io.Reader, ready chan<- struct{}) {
	for reader := bufio.NewReader(output); ; {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		s.lines = append(s.lines[max(0, len(s.lines)-keptLines):], fmt.Sprintf("%.500s", strings.TrimSpace(line)))
		if strings.Contains(line, s.ready) && len(ready) == 0 {
			ready <- struct{}{}
		}
	}
}

// Stop ends the server with no grace for its clients, and returns once it is gone.
func (s *server) Stop() {
	if s.process != nil {
		_ = s.process.Signal(s.quit)
		<-s.exited
		s.process = nil
	}
}
