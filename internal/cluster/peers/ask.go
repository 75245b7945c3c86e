package peers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Encode returns a value as JSON, and leaves the text of raw values as it is. Nil becomes no bytes.
func Encode(value any) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return encoded.Bytes(), err
}

// Failure carries an error to another node. One of its fields is set: an error of the bridge's own, a
// peer's JSON-RPC error, or plain text.
type Failure struct {
	Own  *wire.Error `json:",omitempty"`
	Peer wire.Raw    `json:",omitempty"`
	Text string      `json:",omitempty"`
}

// Fail converts an error for sending. It returns nil for nil.
func Fail(err error) *Failure {
	if err == nil {
		return nil
	}
	if peer, ok := errors.AsType[wire.PeerError](err); ok {
		return &Failure{Peer: wire.Raw(peer)}
	} else if own, ok := errors.AsType[*wire.Error](err); ok {
		own = new(*own)
		own.Message = err.Error() // This keeps the text that it was wrapped in.
		return &Failure{Own: own}
	}
	return &Failure{Text: err.Error()}
}

// Err undoes [Fail].
func (f *Failure) Err() error {
	switch {
	case f == nil:
		return nil
	case f.Own != nil:
		return f.Own
	case f.Peer != nil:
		return wire.PeerError(f.Peer)
	}
	return errors.New(f.Text)
}

// Start opens a stream and sends its first message. The caller must close the stream.
func (m *Mesh) Start(ctx context.Context, node, service, tenant string, head any, body []byte) (*Stream, error) {
	s, err := m.Open(node, service, tenant)
	if err == nil {
		err = s.Send(ctx, head, body)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Ask sends one message, and receives one.
func (m *Mesh) Ask(ctx context.Context, node, service, tenant string, head any, body []byte, answer any) ([]byte, error) {
	s, err := m.Start(ctx, node, service, tenant, head, body)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Receive(ctx, answer)
}
