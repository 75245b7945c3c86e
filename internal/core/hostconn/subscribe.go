package hostconn

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxWatched is how many resources of one host may have subscribers.
	MaxWatched = 10_000
	// streamCloseWait is how long a host gets to confirm the end of a subscription. Some never
	// do; go-sdk does, and until then would undo a new subscription to the same thing.
	streamCloseWait = 250 * time.Millisecond
)

// subscribers shares a host's one subscription to each resource among agents.
type subscribers struct {
	changing *semaphore.Weighted // held while the host is told of a change

	mu      sync.Mutex
	byURI   map[string]*watched
	opening map[string]chan<- *wire.Message // by the id of the listen request
}

type watched struct {
	stream *stream // at a stateless host
	by     map[*subscriber]struct{}
}

type subscriber struct {
	session string
	updated func(*wire.Message)
}

func (s *subscribers) init() {
	s.changing = semaphore.NewWeighted(1)
	s.byURI = map[string]*watched{}
	s.opening = map[string]chan<- *wire.Message{}
}

// Subscribe calls updated, which must not block, with each update of a resource until stop is called.
func (h *Local) Subscribe(ctx context.Context, caller *Caller, uri string, updated func(*wire.Message)) (stop func(), err error) {
	caller = h.introduce(caller)
	s := &h.subscribers
	if err := s.changing.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer s.changing.Release(1)
	sub := &subscriber{caller.Session, updated}
	w, err := s.add(uri, sub)
	if err != nil {
		return nil, err
	}
	params := wire.Object{{Key: "uri", Value: wire.String(uri)}}
	if !h.Server.Stateless() {
		// Each subscriber is put to the host, which may refuse one session and not another.
		_, err = h.Shared.Do(ctx, caller, wire.New(wire.MethodSubscribe, params))
	} else if w.stream == nil {
		w.stream, err = h.listenTo(ctx, caller, uri)
	}
	if err != nil {
		s.remove(uri, sub)
		return nil, err
	}
	return func() {
		_ = s.changing.Acquire(context.Background(), 1) // cannot fail
		defer s.changing.Release(1)
		switch last := s.remove(uri, sub); {
		case !last && w.stream == nil && !s.has(w, caller.Session):
			notice := wire.New(wire.MethodUnsubscribed, params)
			notice.Meta = caller.stamp(nil)
			h.sendNotice(notice)
		case !last:
		case w.stream != nil:
			w.stream.close()
			h.lists.listenAgain()
		default:
			ctx, cancel := context.WithTimeout(h.ctx, OpenTimeout)
			defer cancel()
			_, _ = h.Shared.Do(ctx, caller, wire.New(wire.MethodUnsubscribe, params)) // updates are dropped here in any case
		}
	}, nil
}

func (s *subscribers) add(uri string, sub *subscriber) (*watched, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.byURI[uri]
	if w == nil {
		if len(s.byURI) >= MaxWatched {
			return nil, wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "the limit of %d subscribed resources of one host is reached", MaxWatched)
		}
		w = &watched{by: map[*subscriber]struct{}{}}
		s.byURI[uri] = w
	}
	w.by[sub] = struct{}{}
	return w, nil
}

func (s *subscribers) has(w *watched, session string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub := range w.by {
		if sub.session == session {
			return true
		}
	}
	return false
}

func (s *subscribers) remove(uri string, sub *subscriber) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.byURI[uri]
	delete(w.by, sub)
	if len(w.by) == 0 {
		delete(s.byURI, uri)
	}
	return len(w.by) == 0
}

// deliver passes an update to the subscribers of its resource, and of those that contain it.
// If the host names a session, only that session's get it.
func (s *subscribers) deliver(m *wire.Message) {
	uri, session := m.Body.Get("uri").Text(), m.Meta.Get(wire.MetaSession).Text()
	if m.Meta.Get(wire.MetaCall) != nil {
		session = "" // that is the session whose call made the change, not the audience
	}
	m = m.Copy()
	m.Meta = wire.WithoutOwn(m.Meta).Without(wire.MetaSession, wire.MetaSubscription)
	if len(m.Meta) == 0 {
		m.Meta = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for watchedURI, w := range s.byURI {
		if !within(uri, watchedURI) {
			continue
		}
		for sub := range w.by {
			if session == "" || sub.session == session {
				sub.updated(m)
			}
		}
	}
}

func within(uri, parent string) bool {
	rest, ok := strings.CutPrefix(uri, parent)
	return ok && (rest == "" || strings.HasSuffix(parent, "/") || strings.ContainsAny(rest[:1], "/?#"))
}

// stream is a subscriptions/listen request of the bridge's own.
type stream struct {
	host    *Local
	id      int64
	watches bool // the host has agreed to announce updates of a resource
	ended   chan struct{}
	closing atomic.Bool
}

func (h *Local) listenTo(ctx context.Context, caller *Caller, uri string) (*stream, error) {
	m := wire.New(wire.MethodListen, nil)
	m.Meta = caller.describe(caller.stamp(nil))
	st, err := h.listen(ctx, m, wire.Object{{Key: "resourceSubscriptions", Value: wire.Marshal([]string{uri})}})
	if err == nil && !st.watches {
		st.close()
		return nil, wire.Errorf(wire.CodeMethodNotFound, wire.ReasonUnsupported, "%v does not announce updates of this resource", h)
	}
	return st, err
}

// listen opens a stream and waits until the host has acknowledged it.
func (h *Local) listen(ctx context.Context, m *wire.Message, filter wire.Object) (*stream, error) {
	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	st := &stream{host: h, id: h.link.NextID(), ended: make(chan struct{})}
	first := make(chan *wire.Message, 2) // the acknowledgement and the response
	s, key := &h.subscribers, wire.Int(st.id).Key()
	s.mu.Lock()
	s.opening[key] = first
	s.mu.Unlock()
	defer s.takeOpening(key)

	m.Body = wire.Object{{Key: "notifications", Value: filter.Raw()}}
	started := time.Now()
	err := h.link.Start(st.id, m, func(response *wire.Message) {
		first <- response
		close(st.ended)
		if !st.closing.Load() && time.Since(started) > time.Second { // not for a host that ends each at once
			h.lists.listenAgain()
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case m := <-first:
		if m.IsResponse() {
			return nil, cmp.Or(m.Err(), errors.New("the subscription ended before it began"))
		}
		st.watches = len(m.Body.Get("notifications", "resourceSubscriptions").Items()) > 0
		return st, nil
	case <-ctx.Done():
		st.close()
		return nil, context.Cause(ctx)
	}
}

func (s *subscribers) takeOpening(key string) chan<- *wire.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.opening[key]
	delete(s.opening, key)
	return first
}

// acknowledged reports whether m opens one of the bridge's own streams.
func (s *subscribers) acknowledged(m *wire.Message) bool {
	first := s.takeOpening(m.Meta.Get(wire.MetaSubscription).Key())
	if first != nil {
		first <- m
	}
	return first != nil
}

func (st *stream) close() {
	st.closing.Store(true)
	st.host.link.Send(wire.Cancellation(wire.Int(st.id), ""))
	select {
	case <-st.ended:
	case <-time.After(streamCloseWait):
		st.host.link.Forget(st.id)
	}
}
