package relay

import (
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var levels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func checkLevel(level string) error {
	if !slices.Contains(levels, level) {
		return badParams("the log level must be one of %s", strings.Join(levels, ", "))
	}
	return nil
}

// setLevel serves logging/setLevel. It is not passed on, since a stateful host has one level for all of its agents.
func (x *Exchange) setLevel() (*wire.Message, error) {
	level := x.request.Body.Get("level").Text()
	if err := checkLevel(level); err != nil {
		return nil, err
	}
	s, err := x.needSession()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.level = level
	return wire.Result(nil), nil
}

func (x *Exchange) needSession() (*Session, error) {
	if x.session == nil || x.session.Revision() == "" {
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonNoSession,
			"%s needs a session: send initialize first, and its Mcp-Session-Id with each request", x.request.Method)
	}
	return x.session, nil
}

// wantsNotification reports whether an agent gets a host's notification. One that has set no log level gets
// all logs if it is stateful, and none if it is stateless.
func wantsNotification(m *wire.Message, level string, stateless bool) bool {
	switch {
	case m.Method != wire.MethodLog:
		return !stateless || m.Method != wire.MethodElicited
	case level == "":
		return !stateless
	}
	rank := slices.Index(levels, m.Body.Get("level").Text())
	return rank < 0 || rank >= slices.Index(levels, level)
}
