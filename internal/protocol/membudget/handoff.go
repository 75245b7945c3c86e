package membudget

import (
	"context"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// A large result is read by a host's socket and written by an agent's stream. The socket hands its
// room to the stream, so that the result is counted once and without a break.

// Socket is a [wire.Socket] that reads within a [Budget].
type Socket interface {
	// TakeHold returns the room of the frame that was read last, if that was large. The caller must
	// release it; otherwise the next Read does.
	TakeHold() *Hold
}

// TakeHold asks a socket that is a [Socket], and returns nil for any other.
func TakeHold(socket wire.Socket) *Hold {
	if s, ok := wire.As[Socket](socket); ok {
		return s.TakeHold()
	}
	return nil
}

type recipientKey struct{}

// WithRecipient returns a context for a call, whose large result's room is to be given to receive.
// That must release the room in time, and must not block.
func WithRecipient(ctx context.Context, receive func(*Hold)) context.Context {
	return context.WithValue(ctx, recipientKey{}, receive)
}

// Recipient returns the function that was given to [WithRecipient], or nil.
func Recipient(ctx context.Context) func(*Hold) {
	receive, _ := ctx.Value(recipientKey{}).(func(*Hold))
	return receive
}
