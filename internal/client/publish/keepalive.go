package publish

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// DefaultKeepalive is the time between pings to a server.
const DefaultKeepalive = 15 * time.Second

const (
	// maxMissed is how many pings in a row a server may miss.
	maxMissed = 3
	// pingPatience is how long a ping may take before the server is asked for its tools too.
	pingPatience = 2 * time.Second
)

// keepAlive probes the server, and ends it if it stops answering. A process that is alive proves nothing.
func (u *upstream) keepAlive(link *rpc.Link, heard *atomic.Bool) {
	interval := cmp.Or(u.pool.Keepalive, DefaultKeepalive)
	tick := time.NewTicker(interval)
	defer tick.Stop()
	answers := make(chan *wire.Message, 1)
	var awaited bool     // A probe has no answer yet.
	var extra bool       // That probe is out of turn, so its failure does not count towards a restart.
	var lastBefore int64 // The ID of the last request that was sent before that probe.
	var missed int
	startProbe := func(outOfTurn bool) {
		awaited, extra, lastBefore = true, outOfTurn, u.pool.lastRequest()
		heard.Store(false)
		u.pool.running.Go(func() { answers <- u.probe(link) })
	}
	for {
		var silence, refusal error
		select {
		case <-link.Done():
			return
		case <-u.recheck:
			if !awaited {
				startProbe(true)
			}
			continue
		case answer := <-answers:
			awaited = false
			silence, refusal = unreached(answer), u.refusal(answer)
		case <-tick.C:
			if !awaited {
				startProbe(false)
				continue
			}
			extra = false
			if !heard.Swap(false) {
				silence = fmt.Errorf("the server has not answered a ping in %v", time.Duration(missed+1)*interval)
			}
		}
		if link.Err() != nil {
			return
		}
		if u.session == "" {
			u.pool.health.setProbed(silence, refusal)
		}
		if silence == nil {
			missed = 0
		}
		if silence == nil || extra {
			continue
		}
		missed++
		if missed == 1 {
			u.pool.Log.Warn("the server is unresponsive", "cause", silence)
		}
		if missed >= maxMissed && !u.busyWithCallUpTo(lastBefore) {
			u.stop(silence)
			return
		}
	}
}

// probeSoon has the server probed out of turn, so that its state does not lag behind what calls show.
func (u *upstream) probeSoon() {
	select {
	case u.recheck <- struct{}{}:
	default:
	}
}

// probe returns an answer that shows whether the server is alive. It waits for as long as the link lasts.
//
// Most clients never ping, so some servers that work well ignore a ping, fail it or die of it. Such a
// server is asked for its tools instead, which every client does.
func (u *upstream) probe(link *rpc.Link) *wire.Message {
	avoidPing := u.pool.avoidPing
	var pong <-chan *wire.Message
	if !avoidPing.Load() {
		var withdraw func()
		pong, withdraw = u.ask(link, pingMethod(u.server), nil)
		defer withdraw()
		select {
		case answer := <-pong:
			if answer.Error == nil || answer.ErrorCode() == wire.CodeMethodNotFound {
				return answer
			}
			if link.Err() != nil {
				avoidPing.Store(true)
				return answer
			}
			pong = nil
		case <-time.After(min(pingPatience, cmp.Or(u.pool.Keepalive, DefaultKeepalive)/2)):
		}
	}
	tools, withdraw := u.ask(link, wire.MethodListTools, nil)
	defer withdraw()
	select {
	case answer := <-pong:
		return answer
	case answer := <-tools:
		if pong != nil && len(pong) == 0 && link.Err() == nil {
			avoidPing.Store(true)
		}
		return answer
	}
}

// ask sends a request of our own. Its ID counts down from far above the bridge's, within what every
// server can parse. withdraw cancels the request if it is still unanswered.
func (u *upstream) ask(link *rpc.Link, method string, params wire.Object) (answer <-chan *wire.Message, withdraw func()) {
	id, answers := math.MaxInt32-link.NextID(), make(chan *wire.Message, 1)
	if err := link.Start(id, u.server.Request(method, params), func(m *wire.Message) { answers <- m }); err != nil {
		answers <- wire.Failure(err)
	}
	return answers, func() {
		if link.Forget(id) {
			link.Send(wire.Cancellation(wire.Int(id), ""))
		}
	}
}

// answerPing answers the bridge's own ping once the main server has shown that it is alive.
func (c *conn) answerPing(id wire.Raw) {
	c.main.outbox.pushUrgent(func(link *rpc.Link) {
		if link == nil {
			return // The socket ends with the server.
		}
		c.running.Go(func() {
			c.main.probe(link)
			c.link.Send(wire.Result(nil).WithID(id))
		})
	}, 0)
}

// pingMethod is the lightest method that shows a server to be alive. The stateless revision has no
// ping, and its servers log each one as an error.
func pingMethod(server *rpc.Server) string {
	if server.Stateless() {
		return wire.MethodDiscover
	}
	return wire.MethodPing
}

// unreached returns why a request did not reach the server. It is nil for any answer of the
// server's own, even an error.
func unreached(answer *wire.Message) error {
	status, _ := answer.Error.Get("data", "status").Int()
	if answer.ErrorCode() != wire.CodeBridge || status/100 == 4 && status != http.StatusUnauthorized {
		return nil
	}
	return errors.New(answer.Error.Get("message").Text())
}

// refusal returns the error with which a server that has tools failed a probe, if it did.
func (u *upstream) refusal(answer *wire.Message) error {
	if answer.Error == nil || answer.ErrorCode() == wire.CodeMethodNotFound || !offers(u.server, catalog.Tools) {
		return nil
	}
	return listFailure(catalog.Tools, answer)
}

// lastRequest returns the highest request ID that any server has seen.
func (p *pool) lastRequest() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastID
}

// busyWithCallUpTo reports whether an agent still waits for a call with that ID or a lower one. A
// server that does one thing at a time may be at work on it.
func (u *upstream) busyWithCallUpTo(id int64) bool {
	u.pool.mu.Lock()
	defer u.pool.mu.Unlock()
	for other, f := range u.flights {
		if other <= id && f.fromAgent && f.grace == nil && f.withdraw == nil {
			return true
		}
	}
	return false
}
