package streamable

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/mesh"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

const (
	// ForwardService is that of the mesh which [Endpoint.ServeForwarded] serves.
	ForwardService = "http"
	// maxHops covers a session that moves twice while a request is on its way to it.
	maxHops      = 4
	forwardPiece = 64 << 10
)

// forwarded heads a request that another node has authenticated. It has no credential.
type forwarded struct {
	Method string
	Header http.Header
	View   *relay.View
	Length int64
	hop
	piece
}

// hop says how a request has come here.
type hop struct {
	Hops   int  `json:",omitempty"`
	Direct bool `json:",omitempty"` // it is for what this node still has in flight, wherever its session has gone
}

type hopKey struct{}

func hopOf(r *http.Request) hop {
	h, _ := r.Context().Value(hopKey{}).(hop)
	return h
}

// piece heads a part of either body. The first of a response has its status.
type piece struct {
	Last   bool        `json:",omitempty"`
	Status int         `json:",omitempty"`
	Fields http.Header `json:",omitempty"`
}

// forward has another node answer a request. It reports false, and has done nothing, if that cannot be reached.
func (e *Endpoint) forward(w http.ResponseWriter, r *http.Request, view *relay.View, node string, direct bool, body io.Reader) bool {
	if node == "" || e.mesh == nil || node == e.mesh.ID || hopOf(r).Hops >= maxHops {
		return false
	}
	head := forwarded{Method: r.Method, Header: http.Header{}, View: view, Length: -1, hop: hop{hopOf(r).Hops + 1, direct}}
	s, err := e.mesh.Open(node, ForwardService, e.relay.Config().Tenant)
	if err != nil {
		return false
	}
	defer s.Close()
	for key, values := range r.Header {
		if strings.HasPrefix(key, "Mcp-") || strings.Contains(" Accept Content-Type Last-Event-Id Traceparent Tracestate ", " "+key+" ") {
			head.Header[key] = values
		}
	}
	if body == nil {
		body, head.Length = r.Body, r.ContentLength
	}
	if r.Method == http.MethodPost {
		defer e.relay.Hold()()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(ReadTimeout)) // best effort, as for writing
	start := upload(r.Context(), s, head, body)
	_ = control.SetReadDeadline(time.Time{})
	began, last, err := e.download(w, r, s)
	ended, _ := errors.AsType[*wire.Error](context.Cause(r.Context())) // by the bridge, with the agent still there
	if err == nil || r.Context().Err() != nil && ended == nil {
		return true
	}
	failure, status := wire.Failure(cmp.Or(ended, wire.Lostf("connection_lost", "the connection to the node that has this request ended before it answered"))), http.StatusBadGateway
	if m, err := wire.Parse(start); err == nil && m.IsRequest() {
		failure.ID, status = m.ID, http.StatusOK
	}
	if !began {
		writeJSON(w, status, failure.Encode())
	} else if failure.ID != nil && unanswered(last) {
		(&output{w: w}).event("", failure.Encode())
	}
	return true
}

// unanswered reports whether the last piece of a response is of whole events, none of them the answer.
func unanswered(last []byte) bool {
	for line := range bytes.Lines(last) {
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if m, err := wire.Parse(data); isData && err == nil && m.IsResponse() {
			return false
		}
	}
	return bytes.HasSuffix(last, []byte("\n\n")) && slices.ContainsFunc([]string{": ", "id: ", "event: "}, func(start string) bool {
		return bytes.HasPrefix(last, []byte(start))
	})
}

// upload sends a request, and returns the first piece of its body. A failure shows when the response is read.
func upload(ctx context.Context, s *mesh.Stream, head forwarded, body io.Reader) (start []byte) {
	size := int64(forwardPiece)
	if head.Length >= 0 {
		size = min(size, head.Length+1)
	}
	for first := true; !head.Last; first = false {
		part := make([]byte, size)
		n, err := io.ReadFull(body, part)
		var h any = &head.piece
		if head.Last = err != nil; first { // one that is cut short will not parse
			start, h = part[:n], head
		}
		if s.Send(ctx, h, part[:n]) != nil {
			break
		}
	}
	return start
}

// download passes a response on. If the other node fails it, it returns whether it began, and its last piece.
func (e *Endpoint) download(w http.ResponseWriter, r *http.Request, s *mesh.Stream) (began bool, last []byte, err error) {
	defer context.AfterFunc(e.relay.Context(), func() {
		if r.Method == http.MethodGet {
			s.Close()
		}
	})()
	for out := (output{w: w}); ; began = true {
		var p piece
		part, err := s.Receive(r.Context(), &p)
		if err != nil {
			return began, last, err
		}
		if !began {
			maps.Copy(w.Header(), p.Fields)
			w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
		}
		if out.write(part); p.Last || !out.flush() {
			return true, nil, nil
		}
		last = part
	}
}

// ServeForwarded answers a request that has come to another node.
func (e *Endpoint) ServeForwarded(s *mesh.Stream) {
	var head forwarded
	start, err := s.Receive(s.Context(), &head)
	if err != nil || head.View == nil {
		return
	}
	r, err := http.NewRequestWithContext(context.WithValue(s.Context(), hopKey{}, head.hop), head.Method, "/", &farBody{s, start, head.Last})
	if err != nil {
		return
	}
	r.Header, r.ContentLength = head.Header, head.Length
	w := &farResponse{stream: s, next: piece{Fields: http.Header{}}}
	e.Serve(w, r, head.View)
	w.next.Last = true
	_ = s.Finish(s.Context(), w.next, w.buffer) // else nobody waits for it
}

type farBody struct {
	stream *mesh.Stream
	rest   []byte
	last   bool
}

func (b *farBody) Read(p []byte) (n int, err error) {
	for len(b.rest) == 0 && !b.last {
		var head piece
		if b.rest, err = b.stream.Receive(b.stream.Context(), &head); err != nil {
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

// farResponse needs no deadlines: the node of the agent's connection has them.
type farResponse struct {
	stream *mesh.Stream
	next   piece
	buffer []byte
}

func (w *farResponse) Header() http.Header { return w.next.Fields }

func (w *farResponse) WriteHeader(status int) { w.next.Status = status }

func (w *farResponse) Write(p []byte) (int, error) {
	if w.buffer = append(w.buffer, p...); len(w.buffer) < forwardPiece {
		return len(p), nil
	}
	return len(p), w.FlushError()
}

// SetWriteDeadline heeds only one that has passed, as when a large response has lost its room.
func (w *farResponse) SetWriteDeadline(t time.Time) error {
	if !t.IsZero() && t.Before(time.Now()) {
		w.stream.Close()
	}
	return nil
}

// FlushError is what [http.ResponseController] calls.
func (w *farResponse) FlushError() error {
	err := w.stream.Send(w.stream.Context(), w.next, w.buffer)
	w.next, w.buffer = piece{}, w.buffer[:0]
	return err
}

// elsewhere forwards a message that has been read, if another node has what it belongs to.
func (c *call) elsewhere() bool {
	if c.mesh == nil {
		return false
	}
	node := c.relay.ParkedAt(c.m)
	if s := c.session; s != nil && s.former != "" && (c.m.IsResponse() || c.m.Method == wire.MethodCancelled || c.m.Method == wire.MethodProgress) {
		c.relay.Receive(c.view, s.Session, c.m) // it belongs to only one of the two
		node = s.former
	}
	return node != "" && c.forward(c.w, c.r, c.view, node, true, bytes.NewReader(c.m.Encode()))
}

// openElsewhere forwards initialize if the sessions have been handed over. Else done must be called
// once the session is open, and until then they are not.
func (c *call) openElsewhere() (done func()) {
	c.moving.RLock()
	c.mu.Lock()
	heir := c.heir
	c.mu.Unlock()
	if heir == "" {
		return c.moving.RUnlock
	}
	c.moving.RUnlock()
	c.r.Header.Del(mcphttp.SessionID)
	if c.forward(c.w, c.r, c.view, heir, false, bytes.NewReader(c.m.Encode())) {
		return nil
	}
	return func() {}
}
