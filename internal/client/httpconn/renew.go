package httpconn

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The specification has a server answer 404 for a session that it has lost. Real ones also answer
// 400, 401, 410 or 500, or 200 with an error, and they use the same statuses for other things. So
// unless the sign is plain, we send a harmless request in the same session, and see if that fails too.

const (
	// probeTimeout bounds that harmless request.
	probeTimeout = 5 * time.Second
	// maxRenewalWait is how long a request may wait for the backoff between two sessions. If more
	// is left of that, the request fails.
	maxRenewalWait = 5 * time.Second
)

var sessionWords = regexp.MustCompile(`(?i)session|not (been )?initiali[sz]ed|before initiali[sz]ation`)

// verdict is what the failure of a request means.
type verdict int

const (
	sessionAlive              verdict = iota
	sessionLost                       // The request can be sent again in a new session.
	sessionLostCallMayHaveRun         // Only later requests get a new session.
)

// judge decides whether the reply to m shows that the session is lost.
func (c *Conn) judge(ctx context.Context, s *session, m *wire.Message, r reply) verdict {
	if s.hello == nil {
		return sessionAlive
	}
	if r.status == http.StatusForbidden && s.id() != "" && s.token != c.lastToken() {
		return sessionLost // A session may be bound to the user who opened it.
	}
	if !r.suggestsLoss() {
		return sessionAlive
	}
	// A 404 is plain unless it has an error about something else, or may be for a method that the server lacks.
	notFound := r.status == http.StatusNotFound
	unexplained := r.aboutSession || r.message.ErrorCode() == wire.CodeBridge
	if notFound && s.id() != "" && (r.aboutSession || unexplained && !isHarmless(m)) {
		return sessionLost
	}
	probe := c.probe(ctx, s, m)
	switch {
	case probe.status == 0 && notFound && isHarmless(m): // The server may ignore pings.
		return sessionLost
	case !probe.suggestsLoss():
		return sessionAlive
	case isHarmless(m):
		return sessionLost
	case r.status/100 == 4 && probe.status == r.status && (r.aboutSession || notFound || r.status == http.StatusGone):
		return sessionLost // The server turns every request of the session away unread.
	}
	return sessionLostCallMayHaveRun
}

// suggestsLoss reports whether a reply may be a server's way to say that it has lost the session.
func (r reply) suggestsLoss() bool {
	busy := []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	switch {
	case r.message.ErrorCode() == wire.CodeMethodNotFound:
		return false
	case r.aboutSession:
		return true
	}
	return r.status >= http.StatusBadRequest && !r.wantsLogin && !slices.Contains(busy, r.status)
}

// isHarmless reports whether a request changes nothing, however often it runs.
func isHarmless(m *wire.Message) bool { return isList(m) || m.Method == wire.MethodPing }

func isList(m *wire.Message) bool {
	_, lists := catalog.ListedBy(m.Method)
	return lists
}

// probe sends a harmless request of another method than the one that has failed. It prefers
// tools/list, since some servers ignore pings and some answer them in any session.
func (c *Conn) probe(ctx context.Context, s *session, failed *wire.Message) reply {
	method := wire.MethodListTools
	if failed.Method == method {
		method = wire.MethodPing
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return c.exchange(ctx, s, withOwnID(wire.New(method, nil)))
}

// withOwnID gives a request that we make ourselves an ID that none of our user's has.
func withOwnID(m *wire.Message) *wire.Message { return m.WithID(wire.String(rand.Text())) }

// renewals lets one request at a time open a new session, with backoff while sessions are of no use.
type renewals struct {
	turn      *semaphore.Weighted // It guards the other fields.
	backoff   syncx.Backoff
	notBefore time.Time
}

// wait returns when the next session may be opened.
func (r *renewals) wait(ctx context.Context, lastWasGood bool) error {
	if lastWasGood {
		r.backoff, r.notBefore = syncx.Backoff{}, time.Time{}
	}
	wait := time.Until(r.notBefore)
	if wait > maxRenewalWait {
		return fmt.Errorf("it has refused or lost each new one at once, so the next is opened in %v", wait.Round(time.Second))
	}
	if !syncx.Sleep(ctx, wait) {
		return context.Cause(ctx)
	}
	r.notBefore = time.Now().Add(r.backoff.Next(0))
	return nil
}

// renew replaces a session that the server has lost, unless that was done already. The request that
// found this out is nil if the GET stream did.
func (c *Conn) renew(ctx context.Context, old *session, request *wire.Message) (*session, error) {
	if err := c.renewals.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.renewals.turn.Release(1)
	if s := c.current(); s != old {
		return s, nil
	}
	// Requests come at their own pace, but the GET stream would ask again at once.
	young := time.Since(old.began) < syncx.StableAfter
	wasGood := old.served.Swap(false) && (request != nil || !young)
	if err := c.renewals.wait(ctx, wasGood); err != nil {
		return nil, err
	}
	s, r := c.openSession(old.hello)
	if err := r.message.Err(); err != nil {
		return nil, err
	}
	c.tell(s, wire.New(wire.MethodInitialized, nil))
	c.restoreSettings(s)
	c.setSession(s)
	c.Log.Info("the session had ended, and a new one was opened", "with", c.Peer)
	c.startListening(s)
	// The new session's lists may differ. But if reading a list is what ends each session, having
	// them all read again would never stop.
	if !young || request == nil || !isList(request) {
		c.announceListChanges(s)
	}
	return s, nil
}

// restoreSettings gives a new session the old one's log level and subscriptions.
func (c *Conn) restoreSettings(s *session) {
	c.mu.Lock()
	settings := slices.Collect(maps.Values(c.settings))
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	for _, m := range settings {
		if err := c.exchange(ctx, s, withOwnID(m)).message.Err(); err != nil {
			c.Log.Warn("a setting of the old session was not restored", "method", m.Method, "error", err)
		}
	}
}
