// Package mcphttp holds what both ends of Streamable HTTP must agree on: the headers, and how
// they repeat parts of a message.
package mcphttp

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Header names and media types.
const (
	SessionID   = "Mcp-Session-Id"
	Version     = "Mcp-Protocol-Version"
	LastEventID = "Last-Event-Id"
	// AgentSession is our own. It names the conversation, and is no MCP session.
	AgentSession = "Mcpbridge-Session"

	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// Mirror is a header of a stateless request, and the value in the body that it repeats.
type Mirror struct {
	Header string
	Value  wire.Raw // the header must be absent if this is
}

// Standard returns the headers that repeat a message's method and its subject.
func Standard(m *wire.Message) []Mirror {
	mirrors := []Mirror{{"Mcp-Method", wire.String(m.Method)}}
	var name wire.Raw
	switch m.Method {
	case wire.MethodCallTool, wire.MethodGetPrompt,
		wire.MethodPollEvents, wire.MethodStreamEvents, wire.MethodSubscribeHook, wire.MethodUnsubscribeHook:
		name = m.Body.Get("name")
	case wire.MethodRead:
		name = m.Body.Get("uri")
	case "tasks/get", "tasks/update", "tasks/cancel":
		name = m.Body.Get("taskId")
	}
	if name.IsString() {
		mirrors = append(mirrors, Mirror{"Mcp-Name", name})
	}
	return mirrors
}

// Params returns the headers that repeat the arguments of a call or a subscription.
func Params(m *wire.Message, headers []catalog.Header) []Mirror {
	if len(headers) == 0 {
		return nil
	}
	arguments := m.Body.Get("arguments").Object()
	var mirrors []Mirror
	for _, h := range headers {
		if value := arguments.Get(h.Path...); !value.IsObject() && !value.IsArray() {
			mirrors = append(mirrors, Mirror{"Mcp-Param-" + h.Name, value})
		}
	}
	return mirrors
}

const prefix, suffix = "=?base64?", "?="

func encoded(text string) (string, bool) {
	text, ok := strings.CutPrefix(text, prefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(text, suffix)
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r > '~' })
}

// Set writes the headers of a request.
func Set(header http.Header, mirrors []Mirror) {
	for _, m := range mirrors {
		text := string(m.Value)
		if m.Value.IsString() {
			text = m.Value.Text()
		}
		if _, ambiguous := encoded(text); ambiguous || !printable(text) || text == "" || strings.TrimSpace(text) != text {
			text = prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
		}
		if m.Value.Exists() {
			header.Set(m.Header, text)
		}
	}
}

// Check returns the error for the first header that disagrees with the body.
func Check(header http.Header, mirrors []Mirror) error {
	for _, m := range mirrors {
		switch values := header.Values(m.Header); {
		case len(values) == 0 && m.Value.Exists():
			return wire.Errorf(wire.CodeHeaderMismatch, "header_mismatch", "the header %s is missing", wire.Quote(m.Header))
		case len(values) > 1, len(values) == 1 && (!agrees(values[0], m.Value) || disguised(m, values[0])):
			return wire.Errorf(wire.CodeHeaderMismatch, "header_mismatch", "the header %s does not match the body", wire.Quote(m.Header))
		}
	}
	return nil
}

// disguised reports whether a method or a version is needlessly encoded. Gateways do not decode those.
func disguised(m Mirror, text string) bool {
	return (m.Header == "Mcp-Method" || m.Header == Version) && text != m.Value.Text() && printable(m.Value.Text())
}

func agrees(text string, value wire.Raw) bool {
	if !printable(text) {
		return false
	}
	if inner, ok := encoded(text); ok {
		decoded, err := base64.StdEncoding.DecodeString(inner)
		if err != nil {
			return false
		}
		text = string(decoded)
	}
	switch {
	case value.IsString():
		return text == value.Text()
	case value.IsNumber() && text != string(value):
		a, errA := strconv.ParseFloat(text, 64)
		b, errB := strconv.ParseFloat(string(value), 64)
		// ParseFloat also takes Go's own forms, and from 2^53 on it gives one value for several integers.
		return errA == nil && errB == nil && a == b && json.Valid([]byte(text)) && math.Abs(a) < 1<<53
	}
	return value.Exists() && text == string(value)
}
