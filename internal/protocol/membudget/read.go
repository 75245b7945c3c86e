package membudget

import (
	"context"
	"io"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Read is [wire.ReadFrame] within the budget. A large message comes with its hold. One that gets no
// room, or is dropped on its way, is read to its end all the same and reported as a [*wire.BadFrame].
//
// If the size is known, all the room is taken at once; if it is negative, as the message arrives.
// The context bounds only the wait for room.
func (b *Budget) Read(ctx context.Context, r io.Reader, size int64, limit int) ([]byte, *Hold, error) {
	var hold *Hold
	frame, held := &wire.Gatherer{}, 0
	if size > int64(limit) {
		frame.Abandon(wire.TooLarge(limit))
	}
	data, err := frame.Read(r, limit, func(read int) {
		if b == nil || read <= max(Small, held) {
			return
		}
		if hold == nil {
			hold = b.Hold(0, func() { frame.Abandon(b.full) })
		}
		more := max(read, int(size)) - held
		if held += more; !hold.Grow(ctx, more) {
			frame.Abandon(b.full)
		}
	})
	if err != nil {
		hold.Release()
		return nil, nil, err
	}
	return data, hold, nil
}
