package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// privateEvery says which events are for the session "1" alone.
const privateEvery = 5

// feed is an event type whose events are numbered from 1. It is safe for concurrent use.
type feed struct {
	host, name string
	replay     int
	set        *emit.Set
	lossless   bool // its host can replay all, so there is no excuse for a gap
	private    bool
	padding    string // makes its events larger

	mu     sync.Mutex
	buffer *emit.Type
	last   int64
}

func newFeed(set *emit.Set, host, name string, replay int) *feed {
	f := &feed{host: host, name: name, replay: replay, set: set}
	f.forget()
	return f
}

// forget empties the host's buffer, as its restart would.
func (f *feed) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.buffer = emit.NewType(wire.Object{}.WithText("name", f.name), func(arguments wire.Raw) (func(wire.Raw) bool, error) {
		wanted := arguments.Get("only") == nil // a subscription with this argument gets nothing
		return func(wire.Raw) bool { return wanted }, nil
	}, f.replay)
	f.set.Add(f.buffer)
}

// emit returns the event's number.
func (f *feed) emit(job int) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	session := ""
	f.last++
	if !f.isFor(f.last, "") {
		session = "1"
	}
	_ = f.buffer.Emit(session, fmt.Appendf(nil, `{"n":%d,"job":%d,"padding":%q}`, f.last, job, f.padding)) // it is a small object
	return f.last
}

func (f *feed) isFor(n int64, session string) bool {
	return !f.private || n%privateEvery != 0 || session == "1"
}

// subscriber follows an event type by push or by poll, from its cursor after each break.
type subscriber struct {
	endpoint
	run           *run
	name, session string
	method        string
	event         func(data wire.Raw)
	gap           func(gap wire.Raw)

	mu     sync.Mutex // held during event and gap
	cursor wire.Raw
}

func (s *subscriber) follow(ctx context.Context, arguments string) {
	defer s.client.CloseIdleConnections()
	for ; ctx.Err() == nil; syncx.Sleep(ctx, 4*redial) {
		_, _ = s.exchange(ctx, http.MethodPost, "", envelope(`"id":1,"method":%q,"params":{"name":%q,"arguments":%s,"cursor":%s,"_meta":{%s}}`,
			s.method, s.name, arguments, s.position(), statelessMeta), s.take) // it tries again whatever the cause
	}
}

func (s *subscriber) position() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cursor == nil {
		return "null"
	}
	return string(s.cursor)
}

func (s *subscriber) take(m wire.Raw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body := m.Get("params")
	if body == nil {
		body = m.Get("result")
	}
	if body.Get("truncated").IsTrue() {
		s.run.ledger.count("gaps " + body.Get("_meta", wire.MetaGap, "cause").Text())
		s.gap(body.Get("_meta", wire.MetaGap))
	}
	for _, e := range append(body.Get("events").Items(), body) {
		if e.Get("eventId") != nil {
			s.run.ledger.count("events delivered")
			s.event(e.Get("data"))
		}
	}
	if cursor := body.Get("cursor"); cursor.IsString() {
		s.cursor = cursor
	}
}

// reader is a subscriber to a feed, which checks that it gets each event in order or a gap in its place.
type reader struct {
	subscriber
	feed     *feed
	got      []int64
	last     int64
	gaps     []wire.Raw
	afterGap bool
}

func (r *run) addReader(f *feed, session, method string, via *proxy) {
	d := &reader{feed: f}
	d.subscriber = subscriber{
		endpoint: endpoint{r.client(), via.url() + "/mcp?session=" + session}, run: r,
		name: f.host + "." + f.name, session: session, method: method, event: d.checkEvent, gap: d.checkGap,
	}
	r.readers = append(r.readers, d)
}

func (d *reader) checkGap(gap wire.Raw) {
	d.gaps, d.afterGap = append(d.gaps, gap), true
	if d.feed.lossless {
		d.run.failf("invariant 5: %s has the gap %s, though its host lost nothing", d.name, gap)
	}
}

func (d *reader) checkEvent(data wire.Raw) {
	n, _ := data.Get("n").Int()
	next := d.last + 1
	if !d.feed.isFor(next, d.session) {
		next++
	}
	switch {
	case !d.feed.isFor(n, d.session):
		d.run.failf("invariant 2: session %s got event %d of %s, which is for another", d.session, n, d.name)
	case n < next, n > next && !d.afterGap:
		d.run.failf("invariant 5: by %s, event %d of %s came after %d", d.method, n, d.name, d.last)
	}
	d.got, d.last, d.afterGap = append(d.got, n), n, false
}

func (d *reader) reached(n int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.last >= n
}

// compareReaders checks that no gap stands in for an event which the bridge had: one that any reader
// got, all got. The readers must have stopped.
func (r *run) compareReaders() {
	for _, a := range r.readers {
		for _, b := range r.readers {
			for _, n := range a.got {
				if _, found := slices.BinarySearch(b.got, n); !found && a.feed == b.feed && b.feed.isFor(n, b.session) {
					r.failf("invariant 5: event %d of %s came by %s, and not to session %s by %s", n, a.name, a.method, b.session, b.method)
					return
				}
			}
		}
	}
}

// span reads the times of a gap or a window. One that is not known is zero.
func span(v wire.Raw) (from, to time.Time) {
	from, _ = time.Parse(time.RFC3339, v.Get("from").Text())
	to, _ = time.Parse(time.RFC3339, v.Get("to").Text())
	return from, to
}
