package streamable

import (
	"context"
	"io"
	"net/http"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
)

// ServeForwarded answers a request that has come to another node.
func (e *Endpoint) ServeForwarded(s *peers.Stream) {
	var head forwarded
	start, err := s.Receive(s.Context(), &head)
	if err != nil || head.View == nil {
		return
	}
	ctx := context.WithValue(s.Context(), hopKey{}, head.hop)
	r, err := http.NewRequestWithContext(ctx, head.Method, "/", &forwardedBody{s, start, head.Last})
	if err != nil {
		return
	}
	r.Header, r.ContentLength = head.Header, head.Length
	w := &forwardedResponse{stream: s, next: piece{Fields: http.Header{}}}
	e.Serve(w, r, head.View)
	w.next.Last = true
	_ = s.Finish(s.Context(), w.next, w.buffer) // if this fails, nobody is waiting for the response
}

// forwardedBody reads a request's body from the node that forwards it.
type forwardedBody struct {
	stream *peers.Stream
	rest   []byte
	last   bool
}

func (b *forwardedBody) Read(p []byte) (n int, err error) {
	for len(b.rest) == 0 && !b.last {
		var head piece
		b.rest, err = b.stream.Receive(b.stream.Context(), &head)
		if err != nil {
			return 0, io.ErrUnexpectedEOF
		}
		b.last = head.Last
	}
	if len(b.rest) == 0 {
		return 0, io.EOF
	}
	n = copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// forwardedResponse writes a response to the node that forwarded the request.
type forwardedResponse struct {
	stream *peers.Stream
	next   piece
	buffer []byte
}

func (w *forwardedResponse) Header() http.Header { return w.next.Fields }

func (w *forwardedResponse) WriteHeader(status int) { w.next.Status = status }

func (w *forwardedResponse) Write(p []byte) (int, error) {
	w.buffer = append(w.buffer, p...)
	if len(w.buffer) < forwardPiece {
		return len(p), nil
	}
	return len(p), w.FlushError()
}

// FlushError is what [http.ResponseController] calls.
func (w *forwardedResponse) FlushError() error {
	err := w.stream.Send(w.stream.Context(), w.next, w.buffer)
	w.next, w.buffer = piece{}, w.buffer[:0]
	return err
}
