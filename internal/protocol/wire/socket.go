package wire

import (
	"bytes"
	"errors"
)

// DefaultMaxMessage is the largest message that is relayed unless a setting says otherwise.
const DefaultMaxMessage = 32 << 20

// Headroom is what a hop behind the bridge accepts beyond the limit, so that a message which was
// just within it still fits with the bridge's ids and _meta.
const Headroom = 64 << 10

// WebSocket close codes. A host must not redial after one from 4400 to 4499.
const (
	CloseNormal       = 1000
	CloseGoingAway    = 1001
	CloseOverflow     = 1008
	CloseTryLater     = 1013
	CloseUnauthorized = 4401
	CloseForbidden    = 4403
	CloseDenied       = 4406
	CloseExpired      = 4408
	CloseConflict     = 4409
	CloseTooMany      = 4429
)

// Socket carries frames: a WebSocket, a child's stdio, or an HTTP session. It has the contract of
// socketclient.Socket. In addition, a Read that fails with a [*BadFrame] leaves it open.
type Socket interface {
	Read() (frame []byte, binary bool, err error)
	Write(frame []byte) error
	Close(code int, reason string) error
}

// As returns a socket as the optional interface T. It looks through wrappers that have a method Unwrap, which
// one should have if it leaves reading and writing alone.
func As[T any](socket Socket) (T, bool) {
	found, ok := socket.(T)
	if wrapper, wraps := socket.(interface{ Unwrap() Socket }); wraps && !ok {
		return As[T](wrapper.Unwrap())
	}
	return found, ok
}

// TryWriter is a [Socket] that can take a frame without blocking.
type TryWriter interface {
	// TryWrite is Write, but reports false, with nothing sent, if that would have to wait or would fail. More says
	// that other frames are likely to follow at once, so that the socket may send them together.
	TryWrite(frame []byte, more bool) bool
}

// TryWrite asks a socket that is a [TryWriter], and is false for any other.
func TryWrite(socket Socket, frame []byte, more bool) bool {
	s, ok := As[TryWriter](socket)
	return ok && s.TryWrite(frame, more)
}

// Stirrer is a [Socket] that can tell when a large message is on its way.
type Stirrer interface {
	// Stirred reports whether a part of a message has been read or written since the last call.
	Stirred() bool
}

// Stirred asks a socket that is a [Stirrer], and is false for any other.
func Stirred(socket Socket) bool {
	s, ok := As[Stirrer](socket)
	return ok && s.Stirred()
}

// Receive reads the next message of at most limit bytes. After a bad frame the socket is still
// good; after an error it has ended.
func Receive(socket Socket, limit int) (*Message, *BadFrame, error) {
	var m *Message
	frame, binary, err := socket.Read()
	switch {
	case err != nil:
	case binary:
		err = &BadFrame{Cause: Errorf(CodeInvalidRequest, ReasonBinaryFrame, "a message must be a text frame, not a binary one")}
	case len(frame) > limit:
		_, err = ReadFrame(bytes.NewReader(frame), limit)
	default:
		m, err = Parse(frame)
	}
	if bad, ok := errors.AsType[*BadFrame](err); ok {
		return nil, bad, nil
	}
	return m, nil, err
}

// CheckLimit says why a size cannot be the limit of a message, if so.
func CheckLimit(limit int) error {
	if limit < 1<<10 || limit > 1<<30 {
		return errors.New("the limit of a message must be from 1 KiB to 1 GiB")
	}
	return nil
}
