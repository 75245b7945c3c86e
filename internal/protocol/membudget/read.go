package membudget

import (
	"context"
	"io"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// tiny is the size below which a message is read in one piece, so that there is nothing to count meanwhile.
const tiny = 64 << 10

// Read is [wire.ReadFrame] within the budget. A large message comes with its hold. One that gets no
// room, or is dropped on its way, is read to its end all the same and reported as a [*wire.BadFrame].
//
// If the size is known, all the room is taken at once; if it is negative, as the message arrives.
// The context bounds only the wait for room.
func (b *Budget) Read(ctx context.Context, r io.Reader, size int64, limit int) ([]byte, *Hold, error) {
	frame := &wire.Gatherer{}
	if size > int64(limit) {
		frame.Abandon(wire.TooLarge(limit))
	}
	if b == nil {
		data, err := frame.Read(r, limit, func(int) {})
		return data, nil, err
	}
	var (
		small *Charge // counts the message until it turns out to be large
		hold  *Hold
		held  int
	)
	data, err := frame.Read(r, limit, func(read int) {
		if read < tiny || read <= held {
			return
		}
		if read <= Small {
			if small == nil {
				small = b.arriving.Charge(func() { frame.Abandon(b.arriving.Dropped("this message")) })
			}
			small.Set(read)
			return
		}
		if hold == nil {
			hold = b.Hold(0, func() { frame.Abandon(hold.Cause()) })
		}
		more := max(read, int(size)) - held
		held += more
		if !hold.Grow(ctx, more) {
			frame.Abandon(hold.Cause())
		}
		small.Release()
	})
	small.Release()
	if err != nil {
		hold.Release()
		return nil, nil, err
	}
	return data, hold, nil
}
