package rpc

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestSmallRequestsPassAFullQueueAndLargeOnesCanBeWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := wire.Pipe()
		l := New(ours, "the peer", 1<<20)
		l.out = syncx.NewQueue[outgoing](2 * membudget.Small)
		go func() { _ = l.Run(nil) }()
		defer l.Close(wire.CloseNormal, io.EOF)
		start := func(id int64, size int) bool {
			defer synctest.Wait()
			return l.Start(id, wire.New("m", wire.Object{}.WithText("text", strings.Repeat("x", size))), func(*wire.Message) {}) == nil
		}
		large := membudget.Small
		if !start(1, large) || !start(2, large) || !start(3, large) || start(4, large) || !start(5, 1) {
			t.Fatal("one large request is being written and two fill the queue, so only the next large one is refused")
		}
		if l.Withdraw(1) || !l.Withdraw(2) || l.Withdraw(5) {
			t.Fatal("only a large request that waits can be withdrawn")
		}
		for _, want := range []string{"1", "3", "5"} {
			if m, _, _ := wire.Receive(theirs, 1<<20); string(m.ID) != want {
				t.Fatalf("got request %s, want %s", m.ID, want)
			}
		}
	})
}
