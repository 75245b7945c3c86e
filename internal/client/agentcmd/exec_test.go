//go:build unix

package agentcmd

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func fifo(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "fifo")
	testkit.Check(t, syscall.Mkfifo(path, 0o600))
	return path
}

// scriptedBridge answers a watch's two requests with an empty list and one event.
func scriptedBridge() (wire.Socket, error) {
	ours, theirs := wire.Pipe()
	go func() {
		for _, frame := range []string{
			`{"jsonrpc":"2.0","id":0,"result":{}}`,
			`{"jsonrpc":"2.0","method":"` + wire.MethodEvent + `","params":{"cursor":"A.1.1"}}`,
		} {
			if _, _, err := theirs.Read(); err == nil {
				_ = theirs.Write([]byte(frame))
			}
		}
	}()
	return ours, nil
}

func TestStoppedWatchEndsItsCommandsChildrenAndKeepsTheEvent(t *testing.T) {
	path, cursor := fifo(t), filepath.Join(t.TempDir(), "cursor")
	w := &Watch{
		Handle: Exec("(trap '' TERM; exec sleep 600 > " + path + ") & wait"), CursorFile: cursor,
		Connect: scriptedBridge, Limit: limit, Log: slog.New(slog.DiscardHandler),
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- w.Run(ctx) }()
	held, err := os.Open(path) // this returns once the child runs
	testkit.Check(t, err)
	defer held.Close()
	stop()
	testkit.Check(t, <-done)
	_ = held.SetReadDeadline(time.Now().Add(time.Minute)) // Where the system allows, a child that survives fails the test.
	_, err = io.ReadAll(held)                             // and this once it is gone
	testkit.Check(t, err)
	_, err = os.Stat(cursor)
	testkit.Equal(t, os.IsNotExist(err), true)
}

func TestFinishedCommandKeepsItsBackgroundJob(t *testing.T) {
	path := fifo(t)
	testkit.Check(t, Exec("echo alive > "+path+" &")(t.Context(), nil))
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	testkit.Equal(t, string(text), "alive\n")
}

func TestWatchSaysWhyItCannotRead(t *testing.T) {
	w := &Watch{CursorFile: t.TempDir()}
	testkit.Contains(t, w.Run(t.Context()).Error(), "is a directory")
	w = &Watch{Limit: limit, Connect: func() (wire.Socket, error) { return unreadable{}, nil }}
	testkit.Contains(t, w.Run(t.Context()).Error(), io.ErrUnexpectedEOF.Error())
}

type unreadable struct{}

func (unreadable) Read() ([]byte, bool, error) { return nil, false, io.ErrUnexpectedEOF }
func (unreadable) Write([]byte) error          { return nil }
func (unreadable) Close(int, string) error     { return nil }
