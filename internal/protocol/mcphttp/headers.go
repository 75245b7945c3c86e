// Package mcphttp holds what both ends of Streamable HTTP must agree on: the headers, and how
// they repeat parts of a message. [Standard] and [Params] say which headers a message needs; a client
// writes them with [Set], and a server verifies them with [Check].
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
	// AgentConversation is our own too. It offers a session for the requests that name none, and is never refused for its scope.
	AgentConversation = "Mcpbridge-Conversation"

	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// Mirror is a header of a stateless request, and the value in the body that it repeats.
type Mirror struct {
	Header string
	Value  wire.Raw // If the body has no such value, the header must be absent too.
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

// A value that a header cannot carry as it is goes in Base64, between these two marks.
const prefix, suffix = "=?base64?", "?="

// cutMarks returns what is between the marks of an encoded value, and whether text is one.
func cutMarks(text string) (string, bool) {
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
		if !m.Value.Exists() {
			continue
		}
		text := string(m.Value)
		if m.Value.IsString() {
			text = m.Value.Text()
		}
		_, looksEncoded := cutMarks(text)
		if looksEncoded || !printable(text) || text == "" || strings.TrimSpace(text) != text {
			text = prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
		}
		header.Set(m.Header, text)
	}
}

// Check returns the error for the first header that disagrees with the body.
func Check(header http.Header, mirrors []Mirror) error {
	for _, m := range mirrors {
		switch values := header.Values(m.Header); {
		case len(values) == 0 && m.Value.Exists():
			return wire.Errorf(wire.CodeHeaderMismatch, wire.ReasonHeaderMismatch, "the header %s is missing", wire.Quote(m.Header))
		case len(values) > 1, len(values) == 1 && (!agrees(values[0], m.Value) || needlesslyEncoded(m, values[0])):
			return wire.Errorf(wire.CodeHeaderMismatch, wire.ReasonHeaderMismatch, "the header %s does not match the body", wire.Quote(m.Header))
		}
	}
	return nil
}

// needlesslyEncoded reports whether a method or a version is encoded though it is printable. Gateways
// route on those two headers and do not decode them.
func needlesslyEncoded(m Mirror, text string) bool {
	return (m.Header == "Mcp-Method" || m.Header == Version) && text != m.Value.Text() && printable(m.Value.Text())
}

// agrees reports whether the text of a header stands for this value.
func agrees(text string, value wire.Raw) bool {
	if !printable(text) {
		return false
	}
	if inner, ok := cutMarks(text); ok {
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
