package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var (
	// Events is the list of the Events extension, which only stateless agents know.
	Events = Kind{wire.MethodListEvents, "events", "name", "events"}
	// AllKinds is [Kinds] with [Events] added.
	AllKinds = slices.Concat(Kinds, []Kind{Events})
	// AllCapabilities is [Capabilities] with that of [Events] added.
	AllCapabilities = slices.Concat(Capabilities, []string{Events.Capability})
)

// EventType is what the bridge needs to subscribe to an event type.
type EventType struct {
	Push, Poll     bool // the delivery modes that its host offers, of which there is at least one
	Input, Payload Schema
}

// Schema is a compiled JSON Schema. A nil one accepts everything.
type Schema func(value wire.Raw) error

// Check says where value does not fit.
func (s Schema) Check(value wire.Raw) error {
	if s == nil {
		return nil
	}
	return s(value)
}

// EventName returns the name of a host's event type on the shared endpoint. No host name has a dot.
func EventName(host, name string) string { return host + "." + name }

// SplitEventName undoes [EventName].
func SplitEventName(shared string) (host, name string, ok bool) { return strings.Cut(shared, ".") }

func (s Source) readEventType(entry wire.Object) (t *EventType, err error) {
	if err := ident.CheckEventName(entry.Get("name").Text()); err != nil {
		return nil, err
	}
	offers := func(mode string) bool {
		return slices.ContainsFunc(entry.Get("delivery").Items(), func(m wire.Raw) bool { return m.Text() == mode })
	}
	t = &EventType{Push: offers("push"), Poll: offers("poll")}
	if !t.Push && !t.Poll {
		return nil, errors.New(`delivery: it offers neither push nor poll, as in "delivery":["push"], ` +
			"and the bridge cannot receive a host's webhooks")
	}
	t.Input, err = s.CompileSchema(entry.Get("inputSchema"))
	if err != nil {
		return nil, fmt.Errorf("inputSchema: %w", err)
	}
	t.Payload, err = s.CompileSchema(entry.Get("payloadSchema"))
	if err != nil {
		return nil, fmt.Errorf("payloadSchema: %w", err)
	}
	return t, nil
}

// completeEventType adds the schemas that the extension requires, if a host left them out.
func completeEventType(entry wire.Object) wire.Object {
	for _, key := range []string{"inputSchema", "payloadSchema"} {
		if !entry.Get(key).Exists() {
			entry = entry.With(key, wire.Raw(`{"type":"object"}`))
		}
	}
	return entry
}
