package routing

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// nowLocked returns the time, but later than any that the table has seen, so that what comes later ranks higher
// whatever the nodes' clocks say.
func (t *Table) nowLocked() time.Time {
	t.observeTimeLocked(t.latest.Add(1), time.Now().Round(0))
	return t.latest
}

// observeTimeLocked makes sure that nowLocked returns something later than these times.
func (t *Table) observeTimeLocked(times ...time.Time) {
	t.latest = slices.MaxFunc(append(times, t.latest), time.Time.Compare)
}

// listLocked lists a host, in the place of an earlier socket of its instance if there is one. An error
// says why it is not listed.
func (t *Table) listLocked(e *entry) error {
	namesakes, rank := t.byName[e.host.Name], e.rank
	var old *entry
	sameInstance := func(other *entry) bool { return other.host.Identity() == e.host.Identity() }
	if i := slices.IndexFunc(namesakes, sameInstance); i >= 0 {
		old = namesakes[i]
	}
	cause := ErrReplaced
	switch {
	case old == nil:
	case old.id == e.id: // its node could not be reached for a while
		t.unlistLocked(old)
		old = nil
	case old.excludes(e):
		return ErrTaken
	case e.excludes(old):
		cause = ErrTaken
	case e.replacesLocked(old):
		rank = e.inheritedRank(old.rank)
	default:
		old.inheritRankLocked(e.rank)
		return ErrReplaced
	}
	if e.remote != nil && !rank.Equal(e.rank) {
		e.remote.Inherit(rank)
	}
	e.listed = true
	t.byID[e.id] = e
	t.placeLocked(e, rank)
	if old != nil {
		old.replaced = true
		t.evictLocked(old, cause)
	}
	t.announceLocked(e, e.claims)
	return nil
}

// excludes reports whether e keeps a newer socket from taking its instance, because e serves sessions that the
// other's token does not allow. It does not matter which is away: a refused socket stays listed for a moment.
func (e *entry) excludes(other *entry) bool {
	return other.newerThan(e) && !e.claims.within(other.within)
}

// replacesLocked reports whether e is the one to stay, of two sockets of one instance.
func (e *entry) replacesLocked(other *entry) bool {
	if e.awayLocked() != other.awayLocked() {
		return other.awayLocked()
	}
	return e.newerThan(other)
}

func (e *entry) newerThan(other *entry) bool {
	return cmp.Or(e.since.Compare(other.since), strings.Compare(e.id, other.id)) > 0
}

// inheritedRank returns the rank of a socket whose predecessor had this one: a reload moves no tab.
func (e *entry) inheritedRank(rank time.Time) time.Time {
	if e.focused && e.rank.After(rank) {
		return e.rank
	}
	return rank
}

// inheritRankLocked moves a listed socket to the rank of a predecessor that becomes known only now.
func (e *entry) inheritRankLocked(rank time.Time) {
	rank = e.inheritedRank(rank)
	if !e.listed || rank.Equal(e.rank) {
		return
	}
	if e.remote != nil {
		e.remote.Inherit(rank)
	}
	e.table.placeLocked(e, rank)
	e.table.announceLocked(e, e.claims)
}

// placeLocked lists a host, or moves it, before those of its name that rank lower.
func (t *Table) placeLocked(e *entry, rank time.Time) {
	others := slices.DeleteFunc(t.byName[e.host.Name], func(other *entry) bool { return other == e })
	i, _ := slices.BinarySearchFunc(others, e, func(other, e *entry) int {
		return cmp.Or(rank.Compare(other.rank), e.since.Compare(other.since), strings.Compare(e.id, other.id))
	})
	e.rank = rank
	t.byName[e.host.Name] = slices.Insert(others, i, e)
}

// updateLocked gives a host other claims and another rank.
func (e *entry) updateLocked(claimed *claims, rank time.Time) {
	t, before := e.table, e.claims
	e.claims = claimed
	if !e.listed {
		e.rank = rank
		return
	}
	moved := false
	if !rank.Equal(e.rank) {
		i := slices.Index(t.byName[e.host.Name], e)
		t.placeLocked(e, rank)
		moved = t.byName[e.host.Name][i] != e
	}
	if moved || !before.equal(claimed) {
		t.announceLocked(e, before)
	} else {
		e.exportLocked("")
	}
}

// evictLocked unlists a host and closes its socket for good.
func (t *Table) evictLocked(e *entry, cause error) {
	t.unlistLocked(e)
	e.close(cause)
}

func (e *entry) close(cause error) {
	if e.local != nil {
		e.local.Close(wire.CloseConflict, cause)
	} else {
		e.remote.Evict(cause == ErrTaken) //nolint:errorlint // it is never wrapped
	}
}

func (t *Table) unlistLocked(e *entry) {
	if !e.listed {
		return
	}
	e.listed = false
	if e.unlistTimer != nil {
		e.unlistTimer.Stop()
	}
	if t.byID[e.id] == e {
		delete(t.byID, e.id)
	}
	name := e.host.Name
	t.byName[name] = slices.DeleteFunc(t.byName[name], func(other *entry) bool { return other == e })
	if len(t.byName[name]) == 0 {
		delete(t.byName, name)
	}
	t.announceLocked(e, e.claims)
}

// awayLocked reports whether the host's calls should wait for its next socket.
func (e *entry) awayLocked() bool { return e.handingOver || e.host.Gone() }

// unlistAfterLocked keeps a host that has left listed for a while.
func (e *entry) unlistAfterLocked(wait time.Duration) {
	if !e.listed || e.unlistTimer != nil {
		return
	}
	e.exportLocked("")
	e.unlistTimer = time.AfterFunc(wait, func() {
		e.table.mu.Lock()
		defer e.table.mu.Unlock()
		e.table.unlistLocked(e)
	})
}
