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

// DefaultKeepalive is the time between pings to a server.
const DefaultKeepalive = 15 * time.Second

// maxMissed is how many pings in a row a server may miss.
const maxMissed = 3

// keepAlive pings the server, and ends it if it stops answering. A process that is alive proves nothing.
func (u *upstream) keepAlive(link *rpc.Link, server *rpc.Server, heard *atomic.Bool) {
	interval := cmp.Or(u.pool.Keepalive, DefaultKeepalive)
	tick := time.NewTicker(interval)
	defer tick.Stop()
	answers := make(chan *wire.Message, 1)
	var awaited bool     // A ping has no answer yet.
	var lastBefore int64 // The ID of the last request that was sent before that ping.
	var missed int
	for {
		var cause error
		select {
		case <-link.Done():
			return
		case answer := <-answers:
			awaited = false
			cause = unreached(answer)
		case <-tick.C:
			if !awaited {
				awaited = true
				lastBefore = u.ping(link, server, answers)
				heard.Store(false)
				continue
			}
			if !heard.Swap(false) {
				cause = fmt.Errorf("the server has not answered a ping in %v", time.Duration(missed+1)*interval)
			}
		}
		if link.Err() != nil {
			return
		}
		if u.session == "" && (cause != nil || missed > 0) {
			u.pool.health.setUnresponsive(cause)
		}
		if cause == nil {
			missed = 0
			continue
		}
		missed++
		if missed == 1 {
			u.pool.Log.Warn("the server is unresponsive", "cause", cause)
		}
		if missed >= maxMissed && !u.busyWithCallUpTo(lastBefore) {
			u.stop(cause)
			return
		}
	}
}

// ping returns the ID of the last request before it. Its own ID counts down from far above the
// bridge's, within what every server can parse.
func (u *upstream) ping(link *rpc.Link, server *rpc.Server, answers chan<- *wire.Message) int64 {
	u.pool.mu.Lock()
	last := u.pool.lastID
	u.pool.mu.Unlock()
	request := server.Request(probeMethod(server), nil)
	if err := link.Start(math.MaxInt32-link.NextID(), request, func(m *wire.Message) { answers <- m }); err != nil {
		answers <- wire.Failure(err)
	}
	return last
}

// probeMethod is the method that shows a server to be alive. The stateless revision has no ping,
// and its servers log each one as an error.
func probeMethod(server *rpc.Server) string {
	if server.Stateless() {
		return wire.MethodDiscover
	}
	return wire.MethodPing
}

// unreached returns why a request did not reach the server. It is nil for any answer of the
// server's own, even one that says that it knows no ping.
func unreached(answer *wire.Message) error {
	status, _ := answer.Error.Get("data", "status").Int()
	if answer.ErrorCode() != wire.CodeBridge || status/100 == 4 && status != http.StatusUnauthorized {
		return nil
	}
	return errors.New(answer.Error.Get("message").Text())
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
