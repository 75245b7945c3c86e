package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// Limits on the parts of a message that are split or kept.
const (
	MaxKeys    = 1024 // of the envelope, the params or result, and _meta, each
	MaxIDBytes = 1024 // of an id or a method, as encoded
)

// Some decoders, Go's among them, match keys regardless of case. A frame in which such a decoder
// could find another value than we do, for a key that decides where a message goes, is refused.
var (
	envelopeKeys = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	metaKeys     = []string{
		MetaSession, MetaProgressToken, MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel,
		MetaSubscription, MetaTask,
	}
	routingKeys  = []string{"name", "uri", "ref", "taskId", "requestId", "requestState", "arguments"}
	routedGroups = []string{"tools", "prompts", "resources", "completion", "tasks", "events"}
)

// Parse reads one frame. The message points into frame, which must not change afterwards.
// The error is a [*BadFrame].
func Parse(frame []byte) (*Message, error) {
	m, err := parse(frame)
	if err == nil {
		return m, nil
	}
	cause, ok := errors.AsType[*Error](err)
	switch {
	case errors.Is(err, errTooDeep):
		cause = Errorf(CodeInvalidRequest, ReasonTooDeep, "the message is nested deeper than the limit of %d levels", MaxDepth)
	case !ok:
		cause = Errorf(CodeParse, ReasonInvalidJSON, "the message is not valid JSON: %v", err)
	}
	var skim Skimmer
	_, _ = skim.Write(frame)
	return nil, skim.BadFrame(cause)
}

func invalid(format string, args ...any) error {
	return Errorf(CodeInvalidRequest, ReasonInvalidMessage, format, args...)
}

func parse(frame []byte) (*Message, error) {
	if !utf8.Valid(frame) {
		return nil, errors.New("it is not UTF-8")
	}
	s, m := &scanner{data: frame}, &Message{frameSize: len(frame)}
	if s.peek() != '{' {
		if err := cmp.Or(s.skip(), s.end()); err != nil {
			return nil, err
		}
		return nil, invalid("a message must be one JSON object; batches are not supported")
	}
	envelope, err := s.split(func(key string) (err error) {
		if key != "params" && key != "result" || s.peek() != '{' {
			return s.skip()
		}
		m.Body, err = s.split(func(key string) (err error) {
			if key != "_meta" || s.peek() != '{' {
				return s.skip()
			}
			m.Meta, err = s.split(func(string) error { return s.skip() })
			return err
		})
		return err
	})
	if err == nil {
		err = s.end()
	}
	if err == nil {
		err = m.setEnvelope(envelope)
	}
	if err == nil {
		err = m.checkKeys(envelope)
	}
	return m, err
}

// split reads an object whose keys must be distinct; value must consume each key's value.
func (s *scanner) split(value func(key string) error) (Object, error) {
	o := make(Object, 0, 4)
	err := s.object(func(quoted Raw) error {
		key := keyText(quoted)
		if len(o) == MaxKeys {
			return invalid("an object of the message has more keys than the limit of %d", MaxKeys)
		}
		if o.Get(key) != nil {
			return invalid("the key %s stands twice in the message", Quote(key))
		}
		s.peek()
		start := s.pos
		err := value(key)
		o = append(o, Member{Key: key, Value: s.data[start:s.pos:s.pos], quoted: quoted})
		return err
	})
	return o, err
}

// usualKeys are in nearly every message, so their texts are not made anew each time.
var usualKeys = slices.Concat(envelopeKeys, []string{"name", "arguments", "content", "_meta"})

func keyText(quoted Raw) string {
	for _, key := range usualKeys {
		if key == string(quoted[1:len(quoted)-1]) {
			return key
		}
	}
	return quoted.Text()
}

func (m *Message) setEnvelope(envelope Object) error {
	id, method, params := envelope.Get("id"), envelope.Get("method"), envelope.Get("params")
	result, failure := envelope.Get("result"), envelope.Get("error")
	m.ID, m.Method = id, method.Text()
	switch {
	case envelope.Get("jsonrpc").Text() != "2.0":
		return invalid(`the message lacks "jsonrpc":"2.0"`)
	case len(id) > MaxIDBytes || len(method) > MaxIDBytes:
		return invalid("the id or method is longer than the limit of %d bytes", MaxIDBytes)
	case id.Exists() && !id.IsString() && !id.IsNumber(), method != nil && id != nil && !id.Exists():
		return invalid("an id must be a string or a number")
	case method != nil && (m.Method == "" || result != nil || failure != nil):
		return invalid("a request needs a method name, and no result or error")
	case method != nil && params.Exists() && !params.IsObject():
		return invalid("params must be an object")
	case method != nil:
	case params != nil:
		return invalid("the message has params but no method")
	case failure.Exists():
		if _, ok := failure.Get("code").Int(); !ok || !failure.Get("message").IsString() || result.Exists() {
			return invalid("an error needs an integer code and a message, and no result")
		}
		m.Error = failure
	case result == nil || !id.Exists():
		return invalid("the message has no method, and no id with a result or error")
	case !result.IsObject():
		m.scalar = result
	}
	if meta := m.Body.Get("_meta"); meta.Exists() && !meta.IsObject() {
		return invalid("_meta must be an object")
	}
	m.Body = m.Body.Without("_meta")
	return nil
}

func (m *Message) checkKeys(envelope Object) error {
	group, _, _ := strings.Cut(m.Method, "/")
	if slices.Contains(routedGroups, group) || m.Method == MethodCancelled {
		if err := checkCase(m.Body, routingKeys...); err != nil {
			return err
		}
	}
	return cmp.Or(checkCase(envelope, envelopeKeys...), checkCase(m.Body, "_meta"), checkCase(m.Meta, metaKeys...))
}

func checkCase(o Object, keys ...string) error {
	for _, member := range o {
		for _, key := range keys {
			if member.Key != key && strings.EqualFold(member.Key, key) {
				return invalid("the key %s must be spelled %q", Quote(member.Key), key)
			}
		}
	}
	return nil
}
