package streamable

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// WriteTimeout is how long an agent may take to accept each timedBytes of a response.
	WriteTimeout = time.Minute
	timedBytes   = 1 << 20
)

// pieceBuffer has room for a piece and the framing of its last event.
type pieceBuffer [pieceSize + 1<<10]byte

var pieces = sync.Pool{New: func() any { return new(pieceBuffer) }}

// Refuse answers with a JSON-RPC error that belongs to no request.
func Refuse(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, wire.Failure(err).Encode())
}

func writeJSON(w http.ResponseWriter, status int, frame []byte) {
	out := output{w: w}
	out.beginJSON(status, len(frame))
	out.write(frame)
}

// output writes an HTTP response with deadlines. After the first error it writes nothing more.
type output struct {
	w     http.ResponseWriter
	err   error
	timed int // how many more bytes the present deadline is for
}

func (o *output) beginJSON(status, length int) {
	o.w.Header().Set("Content-Type", mcphttp.JSON)
	o.w.Header().Set("Content-Length", strconv.Itoa(length))
	o.w.WriteHeader(status)
}

// deadline is best effort: an embedder's wrapper of the response may not support it.
func (o *output) deadline(t time.Time) { _ = http.NewResponseController(o.w).SetWriteDeadline(t) }

func (o *output) write(p []byte) {
	for len(p) > 0 && o.err == nil {
		if o.timed == 0 {
			o.deadline(time.Now().Add(WriteTimeout))
			o.timed = timedBytes
		}
		n := min(len(p), o.timed)
		_, o.err = o.w.Write(p[:n])
		p, o.timed = p[n:], o.timed-n
	}
}

func (o *output) flush() bool {
	if o.err == nil {
		o.err = http.NewResponseController(o.w).Flush()
	}
	o.deadline(time.Time{}) // on HTTP/2 it would end a stream that is merely idle
	o.timed = 0
	return o.err == nil
}

// writeAsJSON answers with a stream that has ended, as one JSON body. If that is dropped on its way,
// the body ends before its Content-Length, since JSON has no way to take back what was sent.
func writeAsJSON(w http.ResponseWriter, status int, st *stream, rd *reader, array bool) {
	buffer := pieces.Get().(*pieceBuffer)
	defer pieces.Put(buffer)
	out := output{w: w}
	out.beginJSON(status, st.beginJSON(rd, array))
	for out.err == nil {
		piece := st.nextJSON(rd, buffer[:0])
		if len(piece) == 0 {
			return
		}
		out.write(piece)
	}
}

// pump writes a stream as events until it ends, the agent leaves, or another reader takes over.
// Without a session its events have no IDs, and it cannot be resumed.
func (e *Endpoint) pump(w http.ResponseWriter, r *http.Request, st *stream, rd *reader, s *session) {
	limit := e.relay.Config().Budget.Limit
	limit.Reserve(connectionCost)
	defer limit.Reserve(-connectionCost)
	w.Header().Set("Content-Type", mcphttp.EventStream)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	out := &output{w: w}
	var sessionEnd <-chan struct{}
	if st.standalone {
		sessionEnd = s.Context().Done()
	}
	keepalive := time.NewTicker(e.keepalive)
	defer keepalive.Stop()

	// The first event has no data and gives the agent an ID to resume from. Agents of earlier revisions fail on it.
	if number, more := st.position(); more && s != nil && s.Revision() >= wire.Stateful {
		out.write(fmt.Appendf(nil, "id: %d-%d\nretry: 1000\ndata: \n\n", st.id, number))
	} else {
		out.write([]byte(": open\n\n"))
	}
	for out.writeUnread(st, rd, s != nil) {
		select {
		case <-rd.wake:
		case <-keepalive.C:
			out.write([]byte(": keepalive\n\n"))
		case <-rd.replaced:
			return
		case <-sessionEnd:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// writeUnread writes and flushes the events that are unread, and reports whether more may come.
func (o *output) writeUnread(st *stream, rd *reader, withIDs bool) bool {
	buffer := pieces.Get().(*pieceBuffer)
	defer pieces.Put(buffer)
	for {
		piece, last := st.nextEvents(rd, buffer[:0], withIDs)
		o.write(piece)
		more := len(piece) >= pieceSize && !last
		if o.err != nil || !more && !o.flush() {
			st.giveBack(rd)
			return false
		}
		if last {
			st.delivered(rd)
		}
		if !more {
			return !last
		}
	}
}
