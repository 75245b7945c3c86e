package eventlog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The bridge's own event type is the outcomes of patterns. Each session has one source of them, which
// no host serves; a reader's arguments only filter it.
const (
	OwnHost     = "bridge"
	OutcomeName = "pattern"
)

// OutcomeType is the entry of that type in events/list, less its modes of delivery.
var OutcomeType = wire.Raw(`{"name":"` + OwnHost + "." + OutcomeName + `",` +
	`"description":"A pattern of this session's has an outcome. Make one with bridge_create_pattern.",` +
	`"inputSchema":{"type":"object","additionalProperties":false,"properties":{` +
	`"name":{"type":"string","description":"Only this pattern's outcomes. The default is those of all."},` +
	`"outcomes":{"type":"array","minItems":1,"items":{"enum":["matched","inconclusive","budget_exceeded"]},` +
	`"description":"The default is matched alone. inconclusive means that events may have been missed, so the answer is not known."}}},` +
	`"payloadSchema":{"type":"object","required":["name","outcome","attempt","start","end","events"],"properties":{` +
	`"name":{"type":"string"},"outcome":{"enum":["matched","inconclusive","budget_exceeded"]},` +
	`"attempt":{"type":"string","description":"The same for an inconclusive outcome and a match that follows its repair."},` +
	`"key":{"description":"The value of by."},"start":{"type":"string"},"end":{"type":"string"},` +
	`"events":{"type":"array","items":{"type":"object"},"description":"The events that it rests on."},` +
	`"windows":{"type":"array","items":{"type":"object"},"description":"The spans in which an event had to be absent."},` +
	`"doubts":{"type":"array","items":{"type":"object"},"description":"Each source, span and cause that kept the answer open."}}}}`)

var outcomeEntry = sync.OnceValues(func() (*catalog.Entry, error) {
	input, err := schema.Compile(OutcomeType.Get("inputSchema"))
	return &catalog.Entry{Event: &catalog.EventType{Input: input.Check}}, err
})

func outcomeKey(session string) store.Key {
	return store.Key{Host: OwnHost, Name: OutcomeName, Session: session, Arguments: "{}"}
}

func (r *Reader) resolveOwn() (store.Key, *catalog.Entry, error) {
	if r.sub.Name != OutcomeName {
		return store.Key{}, nil, wire.UnknownEvent(r.sub.KnownAs, "the bridge's only own type is "+catalog.EventName(OwnHost, OutcomeName))
	}
	entry, err := outcomeEntry()
	return outcomeKey(r.sub.Query.Session), entry, err
}

// filterOutcomes turns the reader's arguments, which fit their schema, into its filter.
func (r *Reader) filterOutcomes() {
	name, kinds := r.sub.Arguments.Get("name"), r.sub.Arguments.Get("outcomes").Items()
	if kinds == nil {
		kinds = []wire.Raw{wire.String("matched")}
	}
	r.sub.Arguments = wire.Empty
	r.filter = func(body wire.Raw) bool {
		data := body.Get("data").Object()
		return (name == nil || name.Key() == data.Get("name").Key()) &&
			slices.ContainsFunc(kinds, func(kind wire.Raw) bool { return kind.Key() == data.Get("outcome").Key() })
	}
}

// Outlet writes outcomes for one session. It must be closed before the hub.
type Outlet struct{ source *source }

// Outlet returns a session's outlet.
func (h *Hub) Outlet(ctx context.Context, session string) (*Outlet, error) {
	s, err := h.acquire(ctx, outcomeKey(session), false)
	if err != nil {
		return nil, err
	}
	return &Outlet{s}, nil
}

// Close lets go of the source.
func (o *Outlet) Close() { o.source.hub.release(o.source) }

// Cursor is the position after the outcomes so far.
func (o *Outlet) Cursor() string { return o.source.cursorAt(o.source.state().head) }

// Conclude is [store.Store.Conclude], and wakes the readers.
func (o *Outlet) Conclude(c store.Conclusion) (counts map[string]int, err error) {
	s := o.source
	err = s.append(func() (added []store.Entry, err error) {
		added, counts, err = s.hub.store.Conclude(s.id, c)
		return added, err
	})
	if err != nil && !errors.Is(err, store.ErrOvertaken) && !errors.Is(err, store.ErrEnded) {
		err = s.hub.storageError(err)
	}
	return counts, err
}

// Outcomes is [store.Store.Latest] for a session's outcomes.
func (h *Hub) Outcomes(session, prefix string, count int) (bodies []wire.Raw, err error) {
	err = h.WithStore(func(s *store.Store) error {
		source, err := s.Lookup(outcomeKey(session))
		if source != nil {
			bodies, err = s.Latest(source.ID, prefix, count)
		}
		return err
	})
	return bodies, err
}

// WithStore runs work while the store is open. The error of work is logged, and another is returned
// that is fit for an agent.
func (h *Hub) WithStore(work func(*store.Store) error) error {
	if err := h.enter(); err != nil {
		return err
	}
	defer h.users.Done()
	if err := work(h.store); err != nil {
		return h.storageError(err)
	}
	return nil
}

// Timestamp returns when the event of an entry happened, by its host's clock.
func Timestamp(e store.Entry) time.Time {
	t, _ := parseTime(wire.Raw(e.Body).Get("timestamp").Text()) // it was checked on the way in
	return t
}
