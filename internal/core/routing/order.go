package routing

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// now is the time, but later than any that the table has seen, so that what comes later ranks higher
// whatever the nodes' clocks say. Table.mu is held.
func (t *Table) now() time.Time {
	t.witness(t.latest.Add(1), time.Now().Round(0))
	return t.latest
}

func (t *Table) witness(times ...time.Time) {
	t.latest = slices.MaxFunc(append(times, t.latest), time.Time.Compare)
}

// list lists a host, in the place of an earlier socket of its instance if there is one. An error
// says why it is not listed. Table.mu is held.
func (t *Table) list(e *entry) error {
	namesakes, rank := t.byName[e.host.Name], e.rank
	var old *entry
	if i := slices.IndexFunc(namesakes, func(other *entry) bool { return other.host.Identity() == e.host.Identity() }); i >= 0 {
		old = namesakes[i]
	}
	cause := ErrReplaced
	switch {
	case old == nil:
	case old.id == e.id: // its node could not be reached for a while
		t.unlist(old)
		old = nil
	case old.bars(e):
		return ErrTaken
	case e.bars(old):
		cause = ErrTaken
	case e.replaces(old):
		rank = e.inherits(old.rank)
	default:
		old.succeed(e.rank)
		return ErrReplaced
	}
	if e.remote != nil && !rank.Equal(e.rank) {
		e.remote.Inherit(rank)
	}
	e.listed, t.byID[e.id] = true, e
	if t.place(e, rank); old != nil {
		old.replaced = true
		t.evict(old, cause)
	}
	t.announce(e, e.claims)
	return nil
}

// bars reports whether e had an instance first, with sessions that the other's token does not allow.
// It does not matter which is away: one that has been refused stays listed for a moment.
func (e *entry) bars(other *entry) bool { return other.after(e) && !e.claims.within(other.within) }

// replaces reports whether e is the one to stay, of two sockets of one instance.
func (e *entry) replaces(other *entry) bool {
	if e.away() != other.away() {
		return other.away()
	}
	return e.after(other)
}

func (e *entry) after(other *entry) bool {
	return cmp.Or(e.since.Compare(other.since), strings.Compare(e.id, other.id)) > 0
}

// inherits returns the rank of a socket whose predecessor had this one: a reload moves no tab.
func (e *entry) inherits(rank time.Time) time.Time {
	if e.focused && e.rank.After(rank) {
		return e.rank
	}
	return rank
}

// succeed moves a listed socket to the rank of a predecessor that becomes known only now. Table.mu is held.
func (e *entry) succeed(rank time.Time) {
	if rank = e.inherits(rank); !e.listed || rank.Equal(e.rank) {
		return
	}
	if e.remote != nil {
		e.remote.Inherit(rank)
	}
	e.table.place(e, rank)
	e.table.announce(e, e.claims)
}

// place lists a host, or moves it, before those of its name that rank lower. Table.mu is held.
func (t *Table) place(e *entry, rank time.Time) {
	others := slices.DeleteFunc(t.byName[e.host.Name], func(other *entry) bool { return other == e })
	i, _ := slices.BinarySearchFunc(others, e, func(other, e *entry) int {
		return cmp.Or(rank.Compare(other.rank), e.since.Compare(other.since), strings.Compare(e.id, other.id))
	})
	e.rank, t.byName[e.host.Name] = rank, slices.Insert(others, i, e)
}

// change gives a host other claims and another rank. Table.mu is held.
func (e *entry) change(claimed claims, rank time.Time) {
	t, before := e.table, e.claims
	if e.claims = claimed; !e.listed {
		e.rank = rank
		return
	}
	moved := false
	if !rank.Equal(e.rank) {
		i := slices.Index(t.byName[e.host.Name], e)
		t.place(e, rank)
		moved = t.byName[e.host.Name][i] != e
	}
	if moved || !before.equal(claimed) {
		t.announce(e, before)
	} else {
		e.export("")
	}
}

// evict unlists a host and closes its socket for good. Table.mu is held.
func (t *Table) evict(e *entry, cause error) {
	t.unlist(e)
	e.close(cause)
}

func (e *entry) close(cause error) {
	if e.local != nil {
		e.local.Close(wire.CloseConflict, cause)
	} else {
		e.remote.Evict(cause == ErrTaken) //nolint:errorlint // it is never wrapped
	}
}

func (t *Table) unlist(e *entry) {
	if !e.listed {
		return
	}
	e.listed = false
	if e.waiting != nil {
		e.waiting.Stop()
	}
	if t.byID[e.id] == e {
		delete(t.byID, e.id)
	}
	name := e.host.Name
	if t.byName[name] = slices.DeleteFunc(t.byName[name], func(other *entry) bool { return other == e }); len(t.byName[name]) == 0 {
		delete(t.byName, name)
	}
	t.announce(e, e.claims)
}

// away reports whether the host's calls should wait for its next socket. Table.mu is held.
func (e *entry) away() bool { return e.held || e.host.Gone() }

// await keeps a host that has left listed for a while. Table.mu is held.
func (e *entry) await(wait time.Duration) {
	if !e.listed || e.waiting != nil {
		return
	}
	e.export("")
	e.waiting = time.AfterFunc(wait, func() {
		e.table.mu.Lock()
		defer e.table.mu.Unlock()
		e.table.unlist(e)
	})
}
