package routing

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxFocusAge is ten years, in milliseconds. A focus from before that is as good as none.
const maxFocusAge = 10 * 365 * 24 * 60 * 60 * 1000

// claims is the set of sessions that a host serves, or nil if it has never claimed. It is replaced,
// never changed.
type claims map[string]bool

func newClaims(sessions []string, within access.Patterns) (claims, error) {
	sessions = slices.DeleteFunc(slices.Clone(sessions), func(id string) bool { return id == "" })
	if sessions == nil {
		return nil, nil
	}
	if err := ident.CheckClaims(sessions); err != nil {
		return nil, err
	}
	c := claims{}
	for _, id := range sessions {
		c[id] = true
	}
	if !c.within(within) {
		return nil, access.ErrSession
	}
	return c, nil
}

func (c claims) allow(session string) bool { return c == nil || c[session] }

func (c claims) equal(other claims) bool { return (c == nil) == (other == nil) && maps.Equal(c, other) }

// list returns the sessions in order, or nil for a host that has never claimed.
func (c claims) list() []string {
	if c == nil {
		return nil
	}
	sessions := slices.AppendSeq([]string{}, maps.Keys(c))
	slices.Sort(sessions)
	return sessions
}

// within reports whether the host serves no session outside the patterns.
func (c claims) within(p access.Patterns) bool {
	for session := range c {
		if !p.Allow(session) {
			return false
		}
	}
	return c != nil || p == nil
}

// intersect reports whether the host serves any session that the patterns allow.
func (c claims) intersect(p access.Patterns) bool {
	for session := range c {
		if p.Allow(session) {
			return true
		}
	}
	return c == nil || p == nil
}

// Claimed replaces the host's claims if it lists sessions, and ranks it by when it had the focus.
// That may be a while ago, so that tabs keep their order when they all dial again.
func (e *entry) Claimed(claim wire.Object) error {
	var sessions []string
	if list := claim.Get("sessions"); list.Exists() && json.Unmarshal(list, &sessions) != nil {
		return errors.New("the sessions of a claim must be a list of strings")
	}
	claimed, err := newClaims(sessions, e.within)
	if err != nil {
		return err
	}
	t := e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if claimed == nil {
		claimed = e.claims
	}
	rank := e.rank
	if claim.Get("focused").IsTrue() {
		ago, _ := claim.Get("ago").Int()
		age := time.Duration(min(max(ago, 0), maxFocusAge)) * time.Millisecond
		rank = t.nowLocked().Add(-age)
		e.focused = true
	}
	e.updateLocked(claimed, rank)
	return nil
}
