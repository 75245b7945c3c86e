package attach

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Subscription says which events to follow.
type Subscription struct {
	// Agent is whose view they are in. Its Tools and Dispatch play no part.
	Agent Agent
	// Name is an event type, such as "editor.file.saved". Its host must be attached, unless there
	// is a Cursor.
	Name string
	// Arguments are encoded as a JSON object. They may be nil.
	Arguments any
	// Cursor is where to go on. The default is from now.
	Cursor string
}

// Event is an event of a host's, or a gap.
type Event struct {
	// Cursor is the position after it.
	Cursor string
	// Gap is empty for an event. Otherwise events may have been lost here, and it names the cause;
	// the fields below are then empty.
	Gap string

	ID   string
	Time time.Time
	// Data is a JSON object. It is the host's, and not to be trusted.
	Data json.RawMessage
}

// Subscribe calls handle with each event and gap, in order, until handle fails, ctx ends or the
// subscription does. It returns why, with the cursor after the last one that handle took: subscribe
// again with that, and the one that failed comes first.
func (r *Registry) Subscribe(ctx context.Context, sub Subscription, handle func(Event) error) (cursor string, err error) {
	request := wire.EventRequest{Name: sub.Name}
	if sub.Cursor != "" {
		request.Cursor = &sub.Cursor
	}
	request.Arguments, err = json.Marshal(sub.Arguments)
	if err != nil {
		return sub.Cursor, err
	}
	t, err := r.visit(ctx)
	if err != nil {
		return sub.Cursor, err
	}
	defer t.Leave()
	reader, err := t.Relay.OpenEvents(ctx, sub.Agent.view(), request)
	if err != nil {
		return sub.Cursor, err
	}
	defer reader.Close()
	for cursor = cmp.Or(sub.Cursor, reader.Cursor()); ; {
		b, err := reader.Next(ctx, 100, time.Hour)
		if err != nil {
			return cursor, err
		}
		var all []Event
		if b.Gap != nil {
			all = append(all, Event{Cursor: b.Start, Gap: b.Gap.Cause})
		}
		for _, e := range b.Events {
			all = append(
				all,
				Event{Cursor: e.Cursor, ID: e.Fields.Get("eventId").Text(), Time: e.Time(), Data: json.RawMessage(e.Fields.Get("data").Clone())},
			)
		}
		for _, e := range all {
			if ctx.Err() != nil {
				return cursor, context.Cause(ctx)
			}
			if err := handle(e); err != nil {
				return cursor, err
			}
			cursor = e.Cursor
		}
	}
}
