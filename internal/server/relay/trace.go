package relay

import (
	"regexp"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var traceParent = regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?$`)

// traceID returns the ID in a W3C traceparent, or the empty string if that is not valid.
func traceID(parent string) string {
	found := traceParent.FindStringSubmatch(parent)
	if found == nil || found[1] == "ff" || found[1] == "00" && found[4] != "" || strings.Trim(found[2], "0") == "" || strings.Trim(found[3], "0") == "" {
		return ""
	}
	return found[2]
}

// WithTrace gives a request the W3C trace context of its transport, unless it has its own.
func WithTrace(m *wire.Message, parent, state string) {
	if parent != "" && m.IsRequest() && m.Meta.Get("traceparent") == nil && len(parent)+len(state) <= maxRecorded && traceID(parent) != "" {
		m.Meta = m.Meta.WithText("traceparent", parent).WithText("tracestate", strings.ToValidUTF8(state, ""))
	}
}
