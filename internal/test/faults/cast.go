package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// crowd is how many hosts are there only to come and go.
const crowd = 40

// cast is the peers that behave well, and their ways to the bridge.
type cast struct {
	proxies             []*proxy
	clear               *proxy   // is never broken
	hostWays, agentWays []*proxy // may be
	clientWay           *proxy
	children            string // the address for bridge-client's child

	hosts      []*host
	steady, ci *host
	prober     *agent
	ticks      *feed
	jobs       *jobs
	readers    []*reader
}

// way returns a new proxy, and adds it to those of a kind.
func (r *run) way(kind *[]*proxy) *proxy {
	p, err := newProxy(func() string { return *r.address.Load() })
	r.must(err)
	r.proxies, *kind = append(r.proxies, p), append(*kind, p)
	return p
}

// assemble starts the commands and the hosts, and creates the pattern.
func (r *run) assemble() {
	r.clear = r.way(new([]*proxy))
	r.steady = r.attach("steady", "name=steady", r.clear, false, nil)
	r.attach("tab-1", "name=tab&session=1&instance=1", r.way(&r.hostWays), false, nil)
	r.attach("tab-2", "name=tab&session=2", r.way(&r.hostWays), false, nil)
	r.attach("plain", "name=plain", r.way(&r.hostWays), true, nil)
	together := r.way(&r.hostWays)
	for i := range crowd {
		r.attach(fmt.Sprint("crowd-", i), fmt.Sprint("name=crowd-", i), together, false, nil)
	}
	clock, ci := &emit.Set{}, &emit.Set{}
	r.ticks = newFeed(clock, "clock", "tick", 1<<20)
	r.ticks.lossless, r.ticks.private = true, true
	r.jobs = &jobs{run: r, started: newFeed(ci, "ci", "started", 1<<20), done: newFeed(ci, "ci", "done", 2)}
	r.attach("clock", "name=clock&instance=0", r.way(&r.hostWays), false, clock)
	r.ci = r.attach("ci", "name=ci&instance=0", r.way(&r.hostWays), false, ci)
	r.clientWay, r.children = r.way(&r.hostWays), r.listenForChildren()
	r.prober = r.newAgent("prober", "prober", "", true, r.clear)
	r.prober.client = r.plain

	r.startServer()
	r.startClient()
	r.awaitHosts()
	at := endpoint{r.plain, r.clear.url() + "/mcp?session=1"}
	create := envelope(`"id":1,"method":"tools/call","params":{"name":"bridge_create_pattern","arguments":%s}`, stuckPattern)
	created, _, err := at.post(r.ctx, "", create)
	cursor := created.Get("result", "structuredContent", "wait", "cursor")
	if cursor == nil {
		r.failf("the pattern was not created: %s, %v", created, err)
	}
	r.jobs.outcomes = &subscriber{
		endpoint: endpoint{
			r.client(),
			r.way(&r.agentWays).url() + "/mcp?session=1",
		},
		run:    r,
		name:   "bridge.pattern",
		method: wire.MethodStreamEvents,
		cursor: cursor,
		event:  r.jobs.outcome,
		gap:    func(gap wire.Raw) { r.failf("invariant 5: the outcomes have the gap %s", gap) },
	}
	for _, f := range []*feed{r.jobs.done, r.ticks} {
		r.addReader(f, "1", wire.MethodStreamEvents, r.clear)
		r.addReader(f, "2", wire.MethodStreamEvents, r.way(&r.agentWays))
		r.addReader(f, "1", wire.MethodPollEvents, r.way(&r.agentWays))
	}
	for _, d := range r.readers { // each takes its first cursor before there is any event
		first, _, err := at.post(r.ctx, "", envelope(`"id":1,"method":"events/poll","params":{"name":%q,"_meta":{%s}}`, d.name, statelessMeta))
		d.cursor = first.Get("result", "cursor")
		if d.cursor == nil {
			r.failf("%s cannot be subscribed to: %s, %v", d.name, first, err)
		}
	}
}

func (r *run) startServer(flags ...string) {
	r.address.Store(new(""))
	sockets := r.steady.sockets.Load()
	r.bridge = r.start(r.Server, append(flags, "--listen", "127.0.0.1:0", "--keepalive", "3s", "--drain-timeout", "1s",
		"--poll-floor", "100ms", "--max-message", fmt.Sprint(maxMessage, "MiB"), "--max-memory", fmt.Sprint(maxMemory, "MiB"))...)
	select {
	case address := <-r.bridge.address:
		r.address.Store(&address)
	case <-r.bridge.exited:
	}
	r.await("the healthy host is attached", func() bool { return r.steady.sockets.Load() > sockets })
	r.life.Add(1)
}

func (r *run) startClient() {
	args := slices.Concat([]string{"--bridge", r.clientWay.url(), "--name", "stdio", "--"}, r.Child, []string{r.children})
	r.publisher = r.start(r.Client, args...)
}

func (r *run) awaitChild() {
	random := r.random("prober")
	r.await("bridge-client's server answers", func() bool { return r.prober.call(random, "stdio") == nil })
}

func (r *run) awaitHosts() {
	r.awaitChild()
	for _, h := range r.hosts {
		r.await(h.name+" is attached", h.present.Load)
	}
}

// load starts the calls and the events. Its result waits until all is well again, and stops them.
func (r *run) load() (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var working sync.WaitGroup
	steady := r.newAgent("steady", "steady", "steady", false, r.clear)
	working.Go(func() {
		defer steady.leave()
		for random := r.random("steady"); ctx.Err() == nil; syncx.Sleep(ctx, 10*time.Millisecond) {
			life := r.life.Load()
			if err := steady.call(random, "steady"); err == nil {
				r.served.Add(1)
			} else if r.upSince(life) {
				r.failf("invariant 4: a call of the healthy agent to the healthy host failed: %v", err)
			}
		}
	})
	// Two agents with MCP sessions share a session, which makes them no less two parties.
	for _, a := range []*agent{
		r.newAgent("a", "1", "", false, r.way(&r.agentWays)), r.newAgent("b", "1", "", false, r.way(&r.agentWays)),
		r.newAgent("c", "2", "", true, r.way(&r.agentWays)), r.newAgent("d", "2", "stdio", false, r.way(&r.agentWays)),
		r.newAgent("e", "1", "tab", true, r.way(&r.agentWays)),
	} {
		working.Go(func() {
			defer a.leave()
			var calling sync.WaitGroup
			for i := range 2 {
				calling.Go(func() { a.keepCalling(ctx, fmt.Sprint(a.name, i)) })
			}
			calling.Wait()
		})
	}
	stopEvents := r.loadEvents()
	return func() {
		r.awaitHosts()
		cancel()
		stopEvents()
		working.Wait()
	}
}

func (a *agent) keepCalling(ctx context.Context, name string) {
	for random := a.run.random(name); ctx.Err() == nil; syncx.Sleep(ctx, between(random, 0, 2*redial)) {
		host := a.only
		if host == "" {
			host = pick(random, []string{"steady", "tab", "tab", "plain", "plain", "stdio", fmt.Sprint("crowd-", random.IntN(crowd))})
		}
		_ = a.call(random, host) // it has checked that the failure is an honest one
	}
}

func (r *run) loadEvents() (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var working, emitting sync.WaitGroup
	for _, d := range r.readers {
		working.Go(func() { d.follow(ctx, "{}") })
	}
	working.Go(func() { r.jobs.outcomes.follow(ctx, `{"outcomes":["matched","inconclusive","budget_exceeded"]}`) })
	live, hush := context.WithCancel(ctx)
	emitting.Go(func() { r.jobs.work(live) })
	emitting.Go(func() {
		for ; live.Err() == nil; syncx.Sleep(live, 50*time.Millisecond) {
			r.ticks.emit(0)
		}
	})
	return func() {
		hush()
		emitting.Wait()
		r.drainEvents()
		undone := r.jobs.begin()
		r.await("a job that is not done matches", func() bool { return r.jobs.hasMatched(undone) })
		cancel()
		working.Wait()
		r.compareReaders()
		r.jobs.compareGaps(r.readers[0].gaps)
	}
}

// drainEvents waits until every reader has one last event, and the last gap lies behind.
func (r *run) drainEvents() {
	for _, f := range []*feed{r.jobs.done, r.ticks} {
		var last int64
		r.await("invariant 5: the last event of "+f.name+" reaches every reader", func() bool {
			for last == 0 || !f.isFor(last, "") {
				last = f.emit(-1)
			}
			syncx.Sleep(r.ctx, window)
			if !f.lossless && !r.readers[0].reached(last) { // it may have come before the bridge was subscribed
				last = 0
				return false
			}
			return !slices.ContainsFunc(r.readers, func(d *reader) bool { return d.feed == f && !d.reached(last) })
		})
	}
}
