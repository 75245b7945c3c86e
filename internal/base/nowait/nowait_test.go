//go:build unix

package nowait

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns the two ends of a connection, of which the first is from a [Listener].
func connect(t *testing.T) (ours net.Conn, theirs *net.TCPConn) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	dialled, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	check(t, err)
	ours, err = Listener{listener}.Accept()
	check(t, err)
	t.Cleanup(func() { _, _ = ours.Close(), dialled.Close() })
	return ours, dialled.(*net.TCPConn)
}

func TestTryWriteStopsWhenThePeerIsFullAndWriteGoesOnFromThere(t *testing.T) {
	ours, theirs := connect(t)
	piece := bytes.Repeat([]byte("0123456789"), 1001)
	var sent []byte
	rest := piece[:0]
	for len(rest) == 0 {
		rest = piece[Of(ours).TryWrite(piece):]
		sent = append(sent, piece...)
	}
	if len(sent) == len(piece) {
		t.Fatal("an idle connection took nothing")
	}
	written := make(chan error, 1)
	go func() {
		_, err := ours.Write(rest)
		written <- errors.Join(err, ours.Close())
	}()
	got, err := io.ReadAll(theirs)
	check(t, errors.Join(err, <-written))
	if !bytes.Equal(got, sent) {
		t.Fatalf("got %d bytes that differ from the %d that were sent", len(got), len(sent))
	}
}

func TestReadEndsAsThatOfAnyConnection(t *testing.T) {
	for want, end := range map[error]func(ours net.Conn, theirs *net.TCPConn) error{
		io.EOF:                 func(_ net.Conn, theirs *net.TCPConn) error { return theirs.Close() },
		syscall.ECONNRESET:     func(_ net.Conn, theirs *net.TCPConn) error { return errors.Join(theirs.SetLinger(0), theirs.Close()) },
		net.ErrClosed:          func(ours net.Conn, _ *net.TCPConn) error { return ours.Close() },
		os.ErrDeadlineExceeded: func(ours net.Conn, _ *net.TCPConn) error { return ours.SetReadDeadline(time.Unix(1, 0)) },
	} {
		ours, theirs := connect(t)
		_, err := theirs.Write([]byte("hello"))
		check(t, err)
		buffer := make([]byte, 5)
		_, err = io.ReadFull(ours, buffer)
		check(t, err)
		failed := make(chan error)
		go func() {
			_, err := ours.Read(make([]byte, 1))
			failed <- err
		}()
		check(t, end(ours, theirs))
		if err := <-failed; string(buffer) != "hello" || !errors.Is(err, want) {
			t.Errorf("got %q and %v, want hello and %v", buffer, err, want)
		}
	}
}

func TestTryWriteLeavesAloneWhatCouldBlock(t *testing.T) {
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	defer w.Close()
	if n := Of(w).TryWrite([]byte("a")); n != 1 {
		t.Errorf("wrote %d bytes to a pipe, want 1", n)
	}
	if n := Of(struct{ *os.File }{w}).TryWrite([]byte("b")); n != 0 {
		t.Errorf("wrote %d bytes past a wrapper", n)
	}
	check(t, syscall.SetNonblock(int(w.Fd()), false))
	if n := Of(w).TryWrite([]byte("c")); n != 0 {
		t.Errorf("wrote %d bytes to a pipe that blocks", n)
	}
}
