package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestFullDiskRefusesEventsAndLosesNoneWhileToolsGoOn(t *testing.T) {
	t.Parallel()
	s, c := startServer(t), newCounter()
	c.attach(t, s)
	watch := start(t, s.env, built("bridge-client"), "watch", "h.n")
	watch.await("watching")
	c.emit(t, 5)
	watch.await(`"n":5\}`)

	var limit unix.Rlimit
	testkit.Check(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	testkit.Check(
		t,
		unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: limit.Max}, nil),
	) // no file of the server's can grow
	c.emit(t, 5)
	watch.await("cannot use its event store")
	testkit.Contains(t, s.client(t, "call", "h_echo", `{"still":"here"}`), "here")
	checkCounted(t, watch.text(), 5)

	testkit.Check(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
	watch.await(fmt.Sprintf(`"n":%d\}`, c.n))
	checkCounted(t, watch.text(), c.n)
}
