package httpconn

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// position is where an event stream can be resumed, and how soon.
type position struct {
	lastID string
	retry  time.Duration
	// endpoint, if set, gets the data of the events that the SSE transport opens with.
	endpoint func(string)
}

// lineFeeds reads a stream whose lines may end in CR, LF or CRLF, and ends them all in LF.
type lineFeeds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterCR {
			kept = append(kept, b)
		}
		l.afterCR = b == '\r'
	}
	return len(kept), err
}

// readEvents calls message with the data of each message event, or with the reason that it was
// skipped, until message returns false or the stream ends. An unfinished event is dropped.
func readEvents(r io.Reader, limit int, at *position, message func([]byte, *wire.BadFrame) bool) {
	lines := wire.NewLines(&lineFeeds{r: r}, limit+len("data: "))
	var data []byte
	var bad *wire.BadFrame
	var skim *wire.Skimmer // It gets the other lines of an event that is too large, since one may have its ID.
	name, id := "", at.lastID
	for {
		line, err := lines.Next()
		if long, ok := errors.AsType[*wire.BadFrame](err); ok {
			bad, long.Cause = long, wire.TooLarge(limit)
			continue
		}
		if err != nil {
			return
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if data == nil {
				data = value
			} else {
				data = append(append(data, '\n'), value...)
			}
			if len(data) > limit || skim != nil || bad != nil && bad.ID == nil {
				skim = cmp.Or(skim, &wire.Skimmer{})
				_, _ = skim.Write(data)
				data, bad = nil, skim.BadFrame(wire.TooLarge(limit))
			}
		case "event":
			name = string(value)
		case "id":
			if len(value) <= wire.MaxIDBytes && !bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }) {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				at.retry = time.Duration(ms) * time.Millisecond
			}
		}
		if len(line) > 0 {
			continue
		}
		at.lastID = id
		if name == "endpoint" && at.endpoint != nil && bad == nil {
			at.endpoint(string(bytes.TrimSpace(data)))
		}
		if (name == "" || name == "message") && (bad != nil || len(bytes.TrimSpace(data)) > 0) && !message(data, bad) {
			return
		}
		data, bad, skim, name = nil, nil, nil, ""
	}
}
