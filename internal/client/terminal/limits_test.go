//go:build unix

package terminal

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestArgumentsAtTheirLimitsAndPastThem(t *testing.T) {
	_, call := serve(t, anything)
	call("s", "open_terminal", args{"command": "stty raw -echo; echo ready; cat >/dev/null"})
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "wait_for": "ready"}), "ready")
	for _, c := range []struct {
		tool, past string
		limit      int
		with       func(n int) args
	}{
		{"open_terminal", "to 240 columns", 240, func(n int) args { return args{"command": "true", "cols": n} }},
		{"open_terminal", "to 100 rows", 100, func(n int) args { return args{"command": "true", "rows": n} }},
		{"open_terminal", "at most 65536", 64 << 10, func(n int) args { return args{"command": "#" + strings.Repeat("x", n-1)} }},
		{"send_input", "to 65536", 64 << 10, func(n int) args { return args{"id": "t1", "text": strings.Repeat("x", n)} }},
		{"read_terminal", "to 600", 600, func(n int) args { return args{"id": "t1", "timeout_seconds": n} }},
		{"read_terminal", "of 1024", 1024, func(n int) args { return args{"id": "t1", "wait_for": "ready|" + strings.Repeat("x", n-6)} }},
	} {
		if got := call("s", c.tool, c.with(c.limit)); !strings.Contains(got, "running") {
			t.Errorf("at the limit of %d, %s gave %.200s", c.limit, c.tool, got)
		}
		testkit.Contains(t, call("s", c.tool, c.with(c.limit+1)), c.past)
	}
}

func TestLimitOfInputThatIsNotRead(t *testing.T) {
	s, call := serve(t, anything)
	call("s", "open_terminal", args{"command": "stty raw -echo; echo ready; exec sleep 999"})
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "wait_for": "ready"}), "ready")
	terminal := s.All()[0]
	testkit.Check(t, terminal.send(strings.Repeat("x", 1<<20))) // more than the system takes
	<-terminal.input.Empty()
	for range 4 {
		testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": strings.Repeat("x", 64<<10)}), "running")
	}
	testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": "x"}), "has not read")
}

func TestLimitsOfTheScrollback(t *testing.T) {
	s := testScreen(t, 2)
	for n := 1; n <= 2001; n++ { // the last of them is on the screen
		s.write(fmt.Appendf(nil, "%d\r\n", n))
	}
	testkit.Equal(t, s.text(5000)[:4], "1\n2\n")
	s.write([]byte("\n"))
	testkit.Equal(t, s.text(5000)[:4], "2\n3\n")

	for _, size := range []int{1024, 1025} {
		s.write([]byte("\r\n"))
		for range 4 {
			s.write([]byte("xx" + strings.Repeat("\u0301", 126))) // 254 bytes in two cells
		}
		s.write([]byte(strings.Repeat("x", size-4*254) + "\r\n\n"))
		testkit.Equal(t, len(s.history[len(s.history)-1]), 1024)
	}
}

// printing is a program that prints so many bytes, and ends.
type printing struct {
	console
	left int
}

func (p *printing) Read(buffer []byte) (int, error) {
	n := min(len(buffer), p.left)
	p.left -= n
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func TestLimitOfOutputThatWaitsForTheEmulator(t *testing.T) {
	for _, size := range []int{2 << 20, 2<<20 + 1} {
		synctest.Test(t, func(t *testing.T) {
			terminal := &Terminal{console: &printing{left: size}}
			terminal.room.L = &terminal.mu
			go terminal.readOutput()
			synctest.Wait()
			terminal.mu.Lock()
			defer terminal.mu.Unlock()
			held, waits := len(terminal.backlog), !terminal.drained
			terminal.backlog = nil
			terminal.room.Broadcast()
			testkit.Equal(t, []any{held, waits}, []any{2 << 20, size > 2<<20})
		})
	}
}
