// Package conversation keeps track of the conversations that use a tenant's bridge, for people to look at.
// Routing does not depend on it.
//
// A [Log] is told of each request and each open stream. [Live] turns the records of one or more nodes into the
// list of conversations that are going on.
package conversation

import (
	"container/list"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxRecords is how many sessions a tenant's log holds on one node. The one that was used longest ago makes way.
	MaxRecords = 10_000
	// Idle is how long a conversation with no open stream counts as live after its last request.
	Idle = time.Hour
	// sweepEvery is how often the records of conversations that are over are dropped.
	sweepEvery = time.Minute
	// maxName bounds the name of an agent or a tool in a record.
	maxName = 128
)

// Key identifies a session. Two credentials may use the same session ID.
type Key struct{ Principal, Session string }

// Record is what one node knows of one session. It crosses between nodes as JSON.
type Record struct {
	Key
	// Connection is the session that was derived for the process or MCP session in which this one was named, if any.
	// A conversation is live for as long as that is.
	Connection string
	Agent      string
	Directory  string
	// Location and Project are those of the agent's routing query. They say which hosts it could be pinned to.
	Location string
	Project  []string
	Calls    int // how many tools it has called
	LastTool string
	LastCall time.Time
	LastSeen time.Time
	Streams  int       // how many are open
	Closed   time.Time // when its last stream or its MCP session ended
}

// Request describes a request of an agent.
type Request struct {
	Key
	Connection string
	ClientInfo wire.Raw
	Directory  string
	Location   string
	Project    []string
	Tool       string // empty unless it calls one
}

// Log is safe for concurrent use. The zero value is empty.
type Log struct {
	// Clustered keeps the record of an ended conversation for all of [Idle]. Another node may have seen its
	// requests but not its end, and [Live] needs both.
	Clustered bool

	mu    sync.Mutex
	byKey map[Key]*list.Element
	swept time.Time
	order list.List // of *Record, the most recently used first
}

// Note records a request.
func (l *Log) Note(request Request) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.useLocked(request.Key)
	r.LastSeen = now
	if request.Tool != "" {
		r.Calls++
		r.LastCall = now
		set(&r.LastTool, shortened(request.Tool))
	}
	// A command in an agent's shell may act in the agent's conversation, but does not take it over.
	if r.Agent != "" && (r.Connection == request.Connection || l.hasStreamLocked(r)) {
		return
	}
	set(&r.Connection, request.Connection)
	set(&r.Agent, shortened(request.ClientInfo.Get("name").Text()))
	set(&r.Directory, request.Directory)
	set(&r.Location, request.Location)
	if !slices.Equal(r.Project, request.Project) {
		r.Project = make([]string, len(request.Project)) // Copies of the record share the old one.
		for i, path := range request.Project {
			r.Project[i] = strings.Clone(path)
		}
	}
}

// set stores a copy of text, which may be part of a large message.
func set(field *string, text string) {
	if *field != text {
		*field = strings.Clone(text)
	}
}

func shortened(name string) string { return strings.ToValidUTF8(name[:min(len(name), maxName)], "") }

func (l *Log) hasStreamLocked(r *Record) bool {
	connection := l.byKey[Key{r.Principal, r.Connection}]
	return r.Streams > 0 || connection != nil && connection.Value.(*Record).Streams > 0
}

// useLocked returns the record of a session, which it makes if there is none.
func (l *Log) useLocked(key Key) *Record {
	if element := l.byKey[key]; element != nil {
		l.order.MoveToFront(element)
		return element.Value.(*Record)
	}
	if l.byKey == nil {
		l.byKey = map[Key]*list.Element{}
	}
	if time.Since(l.swept) >= sweepEvery {
		l.sweepLocked()
	}
	if len(l.byKey) >= MaxRecords {
		delete(l.byKey, l.order.Remove(l.order.Back()).(*Record).Key)
	}
	r := &Record{Key: Key{key.Principal, strings.Clone(key.Session)}}
	l.byKey[r.Key] = l.order.PushFront(r)
	return r
}

// sweepLocked drops the conversations that have been over for a while. One that has only just lost its
// stream may be about to open another.
func (l *Log) sweepLocked() {
	l.swept = time.Now()
	keep := sweepEvery
	if l.Clustered {
		keep = Idle
	}
	var over []*list.Element
	for _, element := range l.byKey {
		r := element.Value.(*Record)
		var connection Record
		if found := l.byKey[Key{r.Principal, r.Connection}]; found != nil {
			connection = *found.Value.(*Record)
		}
		lastSign := slices.MaxFunc([]time.Time{r.LastSeen, r.Closed, connection.Closed}, time.Time.Compare)
		if !isLive(*r, connection) && time.Since(lastSign) >= keep {
			over = append(over, element)
		}
	}
	for _, element := range over {
		delete(l.byKey, l.order.Remove(element).(*Record).Key)
	}
}

// Attend records that a connection has a stream open, until leave is called.
func (l *Log) Attend(connection Key) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.useLocked(connection)
	r.Streams++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		r.Streams--
		r.Closed = time.Now()
	}
}

// Close records that a connection has ended.
func (l *Log) Close(connection Key) { l.Attend(connection)() }

// Records returns a copy of the log.
func (l *Log) Records() []Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	records := make([]Record, 0, l.order.Len())
	for element := l.order.Front(); element != nil; element = element.Next() {
		records = append(records, *element.Value.(*Record))
	}
	return records
}
