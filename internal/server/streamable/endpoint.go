// Package streamable serves agents over MCP's Streamable HTTP transport, in both revisions.
package streamable

import (
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Endpoint is safe for concurrent use. Its sessions end when the relay closes.
type Endpoint struct {
	relay     *relay.Relay
	limit     int
	keepalive time.Duration

	mesh *peers.Mesh // nil unless it is in a cluster

	opening  *semaphore.Weighted // each initialize holds one, and a handover all
	moving   sync.RWMutex        // held while the sessions are handed over
	mu       sync.Mutex
	sessions map[string]*session
	heir     string // the node that they were handed to
}

// New returns an endpoint for r. The mesh may be nil.
func New(r *relay.Relay, m *peers.Mesh) *Endpoint {
	return &Endpoint{relay: r, mesh: m, opening: semaphore.NewWeighted(maxOpening), limit: r.Config().MaxMessage, keepalive: r.Config().Keepalive, sessions: map[string]*session{}}
}

// Serve answers a request whose sender is known to be allowed this view.
func (e *Endpoint) Serve(w http.ResponseWriter, r *http.Request, view *relay.View) {
	switch version := r.Header.Get(mcphttp.Version); {
	case e.forward(w, r, view, e.nodeOf(r), false, nil):
	case r.Method == http.MethodPost:
		e.post(w, r, view)
	case r.Method != http.MethodGet && r.Method != http.MethodDelete || r.Header.Get(mcphttp.SessionID) == "":
		w.Header().Set("Allow", http.MethodPost)
		Refuse(w, http.StatusMethodNotAllowed, wire.Errorf(wire.CodeInvalidRequest, "bad_method",
			"this is an MCP endpoint (Streamable HTTP): POST a message; GET and DELETE need an %s", mcphttp.SessionID))
	case version != "" && !slices.Contains(wire.Revisions, version):
		Refuse(w, http.StatusBadRequest, relay.UnsupportedVersion(version))
	default:
		s := e.enter(w, r, view)
		if s == nil {
			return
		}
		defer s.leave()
		if r.Method == http.MethodGet {
			e.get(w, r, s)
			return
		}
		e.end(s)
		e.tellFormer(r, s, http.NoBody)
		w.WriteHeader(http.StatusNoContent)
	}
}

// get opens the session's standalone stream, or resumes any of its streams.
func (e *Endpoint) get(w http.ResponseWriter, r *http.Request, s *session) {
	st, after := s.standalone, int64(fromUnread)
	if last := r.Header.Get(mcphttp.LastEventID); last != "" {
		if st, after = s.find(last); st == nil {
			if e.forward(w, r, s.view, s.former, true, nil) {
				return
			}
			Refuse(w, http.StatusGone, wire.Lostf("stream_expired", "this session has no such stream; one is kept for %v after it ends", ResumeWindow))
			return
		}
	}
	e.pump(w, r, st, st.attach(after), s)
}

// accepts tells from the Accept header whether a request takes an event stream, and whether it
// lists that before JSON. A wildcard gets JSON, since its sender may know no other.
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
