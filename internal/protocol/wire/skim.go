package wire

import "unicode/utf8"

// BadFrame is a frame that cannot be relayed, with what could be learnt about whom to tell.
// The connection that it came on is still good.
type BadFrame struct {
	Cause    *Error
	ID       Raw  // nil if none was found
	Request  bool // it looks like a JSON-RPC request or notification
	Response bool // it looks like a JSON-RPC response
}

func (b *BadFrame) Error() string { return b.Cause.Error() }

// Unwrap returns the cause.
func (b *BadFrame) Unwrap() error { return b.Cause }

// Lost is the error for the call that the frame, sent by peer, was meant to answer.
func (b *BadFrame) Lost(peer string) *Error {
	return Lostf(b.Cause.Reason, "%s answered, but %v", peer, b.Cause)
}

// Skimmer finds the id of a message that is too large to keep or too broken to parse, so that
// only its own call fails. Write the message to it in any pieces; it uses constant memory.
type Skimmer struct {
	depth             int
	inString, escaped bool
	token             []byte // the top-level key or value being read, cut after MaxIDBytes
	key               string

	id                      Raw
	marked, method, outcome bool
}

// Write never fails.
func (k *Skimmer) Write(p []byte) (int, error) {
	for i := 0; i < len(p); i++ {
		if k.inString && !k.escaped && k.depth > 1 {
			i += plainPrefix(p[i:])
			if i == len(p) {
				break
			}
		}
		k.step(p[i])
	}
	return len(p), nil
}

// Within reports whether what has been written ends inside an object, a list or a string.
func (k *Skimmer) Within() bool { return k.depth > 0 || k.inString }

func (k *Skimmer) step(c byte) {
	switch {
	case k.escaped:
		k.escaped = false
	case k.inString:
		k.escaped, k.inString = c == '\\', c != '"'
	case c == '"':
		k.inString = true
	case c == '{' || c == '[':
		k.depth++
		return
	case k.depth == 1 && c == ':':
		k.key = k.take().Text()
		k.marked = k.marked || k.key == "jsonrpc"
		k.method = k.method || k.key == "method"
		k.outcome = k.outcome || k.key == "result" || k.key == "error"
		return
	case c == ',' || c == '}' || c == ']':
		if k.depth == 1 {
			if value := k.take(); k.key == "id" && (value.IsString() || value.IsNumber()) {
				k.id = value.Clone()
			}
			k.key = ""
		}
		if c != ',' {
			k.depth--
		}
		return
	}
	if k.depth == 1 && len(k.token) <= MaxIDBytes {
		k.token = append(k.token, c)
	}
}

// take returns the token if it is one valid value, and starts the next.
func (k *Skimmer) take() Raw {
	s := scanner{data: k.token}
	k.token = k.token[:0]
	value, err := s.raw()
	if err != nil || s.end() != nil || len(s.data) > MaxIDBytes || !utf8.Valid(value) {
		return nil
	}
	return value
}

// BadFrame describes what was written.
func (k *Skimmer) BadFrame(cause *Error) *BadFrame {
	return &BadFrame{Cause: cause, ID: k.id, Request: k.marked && k.method, Response: k.marked && k.outcome && !k.method}
}
