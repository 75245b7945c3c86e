// Package wire reads and writes the JSON-RPC frames of MCP. Begin with [Parse], which makes a [Message], and
// with [Raw] and [Object], which hold its JSON. protocol.go names the methods and the keys of _meta.
//
// A message is split only as far as a relay needs: the envelope, the top level of the params or result,
// and _meta. Every value below stays raw, so unknown fields and large integers arrive unchanged.
package wire

import "bytes"

// Message is a request, a notification or a response.
type Message struct {
	ID     Raw    // nil in a notification
	Method string // empty in a response
	Body   Object // the params or the result, less _meta
	Meta   Object // their _meta
	Error  Raw    // the error object of a failed response

	scalar    Raw // a result that is not split
	frameSize int // of the frame that it was parsed from, which its values point into
}

// New returns a notification. Setting ID makes it a request.
func New(method string, params Object) *Message { return &Message{Method: method, Body: params} }

// Result returns a successful response that has no id yet.
func Result(body Object) *Message { return &Message{Body: body} }

// RawResult is Result for a value that is only to be encoded, so need not be split.
func RawResult(result Raw) *Message { return &Message{scalar: result} }

// IsRequest reports whether m expects an answer.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether m answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Copy returns a message whose fields can be set without changing m.
func (m *Message) Copy() *Message {
	c := *m
	return &c
}

// WithID returns m under another id.
func (m *Message) WithID(id Raw) *Message {
	c := m.Copy()
	c.ID = id
	return c
}

// Payload encodes the params or the result, with _meta. It is nil for absent params.
func (m *Message) Payload() Raw {
	if !m.hasPayload() {
		return nil
	}
	return m.appendPayload(make(Raw, 0, m.Size()))
}

func (m *Message) hasPayload() bool {
	return m.Error == nil && (m.IsResponse() || m.Body != nil || m.Meta != nil)
}

// Size is about the length of the encoded message.
func (m *Message) Size() int {
	return 64 + len(m.ID) + len(m.Method) + m.Body.size() + m.Meta.size() + len(m.Error) + len(m.scalar)
}

// Footprint is about how many bytes the message keeps alive. That is more than its size if its frame had padding.
func (m *Message) Footprint() int { return max(m.Size(), m.frameSize) }

// Encode returns the frame. It holds no line break, so it fits a stdio line and an SSE event.
func (m *Message) Encode() []byte {
	out := append(make([]byte, 0, m.Size()), `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		out = append(append(out, `,"id":`...), m.ID...)
	} else if m.IsResponse() {
		out = append(out, `,"id":null`...)
	}
	key := `,"result":`
	if !m.IsResponse() {
		out = appendString(append(out, `,"method":`...), m.Method)
		key = `,"params":`
	}
	if m.Error != nil {
		out = append(append(out, `,"error":`...), m.Error...)
	} else if m.hasPayload() {
		out = m.appendPayload(append(out, key...))
	}
	// In valid JSON a line break can only be white space.
	blank(out, '\n')
	blank(out, '\r')
	return append(out, '}')
}

func (m *Message) appendPayload(out []byte) []byte {
	if m.scalar != nil {
		return append(out, m.scalar...)
	}
	out = m.Body.appendMembers(append(out, '{'))
	if m.Meta != nil {
		if len(m.Body) > 0 {
			out = append(out, ',')
		}
		out = append(m.Meta.appendMembers(append(out, `"_meta":{`...)), '}')
	}
	return append(out, '}')
}

func blank(b []byte, c byte) {
	for i := bytes.IndexByte(b, c); i >= 0; i = bytes.IndexByte(b, c) {
		b[i], b = ' ', b[i+1:]
	}
}
