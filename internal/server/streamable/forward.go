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

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

const (
	// ForwardService names the service between nodes that [Endpoint.ServeForwarded] serves.
	ForwardService = "http"
	// maxHops covers a session that moves twice while a request is on its way to it.
	maxHops      = 4
	forwardPiece = 64 << 10
)

// forwardedHeaders go to the other node, with all that begin with "Mcp-".
var forwardedHeaders = []string{"Accept", "Content-Type", "Last-Event-Id", "Traceparent", "Tracestate"}

// forwarded is the head of a request that another node has authenticated. It carries no credential.
// It crosses between nodes as JSON, so the names of its fields must stay, as must those of hop and piece.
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
	Direct bool `json:",omitempty"` // the request is for a call in flight on this node, even if its session has moved
}

type hopKey struct{}

func hopOf(r *http.Request) hop {
	h, _ := r.Context().Value(hopKey{}).(hop)
	return h
}

// piece is the head of a part of a request's or a response's body. A response's first piece has its status and headers.
type piece struct {
	Last   bool        `json:",omitempty"`
	Status int         `json:",omitempty"`
	Fields http.Header `json:",omitempty"`
}

// forward has another node answer a request. If that node cannot be reached, it does nothing and reports false.
// A nil body stands for the request's own.
func (e *Endpoint) forward(w http.ResponseWriter, r *http.Request, view *relay.View, node string, direct bool, body io.Reader) bool {
	if node == "" || e.mesh == nil || node == e.mesh.ID || hopOf(r).Hops >= maxHops {
		return false
	}
	head := forwarded{Method: r.Method, Header: http.Header{}, View: view.Portable(), Length: -1, hop: hop{hopOf(r).Hops + 1, direct}}
	s, err := e.mesh.Open(node, ForwardService, e.relay.Config().Tenant)
	if err != nil {
		return false
	}
	defer s.Close()
	for key, values := range r.Header {
		if strings.HasPrefix(key, "Mcp-") || slices.Contains(forwardedHeaders, key) {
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
	var passed forwardProgress
	sent := upload(r.Context(), s, head, io.TeeReader(io.LimitReader(body, e.readLimit()), &passed.requestIDs))
	_ = control.SetReadDeadline(time.Time{})
	passed.endItem()
	err = e.download(w, r, s, &passed)
	ended, _ := errors.AsType[*wire.Error](context.Cause(r.Context())) // set if the bridge ended it, and the agent still listens
	if err == nil || r.Context().Err() != nil && ended == nil {
		return true
	}
	cause := cmp.Or(ended, errForwardLost)
	if ended == nil && !passed.began && (!sent || errors.Is(err, peers.ErrUnreachable)) {
		cause = errNotForwarded
	}
	passed.fail(w, cause)
	return true
}

var (
	errForwardLost  = wire.Lostf(wire.ReasonConnectionLost, "the connection to the node that has this request ended before it answered")
	errNotForwarded = wire.Errorf(wire.CodeBridge, wire.ReasonUnavailable,
		"the node that has this request's session cannot be reached just now")
)

// upload reads a request to its end, and reports whether all of it may have arrived.
func upload(ctx context.Context, s *peers.Stream, head forwarded, body io.Reader) bool {
	size := int64(forwardPiece)
	if head.Length >= 0 {
		size = min(size-1, head.Length) + 1
	}
	part := make([]byte, size)
	var h any = &head // the first piece carries the whole head
	for !head.Last {
		n, err := io.ReadFull(body, part)
		head.Last = err != nil // a body that is cut short will not parse
		if err := s.Send(ctx, h, part[:n]); err != nil {
			_, _ = io.Copy(io.Discard, body) // the rest may have the ID of the call that must fail
			return head.Last && errors.Is(err, peers.ErrBroken)
		}
		h = &head.piece
	}
	return true
}

// download passes a response on, unless the other node fails it.
func (e *Endpoint) download(w http.ResponseWriter, r *http.Request, s *peers.Stream, passed *forwardProgress) error {
	defer context.AfterFunc(e.relay.Context(), func() {
		if r.Method == http.MethodGet {
			s.Close()
		}
	})()
	out := output{w: w}
	for {
		var p piece
		part, err := s.Receive(r.Context(), &p)
		if err != nil {
			return err
		}
		if !passed.began {
			passed.began, passed.events = true, p.Fields.Get("Content-Type") == mcphttp.EventStream
			maps.Copy(w.Header(), p.Fields)
			w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
		}
		out.write(part)
		if p.Last || !out.flush() {
			return nil
		}
		if passed.events {
			passed.note(part)
		}
	}
}

// copyToFormerNode repeats a request to the node that a session was taken over from, if that is still there.
// That node's answer is discarded, since the session goes on without it.
func (e *Endpoint) copyToFormerNode(r *http.Request, s *session, body io.Reader) {
	e.forward(discardedResponse{}, r, s.view, s.formerNode, true, body)
}

// discardedResponse is a response that goes nowhere.
type discardedResponse struct{}

func (discardedResponse) Header() http.Header         { return http.Header{} }
func (discardedResponse) WriteHeader(int)             {}
func (discardedResponse) Write(p []byte) (int, error) { return len(p), nil }

// receive takes a notification or a response. It may belong to the session's former node instead.
func (c *post) receive(m *wire.Message) {
	c.relay.Receive(c.view, c.agent(), m)
	concernsCall := m.IsResponse() || m.Method == wire.MethodCancelled || m.Method == wire.MethodProgress
	if s := c.session; s != nil && s.formerNode != "" && concernsCall {
		c.copyToFormerNode(c.r, s, bytes.NewReader(m.Encode()))
	}
}

// forwardIfParked forwards a request that continues a call which waits on another node, and reports whether it did.
func (c *post) forwardIfParked() bool {
	if c.mesh == nil {
		return false
	}
	node := c.relay.ParkedAt(c.message)
	return node != "" && c.forward(c.w, c.r, c.view, node, true, bytes.NewReader(c.message.Encode()))
}

// beginInitialize holds off a handover until done is called, which the caller does once its session is open.
// If the sessions have been handed over already, it forwards the request to the successor and returns nil.
func (c *post) beginInitialize() (done func()) {
	if c.opening.Acquire(c.r.Context(), 1) != nil {
		return nil
	}
	done = func() { c.opening.Release(1) }
	c.mu.Lock()
	successor := c.successor
	c.mu.Unlock()
	if successor == "" {
		return done
	}
	done()
	c.r.Header.Del(mcphttp.SessionID)
	if c.forward(c.w, c.r, c.view, successor, false, bytes.NewReader(c.message.Encode())) {
		return nil
	}
	return func() {}
}
