package streamable

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

const (
	// SessionIdle is how long a session lasts with no request and no open stream.
	SessionIdle = 24 * time.Hour

	// ResumeWindow is how long a request's stream can be resumed after its response.
	ResumeWindow = 2 * time.Minute
	// MaxEnded is how many streams of a session are kept within that window.
	MaxEnded = 256
	// MaxEndedBytes is how much they may hold. The newest is kept whatever its size.
	MaxEndedBytes = 32 << 20
)

// session is a stateful agent's session, with the streams that the agent may resume.
type session struct {
	*relay.Session
	id         string
	view       *relay.View
	standalone *stream     // what a GET reads: the messages that belong to no request
	idle       *time.Timer // closes the session after SessionIdle
	ending     sync.Once

	// These are for the archive.
	record    record
	touch     *time.Timer // stores when the session was last used
	restoring atomic.Bool // it is known, but has not got its state back yet
	sse       *sseConn    // nil unless the agent uses the transport of 2024-11-05

	// These are set if the session was handed over by another node.
	formerNode string
	firstEvent int64 // the standalone stream's events below this number were the former node's

	mu         sync.Mutex
	users      int               // how many HTTP requests are using the session
	used       time.Time         // when the last of them ended
	streams    map[int64]*stream // the requests' streams that can be resumed
	lastStream int64
	ended      []endedStream // those of streams that have their response, oldest first
	endedBytes int
	expiry     *time.Timer // forgets the oldest of ended
}

type endedStream struct {
	id    int64
	bytes int
	at    time.Time
}

// newSession returns a session that counts as in use, so the caller must call leave.
func newSession(id string, view *relay.View) *session {
	standalone := &stream{standalone: true, replay: MaxReplay}
	return &session{id: id, view: view, standalone: standalone, users: 1, streams: map[int64]*stream{}}
}

// open starts a session, on which the caller must call leave.
func (e *Endpoint) open(view *relay.View) (*session, error) {
	s := newSession(e.newSessionID(), view)
	s.record.wanted = true
	return s, e.add(s)
}

// newSessionID returns an ID that, in a cluster, begins with this node's.
func (e *Endpoint) newSessionID() string {
	if e.mesh != nil {
		return e.mesh.ID + "." + rand.Text()
	}
	return rand.Text()
}

// add registers a session. If the tenant has too many, the one that has been idle longest makes way.
func (e *Endpoint) add(s *session) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.relay.Config().Meter.Sessions.Full() {
		e.evictLocked()
	}
	var err error
	s.Session, err = e.relay.NewSession(s.view, s.id, s.standalone.push)
	if err != nil {
		return err
	}
	e.charge(s.standalone, s.Holder())
	s.idle = time.AfterFunc(SessionIdle, func() {
		if since := s.idleSince(); !since.IsZero() && time.Since(since) >= SessionIdle {
			s.Close()
		}
	})
	s.touch = time.AfterFunc(touchEvery, func() { e.touch(s) })
	s.OnChange = func() { e.save(s) }
	e.sessions[s.id] = s
	context.AfterFunc(s.Context(), func() { e.end(s) })
	return nil
}

// evictLocked ends the session that has been idle longest, if any is idle.
func (e *Endpoint) evictLocked() {
	var oldest *session
	var oldestSince time.Time
	for _, s := range e.sessions {
		if since := s.idleSince(); !since.IsZero() && !s.Gone() && (oldest == nil || since.Before(oldestSince)) {
			oldest, oldestSince = s, since
		}
	}
	if oldest != nil {
		oldest.Close()
	}
}

func (e *Endpoint) end(s *session) {
	s.Close()
	s.standalone.free()
	s.expire()
	s.ending.Do(func() { e.erase(s, func() { e.remove(s) }) })
}

func (e *Endpoint) remove(s *session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s.idle.Stop()
	s.touch.Stop()
	if e.sessions[s.id] == s {
		delete(e.sessions, s.id)
	}
}

// EndSessions ends a principal's sessions, and with them their calls and subscriptions.
func (e *Endpoint) EndSessions(principal string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.sessions {
		if s.view.Principal == principal {
			s.Close()
		}
	}
}

// enter returns the session of a request, on which the caller must call leave. If there is none,
// it refuses the request and returns nil.
func (e *Endpoint) enter(w http.ResponseWriter, r *http.Request, view *relay.View) *session {
	e.mu.Lock()
	s := e.sessions[r.Header.Get(mcphttp.SessionID)]
	e.mu.Unlock()
	if s == nil || s.Gone() || s.view.Principal != view.Principal || s.view.User != view.User || s.view.Host != view.Host {
		// With the request's id, go-sdk would take this for the call's answer and keep the session.
		unknown := wire.Errorf(wire.CodeInvalidRequest, wire.ReasonUnknownSession, "the session has ended or is not known; initialize again")
		unknown.MayRun = r.Header.Get(mcphttp.LastEventID) != "" // the call whose stream it resumes may have run
		Refuse(w, http.StatusNotFound, unknown)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
	return s
}

func (s *session) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	s.used = time.Now()
	if s.users == 0 && !s.Gone() {
		s.idle.Reset(SessionIdle)
	}
}

// idleSince is zero while the session is in use.
func (s *session) idleSince() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users > 0 {
		return time.Time{}
	}
	return s.used
}

// keep makes a request's stream one that can be resumed.
func (s *session) keep(st *stream) {
	s.mu.Lock()
	s.lastStream++
	st.id = s.lastStream
	s.streams[st.id] = st
	s.mu.Unlock()
	st.resumable(func() { s.forget(st.id) })
	st.whenEnded(func(bytes int) {
		s.mu.Lock()
		s.ended = append(s.ended, endedStream{st.id, bytes, time.Now()})
		s.endedBytes += bytes
		s.mu.Unlock()
		s.expire()
	})
}

// expire forgets the ended streams that are too old or too many, and all once the session has ended.
func (s *session) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.ended) > 0 {
		oldest := s.ended[0]
		left := ResumeWindow - time.Since(oldest.at)
		fits := len(s.ended) == 1 || len(s.ended) <= MaxEnded && s.endedBytes <= MaxEndedBytes
		if left > 0 && fits && !s.Gone() {
			if s.expiry == nil {
				s.expiry = time.AfterFunc(left, s.expire)
			}
			s.expiry.Reset(left)
			return
		}
		s.forgetLocked(0)
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
}

// forget lets go of an ended stream before its time.
func (s *session) forget(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.ended, func(e endedStream) bool { return e.id == id }); i >= 0 {
		s.forgetLocked(i)
	}
}

// forgetLocked lets go of the stream at an index of ended.
func (s *session) forgetLocked(i int) {
	ended := s.ended[i]
	s.streams[ended.id].free()
	delete(s.streams, ended.id)
	s.ended = slices.Delete(s.ended, i, i+1)
	s.endedBytes -= ended.bytes
}

// find returns the stream that an event's ID names, or nil, and the number of the event.
func (s *session) find(eventID string) (*stream, int64) {
	left, right, _ := strings.Cut(eventID, "-")
	id, err := strconv.ParseInt(left, 10, 64)
	number, err2 := strconv.ParseInt(right, 10, 64)
	switch {
	case err != nil || err2 != nil || number < 0:
		return nil, 0
	case id == s.standalone.id && number < s.firstEvent:
		return s.standalone, fromUnread
	case id == s.standalone.id:
		return s.standalone, number
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams[id], number
}
