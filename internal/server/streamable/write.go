package streamable

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// WriteTimeout is how long an agent may take to accept each piece of a response.
	WriteTimeout = time.Minute
	writePiece   = 1 << 20
)

// Refuse answers with a JSON-RPC error that belongs to no request.
func Refuse(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, wire.Failure(err).Encode())
}

func writeJSON(w http.ResponseWriter, status int, frame []byte) { (&output{w: w}).json(status, frame) }

// output writes an HTTP response with deadlines. After the first error it writes nothing more.
type output struct {
	w   http.ResponseWriter
	err error

	mu      *sync.Mutex // set if it can be aborted
	aborted bool
}

func (o *output) json(status int, frame []byte) {
	o.w.Header().Set("Content-Type", mcphttp.JSON)
	o.w.Header().Set("Content-Length", strconv.Itoa(len(frame)))
	o.w.WriteHeader(status)
	o.write(frame)
}

// deadline is best effort: an embedder's wrapper of the response may not support it.
func (o *output) deadline(t time.Time) {
	if o.mu != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
	}
	if !o.aborted {
		_ = http.NewResponseController(o.w).SetWriteDeadline(t)
	}
}

// abort fails the write that is under way, and all later ones.
func (o *output) abortLocked() {
	o.aborted = true
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Unix(1, 0))
}

func (o *output) write(p []byte) {
	for piece := range slices.Chunk(p, writePiece) {
		if o.err == nil {
			o.deadline(time.Now().Add(WriteTimeout))
			_, o.err = o.w.Write(piece)
		}
	}
}

func (o *output) event(id string, frame []byte) {
	if id != "" {
		id = "id: " + id + "\n"
	}
	o.write([]byte("event: message\n" + id + "data: "))
	o.write(frame)
	o.write([]byte("\n\n"))
}

func (o *output) flush() bool {
	if o.err == nil {
		o.err = http.NewResponseController(o.w).Flush()
	}
	o.deadline(time.Time{}) // on HTTP/2 it would end a stream that is merely idle
	return o.err == nil
}

// pump writes a stream until it ends, the agent leaves, or another reader takes over.
// Without a session its events have no IDs, and it cannot be resumed.
func (e *Endpoint) pump(w http.ResponseWriter, r *http.Request, st *stream, rd *reader, s *session) {
	w.Header().Set("Content-Type", mcphttp.EventStream)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	out := st.output(w)
	defer st.done(out)
	eventID := func(number int64) string {
		if s == nil {
			return ""
		}
		return fmt.Sprintf("%d-%d", st.id, number)
	}
	var sessionEnd <-chan struct{}
	if st.standalone {
		sessionEnd = s.Context().Done()
	}
	keepalive := time.NewTicker(e.keepalive)
	defer keepalive.Stop()

	b := st.take(rd)
	// The first event has no data and gives the agent an ID to resume from. Agents of earlier revisions fail on it.
	if s != nil && s.Revision() >= wire.Stateful && (!b.last || len(b.frames) > 0) {
		out.write([]byte("id: " + eventID(b.after-b.lost) + "\nretry: 1000\ndata: \n\n"))
	} else {
		out.write([]byte(": open\n\n"))
	}
	for {
		for _, notice := range lossNotices(b.lost, st.standalone) {
			out.event("", notice.Encode())
		}
		for i, frame := range b.frames {
			out.event(eventID(b.after+int64(i)+1), frame)
		}
		if !out.flush() {
			st.giveBack(rd, b)
			return
		}
		if b.last {
			st.delivered(rd)
			return
		}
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
		b = st.take(rd)
	}
}

// lossNotices tell an agent that messages were lost, and have it read again what they may have announced.
func lossNotices(lost int64, standalone bool) []*wire.Message {
	if lost == 0 {
		return nil
	}
	notices := []*wire.Message{wire.New(wire.MethodLog, wire.Object{}.WithText("level", "warning").WithText("logger", "mcpbridge").
		With("data", wire.Object{}.WithText("reason", reasonMessagesLost).With("count", wire.Int(lost)).Raw()))}
	for _, capability := range catalog.Capabilities {
		if standalone {
			notices = append(notices, wire.New(catalog.ChangeMethod(capability), nil))
		}
	}
	return notices
}
