package attach

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Request is what an agent is about to ask of a host, or of the bridge's own tools.
type Request struct {
	Tenant string
	// Principal names the agent's credential.
	Principal string
	// Session is only the agent's claim, unless its credential binds it.
	Session string
	// Host is "bridge" for the bridge's own tools and events.
	Host string
	// Method is such as "tools/call", "resources/read" or "events/stream". Each source of a
	// pattern is put as "events/subscribe".
	Method string
	// Name is the tool, prompt, resource, task or event type, as its host names it.
	Name string
	// Arguments are nil if there are none. They must be neither changed nor kept.
	Arguments json.RawMessage
	// User is whom the credential belongs to, or empty. Two users may have sessions of the same ID.
	User string
}

// Record says who asked what, and how it ended. It never holds arguments, results or credentials.
type Record struct {
	// Time is when the request came.
	Time     time.Time
	Duration time.Duration
	// These are as in a [Request]. Name is as the agent gave it, less the host's prefix. For a script that sends
	// events, Method is "events/send", "events/declare", "events/remove" or "events/repair", Host is the sender's name,
	// and Session is the one that the event was addressed to.
	Tenant, Principal, Session, Host, Method, Name string
	// Outcome is "ok", "tool_error", "input_required", "error" for a host's own, or the reason of
	// an error of the bridge's, such as "forbidden".
	Outcome string
	// Trace is the ID of the request's W3C trace, if it has one.
	Trace string
	// User is as in a [Request].
	User string
}

func (o *Options) hooks() (hooks relay.Hooks) {
	if authorize := o.Authorize; authorize != nil {
		hooks.Authorize = func(ctx context.Context, r relay.Request) error { return authorize(ctx, Request(r)) }
	}
	if audit := o.Audit; audit != nil {
		hooks.Audit = func(r relay.Record) { audit(Record(r)) }
	}
	return hooks
}
