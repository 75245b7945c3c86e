// Package streamable serves agents over MCP's Streamable HTTP transport, in the stateful revisions
// and the stateless one. It deals with HTTP, sessions and event streams, and leaves what the messages
// mean to package relay.
//
// Begin at [Endpoint.Serve]. A POST is handled in post.go, or in batch.go if it has several messages.
// The answer is put on a stream (stream.go), which a reader copies to the HTTP response. In a cluster,
// forward.go sends a request to the node that has its session, and handover.go moves the sessions
// of a node that is shutting down. sse.go serves the older HTTP+SSE transport from the same parts.
// archive.go stores sessions, and revives them after a restart.
package streamable

import (
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Endpoint serves the agents of one tenant. It is safe for concurrent use. Its sessions end when the relay closes.
type Endpoint struct {
	relay       *relay.Relay
	maxMessage  int
	keepalive   time.Duration
	plainAnswer syncx.SharedTimer // measures plainAnswerWait

	mesh    *peers.Mesh // nil unless the node is in a cluster
	archive *Archive    // nil if sessions end with the process

	// A handover takes all of opening, to wait for the initialize requests, which each take one.
	opening *semaphore.Weighted
	moving  sync.RWMutex // held while the sessions are handed over

	mu        sync.Mutex
	sessions  map[string]*session
	successor string // the node that the sessions were handed to
}

// New returns an endpoint for r. The mesh and the archive may be nil.
func New(r *relay.Relay, m *peers.Mesh, archive *Archive) *Endpoint {
	if archive != nil {
		archive.trimming.Interval = time.Minute
	}
	return &Endpoint{
		relay:       r,
		maxMessage:  r.Config().MaxMessage,
		keepalive:   r.Config().Keepalive,
		plainAnswer: syncx.SharedTimer{Wait: plainAnswerWait},
		mesh:        m,
		archive:     archive,
		opening:     semaphore.NewWeighted(maxOpening),
		sessions:    map[string]*session{},
	}
}

// Serve answers a request. The caller has authenticated it, and view is what its sender may see.
func (e *Endpoint) Serve(w http.ResponseWriter, r *http.Request, view *relay.View) {
	if r.Method == http.MethodPost && e.isSSE(r) {
		e.serveSSEPost(w, r, view)
		return
	}
	if e.forward(w, r, view, e.nodeOf(r), false, nil) || e.revive(w, r, view) {
		return
	}
	if r.Method == http.MethodPost {
		e.servePost(w, r, view)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodDelete || r.Header.Get(mcphttp.SessionID) == "" {
		w.Header().Set("Allow", http.MethodPost)
		Refuse(w, http.StatusMethodNotAllowed, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadMethod,
			"this is an MCP endpoint (Streamable HTTP): POST a message; GET and DELETE need an %s", mcphttp.SessionID))
		return
	}
	if version := r.Header.Get(mcphttp.Version); version != "" && !slices.Contains(wire.Revisions, version) {
		Refuse(w, http.StatusBadRequest, relay.UnsupportedVersion(version))
		return
	}
	s := e.enter(w, r, view)
	if s == nil {
		return
	}
	defer s.leave()
	if r.Method == http.MethodGet {
		e.serveGet(w, r, s)
		return
	}
	e.end(s)
	e.copyToFormerNode(r, s, http.NoBody)
	w.WriteHeader(http.StatusNoContent)
}

// readLimit is how much of a body is read. One that is too large is read on past the limit of a
// message, to find the ID of the call that has to fail.
func (e *Endpoint) readLimit() int64 { return 4 * int64(e.maxMessage) }

// serveGet opens the session's standalone stream, or resumes any of its streams.
func (e *Endpoint) serveGet(w http.ResponseWriter, r *http.Request, s *session) {
	st, after := s.standalone, int64(fromUnread)
	if last := r.Header.Get(mcphttp.LastEventID); last != "" {
		st, after = s.find(last)
		if st == nil {
			if e.forward(w, r, s.view, s.formerNode, true, nil) {
				return
			}
			Refuse(w, http.StatusGone, wire.Lostf(wire.ReasonStreamExpired,
				"this session has no such stream; one is kept for %v after it ends, or less if the node is short of memory", ResumeWindow))
			return
		}
	}
	if st == s.standalone {
		defer s.Attend()()
	}
	rd := st.attach(after)
	defer st.detach()
	e.pump(w, r, st, rd, s)
}

// accepts reports from the Accept header whether a request takes an event stream, and whether it
// lists that before JSON. A wildcard gets JSON, since its sender may know no other format.
func accepts(r *http.Request) (stream, first bool) {
	accept := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	before, _, stream := strings.Cut(accept, mcphttp.EventStream)
	return stream, stream && !strings.Contains(before, mcphttp.JSON)
}

func isJSON(contentType string) bool {
	if contentType == mcphttp.JSON {
		return true
	}
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return mediaType == mcphttp.JSON
}
