// Package activity remembers one tenant's latest calls and refusals, in memory, for the console. Begin with [Log].
// A [Trace] follows a running call, outcome.go reads how it ended, and merge.go adds the records of the other nodes in a
// cluster.
package activity

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits. Past a count the oldest record goes, and a longer text is cut.
const (
	MaxCalls     = 200
	MaxRefusals  = 50
	MaxArguments = 4096
	MaxError     = 2048
	maxText      = 500
)

// Log holds the latest calls and refusals. It is safe for concurrent use, and its zero value is ready to
// use.
type Log struct {
	mu       sync.Mutex
	calls    [MaxCalls]*Call // a ring, by ID
	lastCall int64
	revision int64 // grows with each change of a call
	// watchers counts the consoles that have asked to see arguments.
	watchers int
	refusals []Refusal
}

// Call is one call of a tool.
type Call struct {
	ID      int64     `json:"id"`
	Started time.Time `json:"started"`
	Host    string    `json:"host"`
	Tool    string    `json:"tool"`
	Session string    `json:"session"`
	Agent   string    `json:"agent"`
	User    string    `json:"user,omitempty"`
	// Outcome is "running", "ok", "tool_error", "input_required", "error" for a host's own, or
	// the reason of an error of the bridge's.
	Outcome string  `json:"outcome"`
	Millis  float64 `json:"millis"`
	Progress
	Failure
	// Arguments are kept only while someone asks for them.
	Arguments string `json:"arguments,omitempty"`
	// Node is set for a call that another node took.
	Node string `json:"node,omitempty"`

	revision int64
	// trace is set while the call runs on this node.
	trace *Trace
	// remoteID is the call's ID on the other node.
	remoteID int64
}

// Begin records a call as running, and returns its ID. The log reads the trace until [Log.End] is called.
func (l *Log) Begin(c Call, arguments wire.Raw, trace *Trace) int64 {
	c.Host, c.Tool, c.Agent = cut(c.Host, maxText), cut(c.Tool, maxText), cut(c.Agent, maxText)
	c.Outcome, c.trace = outcomeRunning, trace
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers > 0 {
		c.Arguments = cutJSON(arguments, MaxArguments)
	}
	l.lastCall++
	l.revision++
	c.ID, c.revision = l.lastCall, l.revision
	l.calls[c.ID%MaxCalls] = &c
	return c.ID
}

// End records how a call was answered, and returns its [Outcome].
func (l *Log) End(id int64, response *wire.Message) string {
	outcome := Outcome(response)
	failure := failureOf(response, outcome)
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.calls[id%MaxCalls]
	if c.ID != id {
		return outcome
	}
	l.revision++
	c.Outcome, c.Failure, c.revision = outcome, failure, l.revision
	c.Progress, c.trace = c.trace.progress(), nil
	c.Millis = millis(time.Since(c.Started))
	return outcome
}

// Calls returns the calls that have changed since a revision, and the revision to ask with next.
func (l *Log) Calls(since int64) ([]Call, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var changed []Call
	for id := max(1, l.lastCall-MaxCalls+1); id <= l.lastCall; id++ {
		c := l.calls[id%MaxCalls]
		l.catchUpLocked(c)
		if c.revision > since {
			changed = append(changed, *c)
		}
	}
	return changed, l.revision
}

// catchUpLocked notes the progress that a running call has made since it was last looked at.
func (l *Log) catchUpLocked(c *Call) {
	if c.trace == nil {
		return
	}
	if progress := c.trace.progress(); progress != c.Progress {
		l.revision++
		c.Progress, c.revision = progress, l.revision
	}
}

// Watcher is one console's request to see arguments. It is for one goroutine, and must be switched off
// when the console closes.
type Watcher struct {
	Log *Log
	on  bool
}

// On reports whether it asks for arguments.
func (w *Watcher) On() bool { return w.on }

// Switch starts or stops keeping the arguments of new calls, and reports whether that is a change. When
// the last watcher stops, all arguments are erased.
func (w *Watcher) Switch(on bool) bool {
	if on == w.on {
		return false
	}
	l := w.Log
	l.mu.Lock()
	defer l.mu.Unlock()
	w.on = on
	if on {
		l.watchers++
		return true
	}
	l.watchers--
	for _, c := range l.calls {
		if c != nil && l.watchers == 0 {
			c.Arguments = ""
		}
	}
	return true
}

// Refusal is a host or a request that was turned away. It never holds a credential.
type Refusal struct {
	// Reason is a stable word.
	Reason  string    `json:"reason"`
	Who     string    `json:"who"`
	Message string    `json:"message"`
	Cure    string    `json:"cure"`
	Count   int       `json:"count"`
	Last    time.Time `json:"last"`
	// User is set if the sender is known to be a user.
	User string `json:"user,omitempty"`

	node string // if it is another node's
}

// Refuse records a refusal. A repeated one is only counted, so that it does not crowd out the others.
func (l *Log) Refuse(r Refusal) {
	r.Who, r.Message, r.Cure = cut(r.Who, maxText), cut(r.Message, maxText), cut(r.Cure, maxText)
	r.Count, r.Last = 1, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	isRepeat := func(old Refusal) bool {
		return old.node == "" && old.User == r.User && old.Who == r.Who && old.Message == r.Message
	}
	if i := slices.IndexFunc(l.refusals, isRepeat); i >= 0 {
		r.Count += l.refusals[i].Count
		l.refusals = slices.Delete(l.refusals, i, i+1)
	}
	l.refusals = slices.Insert(l.refusals[:min(len(l.refusals), MaxRefusals-1)], 0, r)
}

// Refusals returns the refusals, newest first.
func (l *Log) Refusals() []Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]Refusal{}, l.refusals...)
}

// cut shortens a text to a limit. It always copies, since even a short text may keep a large message in
// memory.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
