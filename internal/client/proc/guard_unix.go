//go:build unix

package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

const (
	guardFlag = "--guard-children"
	gone      = -1 // in the place of a leader's ID, this says that the family has ended
)

// guard is a second process of this program. It is told of each family through a pipe, and when
// that closes because we have died, even by SIGKILL, it kills those that are left.
type guard struct {
	mu      sync.Mutex
	enabled bool
	pipe    io.WriteCloser
}

var guardian guard

// Guard must come first in main. It makes families end even if this process is killed outright.
// In the guard process itself, it never returns.
func Guard() {
	if len(os.Args) != 2 || os.Args[1] != guardFlag {
		guardian.enabled = true
		return
	}
	leaders := map[string]int{}
	for {
		var mark string
		var leader int
		if _, err := fmt.Scanln(&mark, &leader); err != nil {
			break
		}
		if leader == gone {
			delete(leaders, mark)
		} else {
			leaders[mark] = leader
		}
	}
	for mark, leader := range leaders {
		(&Family{leader: leader, mark: mark}).Kill()
	}
	os.Exit(0)
}

// start starts the guard process, unless it runs already.
func (g *guard) start() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.enabled || g.pipe != nil {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{Path: self, Args: []string{os.Args[0], guardFlag}, Env: []string{}, Dir: "/"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start() // nobody waits for it: it ends after we do
	}
	if err != nil {
		return fmt.Errorf("the process that guards children could not be started: %w", err)
	}
	g.pipe = pipe
	return nil
}

// tell sends the guard process a family's leader, which is 0 until the child has started.
func (g *guard) tell(mark string, leader int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pipe != nil {
		_, _ = fmt.Fprintln(g.pipe, mark, leader) // if someone killed the guard, we still end families ourselves
	}
}
