//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
)

// storageRun is the part of the fault run in which the bridge's storage fails it. Such faults rightly lose and repeat
// events, so they have a bridge and an oracle of their own. storagefaults.go has the faults.
type storageRun struct {
	*run
	disk      *servers.Disk
	feed      *feed
	host      *host
	origin    wire.Raw // the cursor before the first event
	witnesses []*witness
	lagging   *proxy // the way of the witness that a fault may hold back
}

// RunStorage fails t, and names the seed, if an event is lost with no gap, or the bridge does not recover by itself.
func RunStorage(t *testing.T, options Options) {
	s := &storageRun{run: newRun(t, options), disk: servers.MountDisk(t, 48)}
	s.data, s.enter = s.disk.Dir+"/data", s.disk.Enter
	defer s.end()
	s.clear = s.way(new([]*proxy))
	s.lagging = s.way(new([]*proxy))
	events := &emit.Set{}
	s.feed = newFeed(events, "clock", "tick", 1<<20)
	s.feed.padding = strings.Repeat("x", 3000)
	s.steady = s.attach("steady", "name=steady", s.clear, false, nil)
	s.host = s.attach("clock", "name=clock&instance=0", s.clear, false, events)
	s.startServer()
	s.await("the source is attached", s.host.present.Load)
	s.origin = s.poll(`{}`).Get("result", "cursor")
	s.witnesses = []*witness{
		s.startWitness(wire.MethodStreamEvents, s.clear), s.startWitness(wire.MethodPollEvents, s.clear),
		s.startWitness(wire.MethodPollEvents, s.lagging),
	}
	s.emitAndAwait(50, s.witnesses...)

	random := s.random("storage")
	s.storageRound(random, ofStorage)
	for time.Since(s.began) < s.Length && s.ctx.Err() == nil {
		s.storageRound(random, append(slices.Clone(ofStorage), pileUp))
	}
	for _, what := range []string{"gaps rerouted", "gaps damaged", "gaps retention"} {
		if s.ledger.counted(what) == 0 {
			s.failf("the run had no %s", what)
		}
	}
}

// storageRound has each fault happen once, one at a time, in a random order.
func (s *storageRun) storageRound(random *rand.Rand, faults []storageFault) {
	for _, i := range random.Perm(len(faults)) {
		if s.ctx.Err() != nil {
			return
		}
		s.notef("%s", faults[i].name)
		s.ledger.count("times: " + faults[i].name)
		faults[i].do(s, fork(random))
		s.emitAndAwait(5, s.witnesses...)
		s.audit()
	}
}

// audit reads the whole log. No gap may stand in for an event that it still holds, so every witness must have them all.
func (s *storageRun) audit() {
	auditor := s.startWitness(wire.MethodPollEvents, s.clear)
	s.emitAndAwait(1, append(slices.Clone(s.witnesses), auditor)...)
	auditor.stop()
	for _, w := range s.witnesses {
		for n := range auditor.got {
			if !w.has(n) {
				s.failf("invariant 5: the log holds event %d, and a subscriber by %s never got it", n, w.method)
			}
		}
	}
}

// emitAndAwait emits events, and waits until some witnesses have the last.
func (s *storageRun) emitAndAwait(count int, witnesses ...*witness) {
	var last int64
	for range count {
		last = s.feed.emit(0)
	}
	s.await(fmt.Sprint("invariant 5: event ", last, " arrives"), func() bool {
		return !slices.ContainsFunc(witnesses, func(w *witness) bool { return !w.has(last) })
	})
}

// poll starts a subscription to the feed from now, and returns the response.
func (s *storageRun) poll(arguments string) wire.Raw {
	request := envelope(`"id":1,"method":"events/poll","params":{"name":"clock.tick","arguments":%s,"_meta":{%s}}`, arguments, statelessMeta)
	response, _, err := endpoint{s.plain, s.clear.url() + "/mcp"}.post(s.ctx, "", request)
	if response.Get("result", "cursor") == nil {
		s.failf("a new subscription with the arguments %s failed: %s, %v", arguments, response, err)
	}
	return response
}

// api returns the status and the body of a request to the bridge.
func (s *storageRun) api(method, path, body string) (status int, answer wire.Raw) {
	got, _ := endpoint{s.plain, s.clear.url() + path}.exchange(s.ctx, method, "", body, func(whole wire.Raw) { answer = whole })
	return got.status, answer
}

func (s *storageRun) warns(code string) bool {
	_, body := s.api(http.MethodGet, "/readyz", "")
	return strings.Contains(string(body), "\n"+code+": ")
}

// restart stops the bridge with either signal, does something while it is down, and starts it with further flags.
func (s *storageRun) restart(random *rand.Rand, meanwhile func(), flags ...string) {
	s.life.Add(1)
	s.bridge.stop(pick(random, []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}))
	meanwhile()
	s.startServer(flags...)
}

// witness is a subscriber that checks that each event follows the one before it, or else a gap.
type witness struct {
	subscriber
	stop     func()
	got      map[int64]bool
	last     int64
	afterGap bool
}

func (s *storageRun) startWitness(method string, via *proxy) *witness {
	w := &witness{got: map[int64]bool{}}
	w.subscriber = subscriber{
		endpoint: endpoint{s.client(), via.url() + "/mcp"}, run: s.run, name: "clock.tick", method: method, cursor: s.origin,
		event: w.checkEvent, gap: func(wire.Raw) { w.afterGap = true },
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var following sync.WaitGroup
	following.Go(func() { w.follow(ctx, "{}") })
	s.peers.Go(following.Wait)
	w.stop = func() {
		cancel()
		following.Wait()
	}
	return w
}

func (w *witness) checkEvent(data wire.Raw) {
	n, _ := data.Get("n").Int()
	if n != w.last+1 && !w.afterGap {
		w.run.failf("invariant 5: by %s, event %d came after %d with no gap between", w.method, n, w.last)
	}
	if strings.Trim(data.Get("padding").Text(), "x") != "" {
		w.run.failf("invariant 5: event %d was changed on its way", n)
	}
	w.got[n], w.last, w.afterGap = true, n, false
}

func (w *witness) has(n int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.got[n]
}

// holdBack keeps the last witness from the bridge until release is called, and returns the others.
func (s *storageRun) holdBack() (others []*witness, release func()) {
	s.lagging.down.Add(1)
	s.lagging.cut()
	syncx.Sleep(s.ctx, redial)
	return s.witnesses[:2], func() { s.lagging.down.Add(-1) }
}
