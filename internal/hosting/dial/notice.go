package dial

import (
	"log/slog"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Notice handles what the bridge tells a host about itself, and reports whether m was such a message.
func Notice(m *wire.Message, log *slog.Logger, attached func()) bool {
	switch {
	case m.Method == wire.MethodAttached:
		attached()
	case m.Method == wire.MethodWithheld:
		log.Warn("the bridge withholds an entry from agents",
			"list", m.Body.Get("list").Text(), "name", m.Body.Get("name").Text(), "reason", m.Body.Get("reason").Text())
	case m.Method == wire.MethodUnsubscribed: // It matters only to a host with a server for each session.
	case m.IsResponse() && !m.ID.Exists():
		log.Warn("the bridge could not read a message", "error", m.Err())
	default:
		return false
	}
	return true
}

// Waiting returns the notification that pauses, or resumes, the bridge's timeout for the call with this tag.
func Waiting(call string, waiting bool) *wire.Message {
	m := wire.New(wire.MethodWaiting, wire.Object{}.With("waiting", wire.Bool(waiting)))
	m.Meta = m.Meta.WithText(wire.MetaCall, call)
	return m
}
