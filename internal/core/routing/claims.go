package routing

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxFocusAge is ten years, in milliseconds. A focus from before that is as good as none.
const maxFocusAge = 10 * 365 * 24 * 60 * 60 * 1000

// claims are the sessions that a host serves. They are nil if it has never claimed, and are replaced,
// never changed.
type claims struct {
	sessions map[string]bool // all claims, as they were written
	patterns []string        // those of them that have a wildcard
	user     string          // set for a personal host, whose claims are plain IDs and not keys
}

// fit says how closely a host's claims name a session. The session's calls go to the hosts that fit best.
type fit int

const (
	fitNone fit = iota
	fitUnclaimed
	fitPattern
	fitExact
)

func newClaims(host ident.Labels, sessions []string, within access.Patterns) (*claims, error) {
	sessions = slices.DeleteFunc(slices.Clone(sessions), func(id string) bool { return id == "" })
	if sessions == nil {
		return nil, nil
	}
	if err := ident.CheckClaims(sessions); err != nil {
		return nil, err
	}
	c := &claims{sessions: map[string]bool{}, user: host.User}
	for _, id := range sessions {
		c.sessions[id] = true
		if strings.Contains(id, "*") {
			c.patterns = append(c.patterns, id)
		}
	}
	if !c.within(within) {
		return nil, access.ErrSession
	}
	return c, nil
}

func (c *claims) fit(session string) fit {
	if c == nil {
		return fitUnclaimed
	}
	if c.user != "" {
		session = ident.IDOf(session)
	}
	switch {
	case c.sessions[session]:
		return fitExact
	case glob.Any(c.patterns, session):
		return fitPattern
	}
	return fitNone
}

// key returns the key of a session that is claimed.
func (c *claims) key(claimed string) string {
	if c.user == "" {
		return claimed
	}
	return ident.SessionKey(c.user, claimed)
}

func (c *claims) allow(session string) bool { return c.fit(session) != fitNone }

func (c *claims) equal(other *claims) bool {
	if c == nil || other == nil {
		return c == other
	}
	return maps.Equal(c.sessions, other.sessions)
}

// list returns the sessions in order, or nil for a host that has never claimed.
func (c *claims) list() []string {
	if c == nil {
		return nil
	}
	sessions := slices.AppendSeq([]string{}, maps.Keys(c.sessions))
	slices.Sort(sessions)
	return sessions
}

// within reports whether the host serves no session outside the patterns. This also holds for a claim
// with a wildcard, since only a * in a pattern matches the claim's own *.
func (c *claims) within(p access.Patterns) bool {
	if c == nil {
		return p == nil
	}
	for session := range c.sessions {
		if !p.Allow(session) {
			return false
		}
	}
	return true
}

// intersect reports whether one of the host's claims lies within the patterns, or one of them within a claim.
func (c *claims) intersect(p access.Patterns) bool {
	if c == nil || p == nil {
		return true
	}
	for session := range c.sessions {
		if p.Allow(session) {
			return true
		}
	}
	return slices.ContainsFunc(p, c.allow)
}

// Claimed replaces the host's claims if it lists sessions, and ranks it by when it had the focus.
// That may be a while ago, so that tabs keep their order when they all dial again.
// With keepImplied, the host also keeps the sessions that its token spells out.
func (e *entry) Claimed(claim wire.Object) error {
	var sessions []string
	if list := claim.Get("sessions"); list.Exists() && json.Unmarshal(list, &sessions) != nil {
		return errors.New("the sessions of a claim must be a list of strings")
	}
	if sessions != nil && claim.Get("keepImplied").IsTrue() {
		sessions = append(sessions, e.within.Exact()...)
	}
	claimed, err := newClaims(e.host.Labels, sessions, e.within)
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
