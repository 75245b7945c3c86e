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
	if found == nil {
		return ""
	}
	version, trace, span, extra := found[1], found[2], found[3], found[4]
	if version == "ff" || version == "00" && extra != "" || strings.Trim(trace, "0") == "" || strings.Trim(span, "0") == "" {
		return ""
	}
	return trace
}

// WithTrace gives a request the W3C trace context of its transport, unless it has its own.
func WithTrace(m *wire.Message, parent, state string) {
	if parent == "" || !m.IsRequest() || m.Meta.Get("traceparent") != nil {
		return
	}
	if len(parent)+len(state) <= maxRecorded && traceID(parent) != "" {
		m.Meta = m.Meta.WithText("traceparent", parent).WithText("tracestate", strings.ToValidUTF8(state, ""))
	}
}
