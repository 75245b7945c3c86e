package wire

import (
	"cmp"
	"strconv"
	"time"
)

// The Events extension.
const (
	ExtensionEvents = "io.modelcontextprotocol/events"

	MethodListEvents       = "events/list"
	MethodPollEvents       = "events/poll"
	MethodStreamEvents     = "events/stream"
	MethodSubscribeHook    = "events/subscribe"
	MethodUnsubscribeHook  = "events/unsubscribe"
	MethodEventsChanged    = "notifications/events/list_changed"
	MethodEventsActive     = "notifications/events/active"
	MethodEvent            = "notifications/events/event"
	MethodEventsHeartbeat  = "notifications/events/heartbeat"
	MethodEventsError      = "notifications/events/error"
	MethodEventsTerminated = "notifications/events/terminated"

	// MetaGap is our own. Where we say truncated, it holds the gap's cause and interval.
	MetaGap = "mcpbridge/gap"

	CodeInternal    = -32603
	CodeNotFound    = -32023
	CodeForbidden   = -32024
	CodeExhausted   = -32025
	CodeUnsupported = -32026
	CodeCallback    = -32027
)

// MaxEvent is the largest event, in bytes. It is what a webhook receiver must accept.
const MaxEvent = 256 << 10

// UnknownEvent is the error for an event type that is not offered.
func UnknownEvent(name, why string) *Error {
	return Errorf(CodeNotFound, ReasonUnknownEvent, "there is no event type %s: %s", Quote(name), why).With("kind", String("event"))
}

// Exhausted is the error for one subscription too many.
func Exhausted(limit string, most int) *Error {
	err := Errorf(CodeExhausted, ReasonBusy, "the limit of %d %s is reached", most, limit)
	return err.With("limit", String(limit)).With("max", Int(int64(most)))
}

// ReadCursor reads an event cursor. Absent is the same as null, and gives nil.
func ReadCursor(value Raw) (*string, error) {
	switch {
	case !value.Exists():
		return nil, nil
	case !value.IsString() || len(value) > 8<<10:
		return nil, Errorf(CodeInvalidParams, ReasonInvalidParams, "a cursor must be null, or a string of at most 8 KiB")
	}
	return new(value.Text()), nil
}

// Millis reads a number of milliseconds, up to a bound. It is zero unless that is a positive number.
func (r Raw) Millis(most time.Duration) time.Duration {
	if !r.IsNumber() {
		return 0
	}
	ms, _ := strconv.ParseFloat(string(r), 64) // one out of range is infinite
	return time.Duration(min(max(ms, 0), float64(most.Milliseconds()))) * time.Millisecond
}

// EventRequest is what the params of a poll, a stream and a webhook have in common.
type EventRequest struct {
	Name      string
	Arguments Raw
	Cursor    *string       // nil for "from now"
	MaxAge    time.Duration // zero for none
	MaxEvents int
	Heartbeat time.Duration
}

// ReadEventRequest clamps the numbers in params, and fills in their defaults.
func ReadEventRequest(params Object) (r EventRequest, err error) {
	for _, key := range []string{"maxAgeMs", "maxEvents", "heartbeatMs", "ttlMs"} {
		if value := params.Get(key); value.Exists() && (!value.IsNumber() || value[0] == '-') {
			return r, Errorf(CodeInvalidParams, ReasonInvalidParams, "%s must be a number, and not negative", key)
		}
	}
	r = EventRequest{Name: params.Get("name").Text(), Arguments: params.Get("arguments"), MaxEvents: 100}
	if r.Name == "" || r.Arguments.Exists() && !r.Arguments.IsObject() {
		return r, Errorf(CodeInvalidParams, ReasonInvalidParams, "the request needs the event type's name, and any arguments as an object")
	}
	if age := params.Get("maxAgeMs"); age.Exists() {
		r.MaxAge = max(age.Millis(100*365*24*time.Hour), time.Nanosecond)
	}
	if n, ok := params.Get("maxEvents").Int(); ok {
		r.MaxEvents = int(min(max(n, 1), 1000))
	}
	r.Heartbeat = max(cmp.Or(params.Get("heartbeatMs").Millis(time.Minute), 30*time.Second), time.Second)
	r.Cursor, err = ReadCursor(params.Get("cursor"))
	return r, err
}

// Bool encodes b.
func Bool(b bool) Raw {
	if b {
		return True
	}
	return False
}

// Active returns the notification that opens a stream, or tells of a gap in it.
func Active(cursor string, truncated bool, heartbeat time.Duration) *Message {
	params := Object{}.WithText("cursor", cursor).With("truncated", Bool(truncated)).With("heartbeatMs", Int(heartbeat.Milliseconds()))
	return New(MethodEventsActive, params)
}

// Polled returns the result of a poll.
func Polled(events []Raw, cursor string, truncated, more bool) *Message {
	return Result(Object{}.WithText("resultType", "complete").With("events", Array(events)).WithText("cursor", cursor).
		With("truncated", Bool(truncated)).With("hasMore", Bool(more)).With("nextPollMs", Int(1000)))
}
