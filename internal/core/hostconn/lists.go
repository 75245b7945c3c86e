package hostconn

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// ListAge is how old a cached list may be before its use has it read again in the background.
	// Many servers change their resources without announcing it.
	ListAge = 30 * time.Second
	// ListWait is how long after a change readers wait for the new list, rather than get the old.
	ListWait = time.Second
	// listPause lies between two rounds of reading, however often a host announces changes.
	listPause = 50 * time.Millisecond
)

// lists is the cache of what a host offers.
type lists struct {
	// startReader starts the goroutine that reads the lists.
	startReader func()

	mu      sync.Mutex
	current []cachedList // in the order of catalog.AllKinds
	read    time.Time
	stale   map[string]bool // by capability; true if the host announced the change
	fresh   chan struct{}   // closed when no announced change waits to be read
	// deadline is when callers stop waiting for fresh.
	deadline time.Time
	relisten bool
	// readings has the lists that are being read or have failed, and retries those to be read again.
	readings map[string]*listReading // by their kind's field
	retries  []catalog.Kind
	// lateChanges are the capabilities whose lists were found changed after the reader had moved on.
	lateChanges []string
	// pending is true when there is something to read.
	pending bool
	// reading is true while that goroutine runs, and before the host is ready.
	reading bool
	closed  bool
}

// cachedList is a list as it was last read, and the bytes that it is charged.
type cachedList struct {
	list *catalog.List
	size int
}

// noEntries stands for every list that has not been read.
var noEntries = &catalog.List{}

func (l *lists) init(keep func()) {
	l.startReader, l.reading = keep, true
	l.stale = map[string]bool{}
	l.readings = map[string]*listReading{}
	l.current = slices.Repeat([]cachedList{{list: noEntries}}, len(catalog.AllKinds))
}

func (l *lists) cachedLocked(kind catalog.Kind) *cachedList {
	return &l.current[slices.Index(catalog.AllKinds, kind)]
}

func (l *lists) invalidate(capability string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stale[capability] = true
	if l.fresh == nil {
		l.fresh, l.deadline = make(chan struct{}), time.Now().Add(ListWait)
	}
	l.startReaderLocked()
}

// refreshLocked has every list read again. Agents are told only of those that turn out to differ.
func (l *lists) refreshLocked() {
	for _, capability := range catalog.AllCapabilities {
		if !l.stale[capability] {
			l.stale[capability] = false
		}
	}
	l.read = time.Now()
	l.startReaderLocked()
}

// listenAgain renews the subscription to a stateless host's list changes. It is needed when that
// subscription ends, and when any other does: go-sdk then forgets this one too.
func (l *lists) listenAgain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.relisten = true
	l.refreshLocked()
}

// startReaderLocked starts the goroutine that reads the stale lists, unless it is running.
func (l *lists) startReaderLocked() {
	l.pending = true
	if !l.reading && !l.closed {
		l.reading = true
		l.startReader()
	}
}

// due reports whether there is something to read. If not, the goroutine that asks must end.
func (l *lists) due() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reading = l.pending && !l.closed
	return l.reading
}

func (l *lists) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, r := range l.readings {
		if r.retry != nil {
			r.retry.Stop()
		}
	}
}

// Cached returns a list as it was last read.
func (h *Local) Cached(kind catalog.Kind) *catalog.List {
	h.lists.mu.Lock()
	defer h.lists.mu.Unlock()
	return h.lists.cachedLocked(kind).list
}

// Stale reports whether the host has announced a change that is still to be read.
func (h *Local) Stale() bool {
	h.lists.mu.Lock()
	defer h.lists.mu.Unlock()
	return h.lists.fresh != nil
}

// List is like Cached, but waits briefly for a change that the host has just announced.
func (h *Local) List(ctx context.Context, kind catalog.Kind) *catalog.List {
	l := &h.lists
	l.mu.Lock()
	fresh, deadline := l.fresh, l.deadline
	if time.Since(l.read) > ListAge {
		l.refreshLocked()
	}
	l.mu.Unlock()
	if fresh != nil {
		select {
		case <-fresh:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
		}
	}
	return h.Cached(kind)
}

func (h *Local) readFirstLists() {
	h.listenForChanges()
	h.lists.mu.Lock()
	h.lists.refreshLocked()
	h.lists.mu.Unlock()
	h.readStaleLists(func(kind catalog.Kind) time.Duration {
		if kind == catalog.Tools { // A host that is listed without its tools would fail the calls that wait for it.
			return OpenTimeout
		}
		return firstListWait
	})
}

func (h *Local) keepListsCurrent() {
	for !h.Gone() && h.lists.due() {
		for _, capability := range h.readStaleLists(func(catalog.Kind) time.Duration { return ListWait }) {
			h.observer.ListChanged(capability)
		}
		h.observer.Touched()
		select {
		case <-h.ctx.Done():
		case <-time.After(listPause):
		}
	}
}

// readStaleLists reads the lists that are stale, and returns the capabilities whose change agents should
// hear of. It waits for each list only as long as patience says.
func (h *Local) readStaleLists(patience func(catalog.Kind) time.Duration) (changed []string) {
	l := &h.lists
	l.mu.Lock()
	stale, relisten, retries := l.stale, l.relisten, l.retries
	changed = l.lateChanges
	l.retries, l.lateChanges = nil, nil
	l.stale, l.relisten, l.pending = map[string]bool{}, false, false
	l.mu.Unlock()
	if relisten {
		h.listenForChanges()
	}
	for _, kind := range catalog.AllKinds {
		announced, isStale := stale[kind.Capability]
		// Tools are tried regardless: a host written by hand may have announced nothing.
		wanted := isStale && (kind == catalog.Tools || h.Offers(kind.Capability))
		if !wanted && !slices.Contains(retries, kind) {
			continue
		}
		if differs, inTime := h.readListWithin(kind, patience(kind)); differs || announced && inTime {
			changed = append(changed, kind.Capability)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fresh != nil && !slices.Contains(slices.Collect(maps.Values(l.stale)), true) {
		close(l.fresh)
		l.fresh = nil
	}
	slices.Sort(changed)
	return slices.Compact(changed)
}

// readList reads one list, and reports whether it differs from the cached one. If reading fails, the
// cached one stays.
func (h *Local) readList(kind catalog.Kind) (differs bool, err error) {
	size := 0
	readPage := func(ctx context.Context, method string, params wire.Object) (page *wire.Message, err error) {
		if kind == catalog.Events {
			page, err = h.RequestEvents(ctx, method, params, "")
		} else {
			page, err = h.request(ctx, method, params)
		}
		if err == nil {
			// A list keeps its pages, and a copy of each entry under its shared name.
			cost := 2*page.Footprint() + recordOverhead*len(page.Body.Get(kind.Field).Items())
			size += cost
			h.described.Add(cost)
		}
		return page, err
	}
	source := catalog.Source{Name: h.Name, NameLength: h.config.NameLength, Call: readPage, CompileSchema: schema.Checker}
	list, err := source.Read(h.ctx, kind)
	if err != nil {
		h.described.Add(-size)
		return false, err
	}
	h.lists.mu.Lock()
	cached := h.lists.cachedLocked(kind)
	old := cached.list
	differs = !list.Equal(old)
	// Lists are read again every ListAge. If nothing has changed, the old one stays, and with it its search index.
	if differs || !slices.Equal(list.Withheld, old.Withheld) {
		cached.list = list
	}
	h.described.Add(-cached.size)
	cached.size = size
	h.lists.mu.Unlock()
	if !slices.Equal(list.Withheld, old.Withheld) {
		for _, w := range list.Withheld {
			h.log.Warn("an entry is withheld from agents", "list", kind.Field, "name", wire.Quote(w.Name), "reason", w.Reason)
			h.sendNotice(wire.New(wire.MethodWithheld, wire.Object{}.
				WithText("list", kind.Field).With("name", wire.String(w.Name)).WithText("reason", w.Reason)))
		}
	}
	return differs, nil
}

// listenForChanges opens, or replaces, the subscription to a stateless host's list changes.
func (h *Local) listenForChanges() {
	var filter wire.Object
	for _, capability := range catalog.AllCapabilities {
		if h.Server.Stateless() && h.Offers(capability, "listChanged") {
			filter = filter.With(capability+"ListChanged", wire.True)
		}
	}
	if filter == nil {
		return
	}
	if h.changes != nil {
		h.changes.close()
	}
	var err error
	h.changes, err = h.listen(h.ctx, h.Server.Request(wire.MethodListen, nil), filter)
	if err != nil && !h.Gone() {
		h.log.Warn("the host refused to announce its list changes", "error", wire.Quote(err.Error()))
	}
}
