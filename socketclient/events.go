package socketclient

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// EventType describes a type of event. Args is what a subscriber may give, and Data is what each event
// carries. Both are structs or maps, and their schemas are inferred as by [mcp.AddTool]; Args may be
// any.
type EventType[Args, Data any] struct {
	// Name is such as "file.saved". Agents see it as <host>.<Name>.
	Name        string
	Description string
	// Match reports whether a subscription wants an event. By default it does if each argument
	// that it gave equals the field of that name in the data. Match may be called concurrently.
	Match func(Args, Data) bool
	// Replay is how many events are kept for a subscriber that is away or behind, within 64 MiB.
	// One that misses more is told of a gap. The default is 10,000.
	Replay int
}

// Emitter emits the events of one type. It is safe for concurrent use.
type Emitter[Data any] struct {
	set  *emit.Set
	kind *emit.Type
}

// AddEvent adds a type of event to a server that is run by [Connect] or [Serve], at any time, in
// place of any with its name. Like [mcp.AddTool], it panics if the description is not valid.
func AddEvent[Args, Data any](server *mcp.Server, event EventType[Args, Data]) *Emitter[Data] {
	input, badInput := schemaOf[Args]()
	payload, badPayload := schemaOf[Data]()
	if err := cmp.Or(ident.CheckEventName(event.Name), badInput, badPayload); err != nil {
		panic(fmt.Errorf("socketclient.AddEvent %q: %w", event.Name, err))
	}
	entry := wire.Object{}.WithText("name", event.Name).
		WithText("description", event.Description).
		With("inputSchema", input).
		With("payloadSchema", payload)
	e := &Emitter[Data]{&adopt(server).events, emit.NewType(entry, event.filter, cmp.Or(max(event.Replay, 0), emit.DefaultReplay))}
	e.set.Add(e.kind)
	return e
}

func schemaOf[T any]() (wire.Raw, error) {
	if reflect.TypeFor[T]() == reflect.TypeFor[any]() {
		return wire.Raw(`{"type":"object"}`), nil
	}
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		return nil, err
	}
	if schema.Type != "object" && !slices.Contains(schema.Types, "object") {
		return nil, fmt.Errorf("%v is not encoded as a JSON object", reflect.TypeFor[T]())
	}
	schema.Type, schema.Types = "object", nil
	return json.Marshal(schema)
}

func (e EventType[Args, Data]) filter(arguments wire.Raw) (func(wire.Raw) bool, error) {
	var args Args
	if err := json.Unmarshal(arguments, &args); err != nil {
		return nil, err
	}
	if e.Match != nil {
		return func(raw wire.Raw) bool {
			var data Data
			return json.Unmarshal(raw, &data) == nil && e.Match(args, data)
		}, nil
	}
	wanted := arguments.Object()
	return func(data wire.Raw) bool { return data.HasFields(wanted) }, nil
}

// Emit adds an event, whether or not the host is attached. It does not block. It fails for data that
// is no JSON object or is larger than 255 KiB, and after Remove.
func (e *Emitter[Data]) Emit(data Data) error { return e.emit("", data) }

// EmitTo is like [Emitter.Emit], for the subscribers of one session only.
func (e *Emitter[Data]) EmitTo(session string, data Data) error {
	if session == "" {
		return errors.New("an event for one session needs that session's ID")
	}
	return e.emit(session, data)
}

func (e *Emitter[Data]) emit(session string, data Data) error {
	raw, err := json.Marshal(data)
	if err := cmp.Or(err, ident.CheckSessionKey(session)); err != nil {
		return err
	}
	return e.kind.Emit(session, raw)
}

// Remove withdraws the type, which ends its subscriptions.
func (e *Emitter[Data]) Remove() { e.set.Remove(e.kind) }
