package membudget

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// drops notes which charges were dropped.
type drops struct {
	mu    sync.Mutex
	names []string
}

func (d *drops) of(name string) func() {
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.names = append(d.names, name)
	}
}

// take returns the names since the last call, in order.
func (d *drops) take() string {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	slices.Sort(d.names)
	names := fmt.Sprint(d.names)
	d.names = nil
	return names
}

func TestTheLargestChargeOfTheLargestHolderIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, d := NewLimit(400), &drops{}
		l.Holder("modest").Charge(d.of("modest")).Set(100)
		for i, size := range []int{40, 60, 50, 50} { // each is smaller than the modest one, but together they are larger
			l.Holder("crowd").Within(fmt.Sprint(i)).Charge(d.of(fmt.Sprint("crowd", i))).Set(size)
		}
		want(t, "at three quarters", d.take(), "[]")
		l.Holder("late").Charge(d.of("late")).Set(1)
		want(t, "past them", d.take(), "[crowd1]")
		want(t, "held", l.Held(), 241)
	})
}

func TestSpareChargesHaveAnEighthAndGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, d := NewLimit(800), &drops{}
		l.Holder("a").Spare(d.of("a")).Set(30)
		l.Holder("b").Spare(d.of("b old")).Set(20)
		l.Holder("b").Spare(d.of("b new")).Set(50)
		want(t, "within an eighth", d.take(), "[]")
		l.Holder("c").Spare(d.of("c")).Set(1)
		want(t, "the oldest of the largest holder", d.take(), "[b old]")
		needed := l.Holder("d").Charge(d.of("d"))
		needed.Set(599)
		want(t, "for one that is needed", d.take(), "[a b new]")
		needed.Add(1)
		want(t, "but a little stays", d.take(), "[d]")
	})
}

func TestFixedCostsAreRefusedAndLeaveRoomForCallsAndMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, d := NewLimit(6400), &drops{}
		want(t, "idle ones", l.Admit(Cost{Bytes: 3600}) && !l.Admit(Cost{Bytes: 1}), true)
		want(t, "urgent ones", l.Admit(Cost{Bytes: 600, Urgent: true}) && !l.Admit(Cost{Bytes: 1, Urgent: true}), true)
		l.Reserve(10_000)
		c := l.Holder("a").Charge(d.of("a"))
		c.Set(600)
		want(t, "messages always have some", d.take(), "[]")
		c.Add(1)
		want(t, "and no more", d.take(), "[a]")
		l.Reserve(-14_200)
		want(t, "held", l.Held(), 0)
	})
}

func TestRandomChargesStayWithinTheLimitAndLeaveNothing(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			l, random := NewLimit(4000), rand.New(rand.NewPCG(seed, 0))
			charges, sizes := make([]*Charge, 40), make([]int, 40)
			for i := range charges {
				holder := l.Holder(fmt.Sprint(random.IntN(3)))
				for range random.IntN(3) {
					holder = holder.Within(fmt.Sprint(random.IntN(3)))
				}
				open := []func(func()) *Charge{holder.Charge, holder.Spare}[i%2]
				charges[i] = open(func() { sizes[i] = 0 })
			}
			for range 300 {
				i := random.IntN(len(charges))
				sizes[i] = random.IntN(2) * random.IntN(900)
				charges[i].Set(sizes[i])
				synctest.Wait()
				total := 0
				for _, size := range sizes {
					total += size
				}
				want(t, "the books", l.Held(), int64(total))
				want(t, "within the limit", total <= 3000, true)
			}
			for _, c := range charges {
				c.Release()
				c.Set(1)
			}
			want(t, "left over", int(l.Held())+len(l.needed.tree.byName)+len(l.spare.tree.byName), 0)
			want(t, "left unranked", len(l.needed.unranked)+len(l.spare.unranked), 0)
		})
	}
}

func TestASmallMessageThatStallsOnItsWayInIsDroppedByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := ForNode(1 << 20)
		r, w := io.Pipe()
		failed := make(chan error)
		go func() {
			_, _, err := n.Results.Read(t.Context(), r, -1, 1<<20)
			failed <- err
		}()
		_, _ = w.Write(append([]byte(`{"jsonrpc":"2.0","id":7,"result":"`), bytes.Repeat([]byte("x"), 200<<10)...))
		synctest.Wait()
		want(t, "held", n.Limit.Held(), 192<<10)
		for i := range 6 {
			n.Limit.Holder(fmt.Sprint(i)).Charge(func() { t.Error("a smaller holder was dropped") }).Set(100 << 10)
		}
		synctest.Wait()
		_, _ = w.Write([]byte(`"}`))
		_ = w.Close()
		bad, _ := errors.AsType[*wire.BadFrame](<-failed)
		want(t, "the error", bad.Cause.Reason+" "+string(bad.ID), "memory_limit 7")
	})
}
