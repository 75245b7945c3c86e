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
	head := forwarded{Method: r.Method, Header: http.Header{}, View: view.Portable(), Length: -1, hop: hop{hopOf(r).Hops + 1, direct}}
	s, err := e.mesh.Open(node, ForwardService, e.relay.Config().Tenant)
	if err != nil {
		return false
	}
	defer s.Close()
	for key, values := range r.Header {
		if strings.HasPrefix(key, "Mcp-") || slices.Contains([]string{"Accept", "Content-Type", "Last-Event-Id", "Traceparent", "Tracestate"}, key) {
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
	var passed progress
	sent := upload(r.Context(), s, head, io.TeeReader(io.LimitReader(body, 4*int64(e.limit)), &passed.asked))
	_ = control.SetReadDeadline(time.Time{})
	passed.endItem()
	err = e.download(w, r, s, &passed)
	ended, _ := errors.AsType[*wire.Error](context.Cause(r.Context())) // by the bridge, with the agent still there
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
	errForwardLost  = wire.Lostf("connection_lost", "the connection to the node that has this request ended before it answered")
	errNotForwarded = wire.Errorf(wire.CodeBridge, "unavailable", "the node that has this request's session cannot be reached just now")
)

// upload reads a request to its end, and reports whether all of it may have arrived.
func upload(ctx context.Context, s *peers.Stream, head forwarded, body io.Reader) bool {
	size := int64(forwardPiece)
	if head.Length >= 0 {
		size = min(size-1, head.Length) + 1
	}
	part := make([]byte, size)
	for h := any(&head); !head.Last; h = &head.piece {
		n, err := io.ReadFull(body, part)
		head.Last = err != nil // one that is cut short will not parse
		if err := s.Send(ctx, h, part[:n]); err != nil {
			_, _ = io.Copy(io.Discard, body) // for its id
			return head.Last && errors.Is(err, peers.ErrBroken)
		}
	}
	return true
}

// download passes a response on, unless the other node fails it.
func (e *Endpoint) download(w http.ResponseWriter, r *http.Request, s *peers.Stream, passed *progress) error {
	defer context.AfterFunc(e.relay.Context(), func() {
		if r.Method == http.MethodGet {
			s.Close()
		}
	})()
	for out := (output{w: w}); ; {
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
		if out.write(part); p.Last || !out.flush() {
			return nil
		} else if passed.events {
			passed.note(part)
		}
	}
}

// tellFormer repeats a request to the node that a session was taken over from, if that is still there.
// Its answer is not the agent's, since the session goes on without it.
func (e *Endpoint) tellFormer(r *http.Request, s *session, body io.Reader) {
	e.forward(unheard{}, r, s.view, s.former, true, body)
}

// unheard is a response that goes nowhere.
type unheard struct{}

func (unheard) Header() http.Header         { return http.Header{} }
func (unheard) WriteHeader(int)             {}
func (unheard) Write(p []byte) (int, error) { return len(p), nil }

// receive takes a notification or a response. It may belong to the session's former node instead.
func (c *call) receive(m *wire.Message) {
	c.relay.Receive(c.view, c.agent(), m)
	if s := c.session; s != nil && s.former != "" && (m.IsResponse() || m.Method == wire.MethodCancelled || m.Method == wire.MethodProgress) {
		c.tellFormer(c.r, s, bytes.NewReader(m.Encode()))
	}
}

// elsewhere forwards a request that has been read, if its call waits on another node.
func (c *call) elsewhere() bool {
	if c.mesh == nil {
		return false
	}
	node := c.relay.ParkedAt(c.m)
	return node != "" && c.forward(c.w, c.r, c.view, node, true, bytes.NewReader(c.m.Encode()))
}

// openElsewhere forwards initialize if the sessions have been handed over. Else done must be called
// once the session is open, and until then they are not.
func (c *call) openElsewhere() (done func()) {
	if c.opening.Acquire(c.r.Context(), 1) != nil {
		return nil
	}
	done = func() { c.opening.Release(1) }
	c.mu.Lock()
	heir := c.heir
	c.mu.Unlock()
	if heir == "" {
		return done
	}
	done()
	c.r.Header.Del(mcphttp.SessionID)
	if c.forward(c.w, c.r, c.view, heir, false, bytes.NewReader(c.m.Encode())) {
		return nil
	}
	return func() {}
}
