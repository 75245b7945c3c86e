package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

// fault does its harm, and returns when it has stopped.
type fault struct {
	name string
	do   func(*run, *rand.Rand)
}

var (
	// ofPeers leave the bridge's process alone, so that whatever they leak adds up.
	ofPeers = []fault{
		{"a host stops reading", (*run).hostStopsReading},
		{"an agent stops reading", (*run).agentStopsReading},
		{"agents hoard small messages", (*run).agentsHoard},
		{"sockets are half-open", (*run).halfOpen},
		{"sockets are cut", (*run).cut},
		{"sockets are slow", (*run).slow},
		{"sockets stall", (*run).stall},
		{"all hosts reconnect at once", (*run).stampede},
		{"a host floods", (*run).hostFloods},
		{"an agent floods", (*run).agentFloods},
		{"a host sends garbage", (*run).hostSendsGarbage},
		{"an agent sends garbage", (*run).agentSendsGarbage},
		{"a source of events restarts", (*run).restartSource},
		{"bridge-client gets SIGKILL", func(r *run, _ *rand.Rand) { r.restartClient(syscall.SIGKILL) }},
		{"bridge-client gets SIGTERM", func(r *run, _ *rand.Rand) { r.restartClient(syscall.SIGTERM) }},
	}
	ofTheServer = []fault{
		{"bridge-server gets SIGKILL", func(r *run, _ *rand.Rand) { r.restartServer(syscall.SIGKILL) }},
		{"bridge-server gets SIGTERM", func(r *run, _ *rand.Rand) { r.restartServer(syscall.SIGTERM) }},
	}
)

// lanes is how many faults are at work together.
const lanes = 3

// round has each fault happen once, in a random order.
func (r *run) round(random *rand.Rand, faults ...[]fault) {
	all := slices.Concat(faults...)
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	var working sync.WaitGroup
	free := make(chan struct{}, lanes)
	for _, f := range all {
		own := fork(random)
		free <- struct{}{}
		working.Go(func() {
			if r.ctx.Err() == nil {
				r.notef("%s", f.name)
				f.do(r, own)
				r.notef("over: %s", f.name)
			}
			<-free
		})
	}
	working.Wait()
}

// whileServed repeats harm until the healthy agent has had several answers meanwhile.
func (r *run) whileServed(harm func()) {
	before := r.served.Load()
	r.await("invariant 4: the healthy agent is served", func() bool {
		harm()
		return r.served.Load() >= before+5
	})
}

// hold lets a fault last for a while, and until the healthy agent has been served during it.
func (r *run) hold(random *rand.Rand) {
	until := time.Now().Add(between(random, 500*time.Millisecond, 1500*time.Millisecond))
	r.whileServed(func() {})
	syncx.Sleep(r.ctx, time.Until(until))
}

// some returns about two thirds of the proxies that may be broken, always in one order.
func (r *run) some(random *rand.Rand) []*proxy {
	return slices.DeleteFunc(slices.Concat(r.hostWays, r.agentWays), func(*proxy) bool { return random.IntN(3) == 0 })
}

func (r *run) cut(random *rand.Rand) {
	for range 4 {
		for _, p := range r.some(random) {
			p.cut()
		}
		syncx.Sleep(r.ctx, between(random, redial, 400*time.Millisecond))
	}
}

func (r *run) halfOpen(random *rand.Rand) {
	for _, p := range r.some(random) {
		p.lose(between(random, 0, 2*time.Second))
	}
	r.hold(random)
}

func (r *run) slow(random *rand.Rand) {
	for _, p := range r.some(random) {
		p.delay.Store(int64(between(random, time.Millisecond, 100*time.Millisecond)))
		defer p.delay.Store(0)
	}
	r.hold(random)
}

func (r *run) stall(random *rand.Rand) {
	for _, p := range r.some(random) {
		p.stalled.Lock()
		defer p.stalled.Unlock()
	}
	r.hold(random)
}

// stampede keeps every host but the healthy one away, and then lets them all in.
func (r *run) stampede(random *rand.Rand) {
	for _, p := range r.hostWays {
		p.down.Add(1)
		p.cut()
	}
	r.hold(random)
	syncx.Sleep(r.ctx, 2*window) // long enough to lose events
	for _, p := range r.hostWays {
		p.down.Add(-1)
	}
	r.whileServed(func() {})
}

// restartSource has the jobs' host come back as another instance, which can replay nothing.
func (r *run) restartSource(random *rand.Rand) {
	r.ci.via.down.Add(1)
	defer r.ci.via.down.Add(-1)
	r.ci.via.cut()
	r.hold(random)
	r.ci.query.Store(new(fmt.Sprint("name=ci&instance=", r.names.Add(1))))
	r.jobs.started.forget()
	r.jobs.done.forget()
}

func (r *run) restartClient(signal syscall.Signal) {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	r.awaitChild() // a process that has only just begun has not set up its signals
	r.publisher.stop(signal)
	r.startClient()
}

func (r *run) restartServer(signal syscall.Signal) {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	r.whileServed(func() {})
	r.life.Add(1)
	r.bridge.stop(signal)
	r.startServer()
}
