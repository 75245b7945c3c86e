package membudget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// take returns how long it waited, and whether it got the room.
func take(b *Budget, n int) (time.Duration, bool) {
	began, h := time.Now(), b.Hold(0, func() {})
	defer h.Release()
	ok := h.Grow(context.Background(), n)
	return time.Since(began), ok
}

func TestAMessageWaitsForRoomAndIsThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(100, time.Second)
		first := b.Hold(60, func() { t.Error("a quick message was dropped") })
		waited, ok := take(b, 40)
		want(t, "just within", ok && waited == 0, true)
		waited, ok = take(b, 41)
		want(t, "just over", !ok && waited == time.Second, true)
		time.AfterFunc(time.Millisecond, first.Release)
		waited, ok = take(b, 100)
		want(t, "after a release", ok && waited == time.Millisecond, true)
	})
}

func TestSlowMessagesKeepHalfAndTheNewestGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(100, ResultWait)
		var dropped [4]atomic.Bool
		for i := range dropped {
			defer b.Hold(25, func() { dropped[i].Store(true) }).Release()
		}
		gone := func() (all [4]bool) {
			synctest.Wait()
			for i := range all {
				all[i] = dropped[i].Load()
			}
			return all
		}
		waited, ok := take(b, 25)
		want(t, "the wait", ok && waited == Transfer, true)
		time.Sleep(time.Hour)
		want(t, "only what was needed", gone(), [4]bool{3: true})
		_, ok = take(b, 51)
		want(t, "more than half", ok, false)
		want(t, "the oldest stay", gone(), [4]bool{2: true, 3: true})
	})
}

func TestASpareMessageGoesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, dropped := New(100, time.Second), make(chan struct{})
		b.Hold(10, func() { close(dropped) }).Spare()
		waited, ok := take(b, 100)
		want(t, "room", ok && waited == 0, true)
		<-dropped
	})
}

// Readers that each hold a part and wait for more must not wait for each other.
func TestReadersInAJamEndAndTheBudgetHolds(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			const limit = 512 << 10
			b, random := New(8*limit, ResultWait), rand.New(rand.NewPCG(seed, 0))
			frame := []byte(`{"jsonrpc":"2.0","result":{"text":"` + strings.Repeat("x", limit-100) + `"},"id":7}`)
			var readers sync.WaitGroup
			var whole atomic.Int64
			for range 30 {
				r := &paced{bytes.NewReader(frame), time.Duration(random.IntN(50)) * time.Millisecond}
				readers.Go(func() {
					got, hold, err := b.Read(t.Context(), r, -1, limit)
					defer hold.Release()
					if bad, ok := errors.AsType[*wire.BadFrame](err); bytes.Equal(got, frame) {
						whole.Add(1)
					} else if !ok || bad.Cause != b.Full() || string(bad.ID) != "7" {
						t.Errorf("got %d bytes and %v", len(got), err)
					}
					time.Sleep(r.pause * 100)
					b.mu.Lock()
					defer b.mu.Unlock()
					if b.used > b.limit {
						t.Errorf("%d bytes are in use", b.used)
					}
				})
			}
			readers.Wait()
			want(t, "half the room was put to use", whole.Load() >= 4, true)
			want(t, "left over", b.used+len(b.holds)+b.waiting, 0)
		})
	}
}

type paced struct {
	io.Reader
	pause time.Duration
}

func (p *paced) Read(b []byte) (int, error) {
	time.Sleep(p.pause)
	return p.Reader.Read(b)
}

func TestOnlyMessagesPastSmallNeedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(0, time.Second)
		for size, passes := range map[int]bool{Small: true, Small + 1: false} {
			_, hold, err := b.Read(t.Context(), bytes.NewReader(make([]byte, size)), int64(size), 1<<20)
			want(t, "passes", err == nil && hold == nil, passes)
		}
	})
}
