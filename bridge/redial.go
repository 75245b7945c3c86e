package bridge

import (
	"hash/maphash"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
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
	// redialPause is how long a browser that keeps dialling waits for each close code.
	redialPause = time.Second
)

// redials counts the refusals of each host in the present window. The zero value is ready to use.
type redials struct {
	mu     sync.Mutex
	since  time.Time
	counts map[uint64]int
}

var redialSeed = maphash.MakeSeed()

// tooOften counts a refusal, and reports whether the same dial has been refused too often.
func (d *redials) tooOften(r *http.Request, name string) bool {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	key := maphash.Comparable(redialSeed, [...]string{address, name, bearer(r), originHeader(r)})
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.since) > redialWindow || len(d.counts) >= maxRedialers {
		d.since, d.counts = time.Now(), map[uint64]int{}
	}
	d.counts[key]++
	return d.counts[key] > maxRefusedDials
}

// stopRedials slows down or stops a host that keeps dialling though it is refused. It reports whether it
// has answered the request.
func (g *guard) stopRedials(c echo.Context, r *http.Request, name string, who *auth.Credential, refusal error) bool {
	if !g.redials.tooOften(r, name) {
		return false
	}
	if originHeader(r) != "" || offeredToken(r) != "" { // It uses a browser's WebSocket, which hides the status.
		syncx.Sleep(r.Context(), redialPause)
		return false
	}
	reason := g.recordRefusal(who, describeHost(name, ""), refusal)
	status := http.StatusServiceUnavailable
	if reason == "unauthorized" {
		status = http.StatusUnauthorized
		g.challenge(c, "invalid_token", toAttach.oauth)
	} else if _, final := closeCodes[reason]; final {
		status = http.StatusForbidden
	}
	_ = refuse(c, status, reason, refusal.Error()) // It only writes the response.
	return true
}
