package peers

import (
	"bytes"
	"log/slog"
	"testing"
)

type deafBus struct{}

func (deafBus) Listen(string, func([]byte), func([]byte)) error { return nil }
func (deafBus) Publish(string, []byte) error                    { return nil }
func (deafBus) MaxMessage() int                                 { return 1 << 20 }
func (deafBus) Close()                                          {}

// FuzzFrames opens a link, and sends it anything as its next frame.
func FuzzFrames(f *testing.F) {
	const from = "0123456789"
	opening := appendPart(appendPart(nil, "s"), "tenant")
	for _, seed := range []frame{
		{kind: kindData, flags: flagOpen | flagFinal, payload: appendPart(opening, `"head"`)},
		{kind: kindData, flags: flagOpen | flagFinal, payload: append(opening, 0xff, 0xff)},
		{kind: kindData, flags: flagOpen, payload: []byte{9}},
		{kind: kindBeat, received: 1}, // more than was sent
		{kind: kindCredit, payload: []byte{1}},
		{kind: 200},
	} {
		seed.from, seed.link, seed.number = from, 1, 1
		f.Add(seed.append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if parsed, err := parseFrame(data); err == nil && !bytes.Equal(parsed.append(nil), data) {
			t.Fatal("the frame does not encode to what it was")
		}
		m := New("9876543210", deafBus{}, slog.New(slog.DiscardHandler))
		defer m.Close()
		m.Handle("s", func(s *Stream) { _, _ = s.Receive(Now, new(string)) })
		m.receive((&frame{kind: kindBeat, from: from, link: 1}).append(nil))
		m.receive(data)
		m.announced(data)
	})
}
