// Package emit is a Go host's side of the Events extension. Each [Type] keeps its latest events in a bounded
// buffer. A [Set] holds a server's types, and its [Conn] serves them to one bridge by poll and by push.
package emit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// A buffer holds this many events unless told otherwise, and never more bytes.
const (
	DefaultReplay  = 10_000
	MaxReplayBytes = 64 << 20
	readBytes      = 1 << 20
)

// Filter reads a subscription's arguments, and returns the test for an event's data.
type Filter func(arguments wire.Raw) (func(data wire.Raw) bool, error)

// Type is one event type. It is safe for concurrent use.
type Type struct {
	name string
	// entry is the type as events/list gives it.
	entry  wire.Raw
	filter Filter
	replay int
	// epoch makes its cursors and event IDs differ from those of any other buffer.
	epoch string

	mu     sync.Mutex
	events []event // never changed
	// dropped counts the events that have left the buffer, so events[i] has the number dropped+i+1.
	dropped int64
	bytes   int
	removed bool
	changed chan struct{}
}

type event struct {
	at      time.Time
	session string
	data    wire.Raw
}

// NewType returns a type with an empty buffer. The entry has its name and schemas.
func NewType(entry wire.Object, filter Filter, replay int) *Type {
	return &Type{
		name: entry.Get("name").Text(), entry: entry.With("delivery", wire.Raw(`["push","poll"]`)).Raw(),
		filter: filter, replay: replay, epoch: rand.Text()[:12], changed: make(chan struct{}),
	}
}

// Emit adds an event, for one session or for all. It does not block.
func (t *Type) Emit(session string, data wire.Raw) error {
	if !data.IsObject() {
		return errors.New("an event's data must be a JSON object")
	}
	if len(data) > wire.MaxEvent-1024 { // its ID and time need room too
		return fmt.Errorf("an event's data is larger than the limit of %d KiB", wire.MaxEvent>>10-1)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.removed {
		return errors.New("the event type was removed")
	}
	t.events, t.bytes = append(t.events, event{time.Now(), session, data}), t.bytes+len(data)
	for len(t.events) > t.replay || t.bytes > MaxReplayBytes {
		t.dropped, t.bytes = t.dropped+1, t.bytes-len(t.events[0].data)
		t.events[0], t.events = event{}, t.events[1:]
	}
	t.wakeLocked()
	return nil
}

func (t *Type) wakeLocked() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *Type) remove() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removed = true
	t.wakeLocked()
}

func (t *Type) cursor(number int64) string { return t.epoch + "." + strconv.FormatInt(number, 10) }

// follower is one subscription's place in a buffer.
type follower struct {
	*Type
	wants     func(wire.Raw) bool
	session   string // if set, events for other sessions are left out
	position  int64
	truncated bool // events before position were missed, and that is still to be told
}

func (t *Type) follow(r wire.EventRequest, session string) (*follower, error) {
	wants, err := t.filter(r.Arguments.Object().Raw())
	if err != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, wire.ReasonInvalidParams, "the arguments do not fit: %v", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	head := t.dropped + int64(len(t.events))
	f := &follower{Type: t, wants: wants, session: session, position: head}
	if r.Cursor == nil {
		return f, nil
	}
	// A cursor of another buffer is from before all of this one.
	number, ours := strings.CutPrefix(*r.Cursor, t.epoch+".")
	f.position, err = strconv.ParseInt(number, 10, 64)
	if !ours || err != nil || f.position < t.dropped || f.position > head {
		f.position, f.truncated = t.dropped, true
	}
	for r.MaxAge > 0 && f.position < head && time.Since(t.events[f.position-t.dropped].at) > r.MaxAge {
		f.position, f.truncated = f.position+1, true
	}
	return f, nil
}

// page is what a follower reads at once.
type page struct {
	truncated     bool
	start         string          // the cursor before its events
	events        []*wire.Message // as notifications
	more, removed bool
	changed       <-chan struct{}
}

// next returns up to count events, and moves past them.
func (f *follower) next(count int) page {
	t := f.Type
	t.mu.Lock()
	p := page{truncated: f.truncated || f.position < t.dropped, removed: t.removed, changed: t.changed}
	f.position, f.truncated = max(f.position, t.dropped), false
	rest := t.events[f.position-t.dropped:]
	p.more, rest = len(rest) > count, slices.Clone(rest[:min(len(rest), count)])
	t.mu.Unlock()

	p.start = t.cursor(f.position)
	size := 0
	// The filter is the user's code, so it runs with no lock held.
	for _, e := range rest {
		if size >= readBytes {
			p.more = true
			break
		}
		f.position++
		if e.session != "" && f.session != "" && e.session != f.session || !f.wants(e.data) {
			continue
		}
		cursor := t.cursor(f.position)
		m := wire.New(wire.MethodEvent, wire.Object{
			{Key: "eventId", Value: wire.String(cursor)}, {Key: "name", Value: wire.String(t.name)},
			{Key: "timestamp", Value: wire.String(e.at.UTC().Format(time.RFC3339Nano))}, {Key: "data", Value: e.data},
			{Key: "cursor", Value: wire.String(cursor)},
		})
		m.Meta = m.Meta.WithText(wire.MetaSession, e.session)
		p.events, size = append(p.events, m), size+len(e.data)
	}
	return p
}
