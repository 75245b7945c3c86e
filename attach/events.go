package attach

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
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
	// OnError is called when the source fails in a way that may pass, as when its host answers with an
	// error or falls silent. The subscription goes on. By default the failure is logged as a warning.
	OnError func(error)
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
//
// [Options.Authorize] and [Options.Audit] see it as a request for events/stream.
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
	if sub.OnError == nil {
		sub.OnError = func(err error) { r.node().Log.Warn("a source of events is failing", "event", sub.Name, "error", err) }
	}
	err = t.Relay.ReadEvents(ctx, r.viewOf(sub.Agent), request, func(reader service.Reader) error {
		return sub.follow(ctx, reader, handle)
	})
	return sub.Cursor, err
}

// follow hands a reader's events to handle, and moves sub.Cursor past each one that it takes.
func (sub *Subscription) follow(ctx context.Context, reader service.Reader, handle func(Event) error) error {
	sub.Cursor = cmp.Or(sub.Cursor, reader.Cursor())
	for {
		batch, err := reader.Next(ctx, 100, time.Hour)
		if err != nil {
			return err
		}
		for _, event := range eventsOf(batch) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := handle(event); err != nil {
				return err
			}
			sub.Cursor = event.Cursor
		}
		if batch.Problem != nil {
			sub.OnError(batch.Problem)
		}
	}
}

// eventsOf returns a batch's gap, if it has one, and then its events.
func eventsOf(batch eventlog.Batch) []Event {
	var events []Event
	if batch.Gap != nil {
		events = append(events, Event{Cursor: batch.Start, Gap: batch.Gap.Cause})
	}
	for _, entry := range batch.Events {
		data := json.RawMessage(entry.Fields.Get("data").Clone())
		events = append(events, Event{Cursor: entry.Cursor, ID: entry.Fields.Get("eventId").Text(), Time: entry.Time(), Data: data})
	}
	return events
}
