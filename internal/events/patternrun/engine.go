// Package patternrun runs patterns on the event log: it feeds each its sources, stores its state, and
// commits its outcomes as events.
//
// Begin at [Engine.Create]. Each pattern is a run (run.go) with a goroutine of its own, which repeats
// one step (step.go): read the sources, judge, and commit.
package patternrun

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on the number of patterns. Those that have ended count too, but are removed to make room.
const (
	MaxPatterns = 10_000
	MaxPerOwner = 1000
	// KeepEnded is how long a pattern that has ended can still be inspected.
	KeepEnded = 7 * 24 * time.Hour
)

// Engine runs the patterns of one tenant. It is safe for concurrent use.
type Engine struct {
	hub     *eventlog.Hub
	log     *slog.Logger
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	storing *semaphore.Weighted // held while a pattern is added
	dryRuns *semaphore.Weighted
	memory  *membudget.Holder

	mu   sync.Mutex
	runs map[string]*run // by ID
}

// New resumes the stored patterns. The engine must be closed before the hub.
// Memory, which may be nil, is charged for the events that the patterns hold.
func New(hub *eventlog.Hub, memory *membudget.Holder, log *slog.Logger) (*Engine, error) {
	e := &Engine{
		hub: hub, memory: memory, log: log,
		storing: semaphore.NewWeighted(1), dryRuns: semaphore.NewWeighted(MaxDryRuns), runs: map[string]*run{},
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	var stored []store.Pattern
	err := hub.WithStore(func(s *store.Store) (err error) {
		stored, err = s.Patterns()
		return err
	})
	for _, record := range stored {
		p, bad := pattern.Parse(record.Document)
		if bad != nil { // it stays in the list, so that its owner learns of it
			p, record.Ending, record.Ended = &pattern.Pattern{Name: record.Name}, endingUnreadable, time.Now()
			if !json.Valid(record.Document) { // it is shown as JSON
				record.Document = wire.Empty
			}
			log.Error("a stored pattern cannot be read", "name", record.Name, "error", bad)
		}
		e.start(e.newRun(record, p))
	}
	return e, err
}

// Close stores the state of every pattern, and stops them.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.running.Wait()
}

func (e *Engine) start(r *run) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil { // it goes on after the restart
		r.release()
		return
	}
	e.runs[r.record.ID] = r
	e.running.Go(r.work)
}

// all returns the runs that are wanted, the oldest first.
func (e *Engine) all(wanted func(*run) bool) []*run {
	e.mu.Lock()
	runs := slices.Collect(maps.Values(e.runs))
	e.mu.Unlock()
	runs = slices.DeleteFunc(runs, func(r *run) bool { return !wanted(r) })
	slices.SortFunc(runs, func(a, b *run) int {
		return cmp.Or(a.record.Created.Compare(b.record.Created),
			strings.Compare(a.record.Name, b.record.Name), strings.Compare(a.record.ID, b.record.ID))
	})
	return runs
}

func (e *Engine) byID(id string) *run {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.runs[id]
}

func (e *Engine) byName(owner, name string) *run {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.runs {
		if r.record.Owner == owner && r.record.Name == name {
			return r
		}
	}
	return nil
}

// Find returns the ID of a session's pattern. An owner that named no session loses its session with its
// connection, so its pattern is also found by its ID, which only that owner was told.
func (e *Engine) Find(session, name string) (id string, err error) {
	if r := e.byName(session, name); r != nil {
		return r.record.ID, nil
	} else if r := e.byID(name); r != nil && r.isInheritedBy(session) {
		return name, nil
	}
	return "", wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownPattern, "this session has no pattern %s", wire.Quote(name))
}

// Inherit lets a subscription to outcomes that gives such an ID for a name act as that pattern's owner.
func (e *Engine) Inherit(sub *eventlog.Subscription) {
	if sub.Host != eventlog.OwnHost {
		return
	}
	if r := e.byID(sub.Arguments.Get("name").Text()); r != nil && r.isInheritedBy(sub.Query.Session) && r.pattern.Session == "" {
		sub.Query, sub.Arguments = r.owner(), sub.Arguments.Object().WithText("name", r.record.Name).Raw()
	}
}

// parse reads a document, and checks what of its sources needs no host.
func parse(document []byte) (*pattern.Pattern, error) {
	p, err := pattern.Parse(document)
	if mistake, ok := errors.AsType[*pattern.Mistake](err); ok {
		return nil, badPattern(mistake.Path, mistake.Problem)
	}
	for _, source := range p.Sources {
		switch host, name, _ := strings.Cut(source.Event, "."); {
		case ident.CheckName(host) != nil || ident.CheckEventName(name) != nil:
			return nil, badPattern(source.Path,
				fmt.Sprintf("there is no event type %s: names have the form <host>.<name>", wire.Quote(source.Event)))
		case host == eventlog.OwnHost:
			return nil, badPattern(source.Path, "a pattern cannot follow the outcomes of patterns; nest their operators instead")
		}
	}
	return p, nil
}

func badPattern(path, problem string) error {
	mistake := &pattern.Mistake{Path: path, Problem: problem}
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonBadPattern, "%v", mistake).With("path", wire.String(path))
}

// sourceError adds to the error of a source the path of its step.
func sourceError(source pattern.Source, err error) error {
	if eventlog.IsFinal(err) {
		return badPattern(source.Path, err.Error())
	}
	return fmt.Errorf("%s: %w", source.Path, err)
}

func subscription(source pattern.Source, owner routing.Query) eventlog.Subscription {
	host, name, _ := strings.Cut(source.Event, ".")
	return eventlog.Subscription{Host: host, Name: name, KnownAs: source.Event, Arguments: source.Arguments, Query: owner}
}

// Create returns once every source is subscribed to and the pattern is stored. Creating the same
// document again while it is active changes nothing.
func (e *Engine) Create(ctx context.Context, owner routing.Query, document []byte) (*Summary, error) {
	p, err := parse(document)
	if err != nil {
		return nil, err
	}
	record := store.Pattern{
		ID:    "pattern~" + rand.Text(),
		Owner: owner.Session, Named: owner.Named, Location: owner.Place(), Name: p.Name, Document: compact(document),
	}
	if same, err := e.conflict(record); same != nil || err != nil {
		return same, err
	}
	if expiry := p.Expiry(time.Now()); !expiry.IsZero() && (!expiry.After(time.Now()) || time.Until(expiry) > pattern.MaxLifetime) {
		return nil, badPattern("expires", fmt.Sprintf("must be within the next %d days; it is now %s",
			pattern.MaxLifetime/(24*time.Hour), time.Now().UTC().Format(time.RFC3339)))
	}
	r := e.newRun(record, p)
	if limit := e.memory.Limit(); !limit.Fits(r.cost()) {
		r.stop()
		return nil, limit.Refusal()
	}
	var same *Summary
	err = r.begin(ctx)
	if err == nil {
		same, err = e.add(ctx, r)
	}
	if same != nil || err != nil {
		r.stop()
		r.release()
		return same, err
	}
	return new(r.summary()), nil
}

// conflict returns the active pattern that is the same as record, or an error for one that only has its name.
func (e *Engine) conflict(record store.Pattern) (*Summary, error) {
	old := e.byName(record.Owner, record.Name)
	switch {
	case old == nil || old.ended():
		return nil, nil
	case bytes.Equal(old.record.Document, record.Document) && old.record.Location == record.Location:
		return new(old.summary()), nil
	}
	return nil, badPattern("name", "another pattern of this name is active, and patterns cannot be changed; delete it, or choose another name")
}

func (e *Engine) add(ctx context.Context, r *run) (*Summary, error) {
	if e.storing.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer e.storing.Release(1)
	if same, err := e.conflict(r.record); same != nil || err != nil {
		return same, err
	}
	if old := e.byName(r.record.Owner, r.record.Name); old != nil {
		if err := e.remove(old); err != nil {
			return nil, err
		}
	}
	if err := e.makeRoom(MaxPerOwner, func(other *run) bool { return other.record.Owner == r.record.Owner }); err != nil {
		return nil, err
	} else if err := e.makeRoom(MaxPatterns, func(*run) bool { return true }); err != nil {
		return nil, err
	}
	snapshot, err := r.feed.Snapshot()
	if err == nil {
		err = e.hub.WithStore(func(s *store.Store) error { return s.PutPattern(r.record, snapshot) })
	}
	if err == nil {
		e.start(r)
	}
	return nil, err
}

// makeRoom makes room for one more among the runs that pass a test. If they have reached the limit,
// it removes the oldest that has ended, or fails.
func (e *Engine) makeRoom(limit int, among func(*run) bool) error {
	count := 0
	e.mu.Lock()
	for _, r := range e.runs {
		if among(r) {
			count++
		}
	}
	e.mu.Unlock()
	if count < limit {
		return nil
	}
	if ended := e.all(func(r *run) bool { return among(r) && r.ended() }); len(ended) > 0 {
		return e.remove(ended[0])
	}
	return wire.Exhausted("patterns", limit)
}

var errUnknown = wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownPattern, "there is no such pattern")

// Delete returns once the pattern can have no further outcome.
func (e *Engine) Delete(id string) error {
	r := e.byID(id)
	if r == nil {
		return errUnknown
	}
	return e.remove(r)
}

func (e *Engine) remove(r *run) error {
	if err := e.hub.WithStore(func(s *store.Store) error { return s.DeletePattern(r.record.ID) }); err != nil {
		return err
	}
	r.stop()
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.runs, r.record.ID)
	return nil
}
