package bridge

import (
	"hash/maphash"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// A refused host is told why in a close code, which is all that a browser can read. But many WebSocket
// libraries, such as Python's websockets, take any socket that has opened for a success, and dial again at
// once. They stop, or back off, only when the upgrade itself fails. So a host that keeps dialling gets that.

const (
	// maxRefusedDials is how often a host is refused with a close code within one redialWindow.
	maxRefusedDials = 5
	redialWindow    = 10 * time.Second
	// maxRedialers bounds how many hosts are counted in one window.
	maxRedialers = 10_000
	// redialPause is how long each further dial waits, if it cannot be refused with a status.
	redialPause = time.Second
)

// redials counts the refusals of each host in the present window. The zero value is ready to use.
type redials struct {
	mu     sync.Mutex
	since  time.Time
	counts map[uint64]int
}

var redialSeed = maphash.MakeSeed()

// redialKey is equal for the dials of one host, and keeps no token in memory.
func redialKey(r *http.Request, name string) uint64 {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return maphash.Comparable(redialSeed, [...]string{address, name, bearer(r), originHeader(r)})
}

// add counts further refusals of a host, perhaps none, and returns how many it has had.
func (d *redials) add(key uint64, refusals int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.since) > redialWindow || len(d.counts) >= maxRedialers {
		d.since, d.counts = time.Now(), map[uint64]int{}
	}
	if refusals > 0 {
		d.counts[key] += refusals
	}
	return d.counts[key]
}

// countedSocket counts the refusals that come only after the upgrade, such as for a bad name or revision.
type countedSocket struct {
	wire.Socket
	redials *redials
	key     uint64
}

func (s countedSocket) Close(code int, reason string) error {
	if code == wire.CloseForbidden || code == wire.CloseConflict {
		s.redials.add(s.key, 1)
	}
	return s.Socket.Close(code, reason)
}

func (s countedSocket) Unwrap() wire.Socket { return s.Socket }

// stopRedials slows down or stops a host that keeps dialling though it is refused. The refusal is nil if nothing
// is wrong with this dial so far. It reports whether it has answered the request.
func (g *guard) stopRedials(c echo.Context, r *http.Request, name string, who *auth.Credential, refusal error) bool {
	key := redialKey(r, name)
	earlier := g.redials.add(key, 0)
	if refusal != nil {
		g.redials.add(key, 1)
	}
	if earlier < maxRefusedDials {
		return false
	}
	// The host may have been put right, or use a browser's WebSocket, which hides the status.
	if refusal == nil || originHeader(r) != "" || offeredToken(r) != "" {
		syncx.Sleep(r.Context(), redialPause)
		return false
	}
	reason := g.recordRefusal(r, who, refusal)
	status := http.StatusServiceUnavailable
	if reason == wire.ReasonUnauthorized {
		status = http.StatusUnauthorized
		g.challenge(c, "invalid_token", toAttach.oauth)
	} else if _, final := closeCodes[reason]; final {
		status = http.StatusForbidden
	}
	_ = refuse(c, status, reason, refusal.Error()) // It only writes the response.
	return true
}
