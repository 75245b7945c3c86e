package streamable

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// requestIDs finds the IDs of the requests in a body that is written to it, which may be a batch.
type requestIDs struct {
	ids           []wire.Raw
	opened, batch bool
	item          wire.Skimmer
}

func (a *requestIDs) Write(p []byte) (int, error) {
	rest := p
	if !a.opened {
		rest = bytes.TrimLeft(p, " \t\r\n")
		a.opened = len(rest) > 0
		rest, a.batch = bytes.CutPrefix(rest, []byte("["))
	}
	if !a.batch {
		return a.item.Write(p)
	}
	for part := range bytes.SplitAfterSeq(rest, []byte("}")) {
		_, _ = a.item.Write(part)
		if !a.item.Within() {
			a.endItem()
		}
	}
	return len(p), nil
}

// endItem takes the message that has been written since the last one.
func (a *requestIDs) endItem() {
	if found := a.item.BadFrame(nil); found.Request && found.ID != nil && len(a.ids) < MaxBatch {
		a.ids = append(a.ids, found.ID)
	}
	a.item = wire.Skimmer{}
}

// forwardProgress is how far the response to a forwarded request has been passed on.
type forwardProgress struct {
	requestIDs      // the requests that have no answer yet
	began      bool // the status has been written
	events     bool // the response is an event stream
	newlines   int  // how many end the response so far; two end an event
	line       wire.Skimmer
}

// note takes a part of an event stream, and strikes off the requests that it answers.
func (p *forwardProgress) note(part []byte) {
	for line := range bytes.Lines(part) {
		_, _ = p.line.Write(line)
		if line[0] != '\n' {
			p.newlines = 0
		}
		if line[len(line)-1] != '\n' {
			continue
		}
		if found := p.line.BadFrame(nil); found.Response {
			if i := slices.IndexFunc(p.ids, func(id wire.Raw) bool { return id.Key() == found.ID.Key() }); i >= 0 {
				p.ids = slices.Delete(p.ids, i, i+1)
			}
		}
		p.newlines, p.line = p.newlines+1, wire.Skimmer{}
	}
}

// fail answers each request that is left, unless the response has stopped within a message.
func (p *forwardProgress) fail(w http.ResponseWriter, cause error) {
	var failures []wire.Raw
	for _, id := range p.ids {
		failures = append(failures, wire.Failure(cause).WithID(id).Encode())
	}
	switch {
	case p.events && p.newlines >= 2:
		for _, failure := range failures {
			(&output{w: w}).write(appendEvent(nil, failure))
		}
	case p.began:
	case failures == nil:
		Refuse(w, http.StatusBadGateway, cause)
	case p.batch:
		writeJSON(w, http.StatusOK, wire.Array(failures))
	default:
		writeJSON(w, http.StatusOK, failures[0])
	}
}
