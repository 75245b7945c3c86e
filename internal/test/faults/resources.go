package faults

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// usage is what bridge-server holds at rest: with its hosts attached, its pattern active and no agent.
type usage struct {
	goroutines, descriptors, sockets int
	heap                             int // the collector's next goal, which is about twice what is live
}

// slack allows for the database's pool of connections, and for the garbage of measuring.
var slack = usage{goroutines: 2, descriptors: 8, heap: 12 << 20}

// heapPerEvent allows for the end of the log that is kept in memory, and for the day of events that the
// pattern holds. Both have limits, which a run does not reach.
const heapPerEvent = 512

func (u usage) within(start usage) bool {
	return u.goroutines <= start.goroutines+slack.goroutines && u.descriptors <= start.descriptors+slack.descriptors &&
		u.sockets <= start.sockets && u.heap <= start.heap+slack.heap
}

func (u usage) String() string {
	const format = "%d goroutines, %d descriptors of which %d are sockets, a heap goal of %.1f MiB"
	return fmt.Sprintf(format, u.goroutines, u.descriptors, u.sockets, float64(u.heap)/(1<<20))
}

// measure first gives the bridge something to throw away, since nothing else makes it collect.
func (r *run) measure() (u usage) {
	for range 4 {
		_, _, _ = endpoint{r.plain, r.clear.url() + "/mcp"}.post(r.ctx, "", envelope(`"id":1,"method":"ping","params":{"pad":"%s"}`, mebibyte))
	}
	syncx.Sleep(r.ctx, 100*time.Millisecond) // for those connections to close
	u.descriptors, u.sockets = r.bridge.descriptors()
	var metrics string
	at := endpoint{r.plain, r.clear.url() + "/metrics"}
	_, err := at.exchange(r.ctx, http.MethodGet, "", "", func(body wire.Raw) { metrics = string(body) })
	for name, value := range map[string]*int{"go_goroutines": &u.goroutines, "go_memstats_next_gc_bytes": &u.heap} {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		number, bad := strconv.ParseFloat(text, 64)
		*value = int(number)
		if bad != nil {
			r.failf("/metrics has no %s: %v, %.200q", name, err, metrics)
		}
	}
	return u
}

// baseline is the usage once that has stopped falling.
func (r *run) baseline() usage {
	for last := r.measure(); ; {
		now := r.measure()
		if now.goroutines >= last.goroutines && now.sockets >= last.sockets {
			return last
		}
		last = now
	}
}

// awaitUsage leaves the hosts' half-open sockets as they are: the bridge must find those by itself.
func (r *run) awaitUsage(start usage) {
	for _, p := range r.agentWays {
		p.expire()
	}
	now, allowed := r.measure(), start
	allowed.heap += heapPerEvent * r.ledger.counted("events delivered")
	for deadline := time.Now().Add(patience / 2); !now.within(allowed) && r.ctx.Err() == nil; now = r.measure() {
		if time.Now().After(deadline) {
			r.failf("a leak: bridge-server began with %v, and ends with %v", start, now)
			return
		}
	}
	r.t.Logf("at the start: %v\nat the end:   %v", start, now)
}
