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

const maxKillRounds = 100

// Family is a child with its descendants. They are known by their session or, if they have left
// it as a daemon does, by a variable that they inherit.
type Family struct {
	leader int    // the child's process ID, which is also its session's ID
	mark   string // the variable, as NAME=1
	killed sync.Once
}

// wrapBatchScript has work to do only on Windows.
func wrapBatchScript(*exec.Cmd) error { return nil }

// Shell prepares a command line for /bin/sh, as [Command] does.
func Shell(line string, env map[string]string, dir string) (*exec.Cmd, error) {
	return Command([]string{"/bin/sh", "-c", line}, env, dir)
}

// UserShell is the program that a person's terminal would run.
func UserShell() string { return cmp.Or(os.Getenv("SHELL"), "/bin/sh") }

// Start runs cmd in a session of its own, from which it cannot reach our terminal. It calls start,
// which is usually cmd.Start, to do so. The caller must kill or release the family in the end.
// A command whose output is our own is meant to share our terminal, so it stays in our session.
func Start(cmd *exec.Cmd, start func() error) (*Family, error) {
	f := &Family{mark: "BRIDGE_CHILD_" + rand.Text()[:12] + "=1"}
	cmd.Env = append(cmd.Env, f.mark)
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = cmd.Stdout != os.Stdout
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

// Release lets the family outlive this process. It takes the place of Kill.
func (f *Family) Release() { f.killed.Do(func() { guardian.tell(f.mark, gone) }) }

// Terminate asks the family to end.
func (f *Family) Terminate() { f.signal(syscall.SIGTERM, map[int]bool{}) }

// Kill ends the family. Only the first call counts, since its IDs may then be used again.
func (f *Family) Kill() {
	f.killed.Do(func() {
		// A member may fork just before it is killed, so this goes on until a round finds nobody new.
		signalled := map[int]bool{}
		for range maxKillRounds {
			if !f.signal(syscall.SIGKILL, signalled) {
				break
			}
		}
		guardian.tell(f.mark, gone)
	})
}

// signal sends a signal to each member that is not yet in signalled, and reports whether there was
// one. Errors are ignored: they mean that the process is gone, or is another user's.
func (f *Family) signal(signal syscall.Signal, signalled map[int]bool) (found bool) {
	all := processes()
	if all == nil && f.leader > 0 { // with no list of processes, the process group is the best that we have
		_ = syscall.Kill(-f.leader, signal)
	}
	for _, pid := range all {
		if !signalled[pid] && f.includes(pid) {
			signalled[pid] = true
			found = true
			_ = syscall.Kill(pid, signal)
		}
	}
	return found
}

func (f *Family) includes(pid int) bool {
	session, err := unix.Getsid(pid)
	if err != nil {
		return false
	}
	return f.leader > 0 && session == f.leader || bytes.Contains(environment(pid), []byte(f.mark))
}
