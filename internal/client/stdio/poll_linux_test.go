package stdio

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// socketPair returns files that block, as those do that Node gives its children.
func socketPair(t *testing.T) (ours, theirs *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	testkit.Check(t, err)
	ours, theirs = os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
	return ours, theirs
}

func blocks(t *testing.T, f *os.File) bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	testkit.Check(t, err)
	return flags&unix.O_NONBLOCK == 0
}

func TestPolledInputIsReadToItsEndAndThenBlocksAgain(t *testing.T) {
	input, agent := socketPair(t)
	output, _ := socketPair(t)
	polled, restore := Poll(input, output)
	testkit.Equal(t, blocks(t, input), false)
	go func() {
		_, _ = agent.WriteString("hello")
		_ = agent.Close()
	}()
	read, err := io.ReadAll(polled)
	testkit.Check(t, err)
	testkit.Equal(t, string(read), "hello")
	restore()
	testkit.Equal(t, blocks(t, input), true)
}

func TestInputThatIsAlsoAnOutputOrADeviceIsNotPolled(t *testing.T) {
	socket, _ := socketPair(t)
	polled, _ := Poll(socket, socket)
	testkit.Equal(t, []bool{polled == nil, blocks(t, socket)}, []bool{true, true})

	device, err := os.Open(os.DevNull)
	testkit.Check(t, err)
	defer device.Close()
	polled, _ = Poll(device)
	testkit.Equal(t, polled == nil, true)
}
