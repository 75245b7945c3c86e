//go:build unix

package proc

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Family is a child with its descendants. They are known by their session or, if they have left
// it as a daemon does, by a variable that they inherit.
type Family struct {
	leader int
	mark   string
	killed sync.Once
}

func adapt(*exec.Cmd) error { return nil }

// Shell prepares a command line for /bin/sh, as [Command] does.
func Shell(line string, env map[string]string, dir string) (*exec.Cmd, error) {
	return Command([]string{"/bin/sh", "-c", line}, env, dir)
}

// UserShell is the program that a person's terminal would run.
func UserShell() string { return cmp.Or(os.Getenv("SHELL"), "/bin/sh") }

// Start has start run cmd in a session of its own, from which it cannot reach our terminal. The
// family must be killed.
func Start(cmd *exec.Cmd, start func() error) (*Family, error) {
	f := &Family{mark: "BRIDGE_CHILD_" + rand.Text()[:12] + "=1"}
	cmd.Env = append(cmd.Env, f.mark)
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = true
	if err := guardian.start(); err != nil {
		return nil, err
	}
	guardian.tell(f.mark, 0)
	if err := start(); err != nil {
		guardian.tell(f.mark, gone)
		return nil, err
	}
	f.leader = cmd.Process.Pid
	guardian.tell(f.mark, f.leader)
	return f, nil
}

// Terminate asks the family to end.
func (f *Family) Terminate() { f.signal(syscall.SIGTERM, map[int]bool{}) }

// Kill ends the family. Only the first call counts, since its IDs may then be used again.
func (f *Family) Kill() {
	f.killed.Do(func() {
		// One may have forked just before it was hit.
		for hit, rounds := map[int]bool{}, 0; f.signal(syscall.SIGKILL, hit) && rounds < 100; {
			rounds++
		}
		guardian.tell(f.mark, gone)
	})
}

// signal reports whether it found a member that was not hit before. A kill fails only if its
// process is gone, or is another user's.
func (f *Family) signal(signal syscall.Signal, hit map[int]bool) (found bool) {
	all := processes()
	if all == nil && f.leader > 0 {
		_ = syscall.Kill(-f.leader, signal)
	}
	for _, pid := range all {
		session, err := unix.Getsid(pid)
		if err == nil && !hit[pid] && (f.leader > 0 && session == f.leader || bytes.Contains(environment(pid), []byte(f.mark))) {
			hit[pid], found = true, true
			_ = syscall.Kill(pid, signal)
		}
	}
	return found
}
