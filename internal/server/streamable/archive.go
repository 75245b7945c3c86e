package streamable

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Limits on the sessions that are stored.
const (
	// MaxStored is how many of a tenant's sessions are stored. Those that were used longest ago make way.
	MaxStored = 100_000
	// MaxStoredState bounds what is stored of one session. A larger one ends with its node.
	MaxStoredState = 256 << 10

	// touchEvery is how often the time of a session's last use is stored. A call never writes it.
	touchEvery = time.Hour
	// storeWait is how long a request waits for the database. A write goes on after that.
	storeWait = 2 * time.Second
	// retryDelete lies between two tries to delete an ended session.
	retryDelete = 5 * time.Second
	// maxOwners bounds the cache of other nodes' revived sessions.
	maxOwners = 10_000
)

var errStorage = wire.Errorf(wire.CodeBridge, wire.ReasonUnavailable, "the stored session cannot be revived just now; try again")

// Archive stores an endpoint's sessions, so that they outlive its process. A session is written when it opens or
// changes its settings, and is read back when a request names it after a restart.
type Archive struct {
	Store *store.Store
	// Node is the ID of this process.
	Node string
	// Go runs work that must end before the database closes. It reports whether it did.
	Go func(func()) bool

	reviving singleflight.Group
	trimming rate.Sometimes

	mu     sync.Mutex
	owners map[string]string // for sessions that other nodes have revived: which node, by key
}

// storedState is the state of a session in the database. It has no view: that comes from the request which revives it.
type storedState struct {
	Version int
	relay.SessionState
}

const stateVersion = 1

// record is a session's part in the archive.
type record struct {
	wanted bool // it is false for a session that cannot outlive its connection, and never changes

	writing sync.Mutex // held during a write, so that the writes of one session keep their order
	stored  bool       // the database has it
	written time.Time  // the time of last use that the database has
}

// key finds a session only for the credential and the endpoint that opened it.
func (a *Archive) key(id string, view *relay.View) string {
	return a.Store.Digest(id, view.Principal, view.Host, view.OperatorKey+view.User) // The operator is no user.
}

// await runs work, and reports whether it has finished within storeWait.
func (a *Archive) await(work func()) bool {
	done := make(chan struct{})
	started := a.Go(func() {
		defer close(done)
		work()
	})
	if !started {
		return false
	}
	select {
	case <-done:
		return true
	case <-time.After(storeWait):
		return false
	}
}

// keeps reports whether the endpoint's sessions are its own to write. After a handover they are the successor's.
func (e *Endpoint) keeps() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.archive != nil && e.successor == ""
}

// save stores a session, and waits briefly for that. If it fails, the session still works until this node ends.
func (e *Endpoint) save(s *session) {
	if s.record.wanted && e.keeps() {
		e.archive.await(func() { e.write(s) })
	}
}

func (e *Endpoint) write(s *session) {
	a := e.archive
	s.record.writing.Lock()
	defer s.record.writing.Unlock()
	if s.Gone() {
		return
	}
	state := storedState{stateVersion, s.State()}
	state.View = nil
	used := s.idleSince()
	if used.IsZero() {
		used = time.Now()
	}
	row := store.Session{Key: a.key(s.id, s.view), Principal: s.view.Principal, Node: a.Node, Used: used, State: string(wire.Marshal(state))}
	var err error
	switch {
	case len(row.State) > MaxStoredState:
		err = a.Store.DeleteSession(row.Key)
		s.record.stored = false
	case s.record.stored:
		err = a.Store.UpdateSession(row)
	default:
		err = a.Store.AddSession(row)
		s.record.stored = err == nil
		a.trimming.Do(func() { err = errors.Join(err, a.Store.TrimSessions(time.Now().Add(-SessionIdle), MaxStored)) })
	}
	if err != nil {
		e.storageFailed("a session could not be stored, and may not outlive a restart", err)
		return
	}
	s.record.written = used
}

func (e *Endpoint) storageFailed(message string, err error) {
	e.relay.Config().Metrics.StorageErrors.Inc()
	e.relay.Config().Log.Warn(message, "error", err)
}

// touch stores the time of a session's last use if that has changed, and does so again after touchEvery.
func (e *Endpoint) touch(s *session) {
	s.record.writing.Lock()
	unchanged := !s.record.written.IsZero() && s.record.written.Equal(s.idleSince())
	s.record.writing.Unlock()
	if !unchanged {
		e.save(s)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !s.Gone() {
		s.touch.Reset(touchEvery)
	}
}

// erase deletes a session that has ended, and then calls done. Until then the endpoint must go on knowing that
// it has ended, or a request would revive it. The sessions of a relay that closes are kept.
func (e *Endpoint) erase(s *session, done func()) {
	if !s.record.wanted || !e.keeps() || e.relay.Context().Err() != nil {
		done()
		return
	}
	e.archive.await(func() {
		defer done()
		s.record.writing.Lock()
		defer s.record.writing.Unlock()
		for failures := 0; ; failures++ {
			err := e.archive.Store.DeleteSession(e.archive.key(s.id, s.view))
			if err != nil && failures == 0 {
				e.storageFailed("an ended session could not be deleted; trying again", err)
			}
			if err == nil || !syncx.Sleep(e.relay.Context(), retryDelete) {
				return
			}
		}
	})
}

// revive brings back the stored session that a request names, unless the endpoint knows it. If another node has
// done so first, the request goes there. It reports whether it has answered the request.
func (e *Endpoint) revive(w http.ResponseWriter, r *http.Request, view *relay.View) bool {
	id := r.Header.Get(mcphttp.SessionID)
	if e.archive == nil || id == "" || hopOf(r).Direct {
		return false
	}
	e.mu.Lock()
	s, successor := e.sessions[id], e.successor
	e.mu.Unlock()
	if s != nil && !s.restoring.Load() {
		return false
	}
	if successor != "" {
		return e.forward(w, r, view, successor, false, nil)
	}
	key := e.archive.key(id, view)
	if e.forward(w, r, view, e.archive.owner(key), false, nil) {
		return true
	}
	var owner any
	var err error
	finished := e.archive.await(func() {
		owner, err, _ = e.archive.reviving.Do(key, func() (any, error) { return e.restore(id, key, view) })
	})
	if !finished || err != nil {
		w.Header().Set("Retry-After", "1")
		Refuse(w, http.StatusServiceUnavailable, errStorage)
		return true
	}
	return e.forward(w, r, view, owner.(string), false, nil)
}

// restore returns the other node that serves a stored session. If there is none, it takes the session over.
func (e *Endpoint) restore(id, key string, view *relay.View) (owner string, err error) {
	a := e.archive
	for {
		e.mu.Lock()
		known := e.sessions[id] != nil
		e.mu.Unlock()
		if known {
			return "", nil
		}
		row, err := a.Store.Session(key, time.Now().Add(-SessionIdle))
		var state storedState
		if row == nil || err != nil || json.Unmarshal([]byte(row.State), &state) != nil || state.Version != stateVersion {
			return "", err
		}
		if e.mesh != nil && slices.Contains(e.mesh.Peers(true), row.Node) {
			a.setOwner(key, row.Node)
			return row.Node, nil
		}
		claimed, err := a.Store.ClaimSession(key, row.Node, a.Node)
		if err != nil {
			return "", err
		}
		if claimed {
			// Nothing says how far its counters had come. The clock is ahead of any of them, so an
			// old event ID or a late answer to an old question cannot be taken for a new one.
			next := time.Now().UnixMicro()
			state.View, state.Asked = view, next
			return "", e.adopt(movedSession{ID: id, SessionState: state.SessionState, Stream: next, Event: next}, "")
		}
	}
}

// DropCopies ends this node's copy of each session that another node has taken over or ended. Call it when a node comes
// within reach, since nodes that were cut off from each other have taken each other for dead.
func (e *Endpoint) DropCopies() {
	if !e.keeps() {
		return
	}
	e.mu.Lock()
	sessions := slices.Collect(maps.Values(e.sessions))
	e.mu.Unlock()
	for _, s := range sessions {
		if e.relay.Context().Err() == nil && e.archive.isStale(s) {
			s.ending.Do(func() { e.remove(s) }) // in place of erasing it
			e.end(s)
		}
	}
}

// isStale reports whether the database has a stored session as another node's, or no longer has it.
func (a *Archive) isStale(s *session) bool {
	s.record.writing.Lock()
	defer s.record.writing.Unlock()
	if !s.record.stored {
		return false
	}
	row, err := a.Store.Session(a.key(s.id, s.view), time.Time{})
	return err == nil && (row == nil || row.Node != a.Node)
}

func (a *Archive) owner(key string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.owners[key]
}

func (a *Archive) setOwner(key, node string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.owners == nil || len(a.owners) >= maxOwners {
		a.owners = map[string]string{}
	}
	a.owners[key] = node
}
