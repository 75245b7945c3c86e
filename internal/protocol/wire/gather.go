package wire

import (
	"bytes"
	"io"
	"sync"
)

const chunkSize = 64 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// ReadFrame reads r to its end. Past limit bytes it keeps nothing, and returns a [*BadFrame]
// once the end is reached.
func ReadFrame(r io.Reader, limit int) ([]byte, error) {
	return new(Gatherer).Read(r, limit, func(int) {})
}

// Gatherer reads one frame. Another goroutine can make it drop what it has read so far.
type Gatherer struct {
	mu    sync.Mutex
	parts [][]byte // each a whole chunk
	cause *Error   // once it is abandoned
	skim  *Skimmer
}

// Read is [ReadFrame]. While it keeps the frame, it calls grown with the size after each part.
func (g *Gatherer) Read(r io.Reader, limit int, grown func(size int)) ([]byte, error) {
	for size := 0; ; {
		chunk := chunks.Get().(*[chunkSize]byte)
		n, err := fill(r, chunk[:])
		size += n
		if size > limit && size-n <= limit {
			g.Abandon(TooLarge(limit))
		}
		ended := err == io.EOF //nolint:errorlint // an error that wraps it is a cut
		if err != nil && !ended {
			return nil, err
		}
		if g.add(chunk[:n]) {
			grown(size)
		}
		if ended {
			return g.finish()
		}
	}
}

// fill is like io.ReadFull, but tells a short frame from a broken connection.
func fill(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	return n, err
}

// add reports whether the part is kept.
func (g *Gatherer) add(part []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.parts = append(g.parts, part)
	if g.cause != nil {
		g.free()
	}
	return g.cause == nil
}

func (g *Gatherer) finish() ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cause != nil {
		return nil, g.skim.BadFrame(g.cause)
	}
	defer g.free()
	return bytes.Join(g.parts, nil), nil
}

// Abandon frees what was read, and has Read skip the rest and fail with cause. It may be called at
// any time. Only the first call counts.
func (g *Gatherer) Abandon(cause *Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cause == nil {
		g.cause, g.skim = cause, &Skimmer{}
		g.free()
	}
}

func (g *Gatherer) free() {
	for _, part := range g.parts {
		if g.skim != nil {
			_, _ = g.skim.Write(part)
		}
		chunks.Put((*[chunkSize]byte)(part[:chunkSize]))
	}
	g.parts = nil
}
