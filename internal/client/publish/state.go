package publish

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// State is how far a server is published.
type State string

// The states.
const (
	Starting     State = "starting"     // it has not answered the handshake yet
	Connecting   State = "connecting"   // it runs, and is not attached to the bridge
	Attached     State = "attached"     // agents can call it
	Unresponsive State = "unresponsive" // it has left a ping unanswered
	Down         State = "down"         // it will be started again after a wait
	Stopped      State = "stopped"      // it was stopped, or the bridge has refused it
)

// DefaultKeepalive is the time between pings to a server.
const DefaultKeepalive = 15 * time.Second

// patience is how many pings in a row a server may miss.
const patience = 3

func (s *Server) report(state State, cause error) {
	if s.OnState != nil {
		s.OnState(state, cause)
	}
}

// update changes what the state is made from, and reports it.
func (p *pool) update(field *bool, value bool, cause error) {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	switch *field = value; {
	case p.main.ctx.Err() != nil:
	case p.silent:
		p.report(Unresponsive, cause)
	case p.attached:
		p.report(Attached, cause)
	default:
		p.report(Connecting, cause)
	}
}

// watch pings the server, and ends it if it stops answering. A process that is alive proves nothing.
func (u *upstream) watch(l *rpc.Link, server *rpc.Server, heard *atomic.Bool) {
	p, every := u.pool, cmp.Or(u.pool.Keepalive, DefaultKeepalive)
	tick := time.NewTicker(every)
	defer tick.Stop()
	answers := make(chan *wire.Message, 1)
	var out bool     // a ping has no answer yet
	var before int64 // the last request that was sent before it
	for missed := 0; ; {
		var cause error
		select {
		case <-l.Done():
			return
		case answer := <-answers:
			out, cause = false, unreached(answer)
		case <-tick.C:
			if !out {
				out, before = true, u.ping(l, server, answers)
				heard.Store(false)
				continue
			} else if !heard.Swap(false) {
				cause = fmt.Errorf("the server has not answered a ping in %v", time.Duration(missed+1)*every)
			}
		}
		if l.Err() != nil {
			return
		}
		if u.session == "" && (cause != nil || missed > 0) {
			p.update(&p.silent, cause != nil, cause)
		}
		if missed++; cause == nil {
			missed = 0
		} else if missed == 1 {
			p.Log.Warn("the server is unresponsive", "cause", cause)
		}
		if missed >= patience && !u.busySince(before) {
			u.stop(cause)
			return
		}
	}
}

// ping returns the ID of the last request before it. Its own counts down from far above the
// bridge's, within what every server can parse.
func (u *upstream) ping(l *rpc.Link, server *rpc.Server, answers chan<- *wire.Message) int64 {
	u.pool.mu.Lock()
	last := u.pool.lastID
	u.pool.mu.Unlock()
	if err := l.Start(math.MaxInt32-l.NextID(), server.Request(probe(server), nil), func(m *wire.Message) { answers <- m }); err != nil {
		answers <- wire.Failure(err)
	}
	return last
}

// probe is the method that shows a server to be alive. The stateless revision has no ping, and its
// servers log each one as an error.
func probe(server *rpc.Server) string {
	if server.Stateless() {
		return wire.MethodDiscover
	}
	return wire.MethodPing
}

// unreached is nil for any answer of the server's own, even that it knows no ping.
func unreached(answer *wire.Message) error {
	status, _ := answer.Error.Get("data", "status").Int()
	if answer.ErrorCode() != wire.CodeBridge || status/100 == 4 && status != http.StatusUnauthorized {
		return nil
	}
	return errors.New(answer.Error.Get("message").Text())
}

// busySince reports whether an agent still waits for a call from up to that ID. A server that does
// one thing at a time may be at work on it.
func (u *upstream) busySince(id int64) bool {
	u.pool.mu.Lock()
	defer u.pool.mu.Unlock()
	for other, f := range u.flights {
		if other <= id && f.agent && f.grace == nil && f.withdraw == nil {
			return true
		}
	}
	return false
}
