package peers

import (
	"encoding/binary"
	"errors"
)

// Kinds of frame. A node ignores one that it does not know.
const (
	kindBeat   = iota + 1 // the first of a link opens it
	kindReset             // the link is broken
	kindData              // a piece of a message
	kindCredit            // the payload is how much of a stream's messages has been taken
	kindAbort             // the stream is over; the payload says why
)

// Flags of a data frame.
const (
	flagOpen  = 1 << iota // the stream's first: the payload begins with its service and its tenant
	flagMore              // the message goes on
	flagFinal             // the stream is over after this
)

const headerSize = 2 + IDLength + 4*8

// frame is one message on the bus.
type frame struct {
	kind, flags byte
	from        string
	link        uint64
	number      uint64 // counts the frames of a link, in one direction
	received    uint64 // how many bytes of data the sender has had on the link
	stream      uint64
	payload     []byte
}

func (f *frame) append(out []byte) []byte {
	out = append(append(out, f.kind, f.flags), f.from...)
	for _, n := range [...]uint64{f.link, f.number, f.received, f.stream} {
		out = binary.BigEndian.AppendUint64(out, n)
	}
	return append(out, f.payload...)
}

var errShort = errors.New("a message from another node is cut short")

func parseFrame(data []byte) (frame, error) {
	if len(data) < headerSize {
		return frame{}, errShort
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(data[2+IDLength+8*i:]) }
	return frame{data[0], data[1], string(data[2 : 2+IDLength]), number(0), number(1), number(2), number(3), data[headerSize:]}, nil
}

// appendPart and cutPart put a length before some bytes, so that others can follow.
func appendPart[T string | []byte](out []byte, part T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(part))), part...)
}

func cutPart(data []byte) (part, rest []byte, err error) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) { //nolint:gosec // n is within data
		return nil, nil, errShort
	}
	return data[n:][:length], data[n:][length:], nil
}
