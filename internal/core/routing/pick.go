package routing

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Query describes the agent for which a host is looked up.
type Query struct {
	Session  string // the session's key, which also says who the user is; see [ident.SessionKey]
	Named    bool   // the agent named its session, as opposed to our deriving it
	Location string
	Project  []string        `json:",omitempty"` // in place of a location: the directory that the agent works in, in each spelling
	Instance string          // if set, only the host with this instance and exactly this location is in view
	Within   access.Patterns `json:",omitzero"` // the sessions that the agent may name

	everyone bool
}

// Everyone is the query with which [Table.Watch] reports the hosts of all users.
var Everyone = Query{everyone: true}

// User returns the agent's user, or the empty string.
func (q Query) User() string { return ident.UserOf(q.Session) }

// openTo reports whether the agents of a user, or of none, may know of the host.
// A personal host is its user's alone. A shared host is everyone's, unless its token binds it to sessions:
// those are sessions of no user.
func (e *entry) openTo(user string) bool {
	if e.host.User != "" {
		return user == e.host.User
	}
	return user == "" || e.within == nil
}

// sees reports whether the agent's user, location and instance leave a host in view.
func (q Query) sees(e *entry) bool {
	if !q.everyone && !e.openTo(q.User()) {
		return false
	}
	if q.Instance != "" {
		return e.host.Instance == q.Instance && e.host.Location == q.Location
	}
	return q.SeesLocation(e.host.Location)
}

// lists reports whether a host with these claims shows in the agent's lists. Some agents name
// their session only when they call, so one that names none is shown claiming hosts too.
func (q Query) lists(c *claims) bool { return c.allow(q.Session) || !q.Named && q.mayName(c) }

// mayName reports whether the agent could name a session among the claims.
func (q Query) mayName(c *claims) bool {
	if user := q.User(); user != "" && c != nil && c.user == "" {
		return c.intersect(access.Patterns{ident.SessionKey(user, "*")})
	}
	return c.intersect(q.Within)
}

// Pick returns the host of this name that gets the agent's calls. It waits for one that reloads.
func (t *Table) Pick(ctx context.Context, name string, q Query) (*hostconn.Attached, error) {
	host, _, err := t.PickAndExplain(ctx, name, q)
	return host, err
}

// PickAndExplain is like Pick, and also returns the rules that chose the host.
func (t *Table) PickAndExplain(ctx context.Context, name string, q Query) (*hostconn.Attached, activity.Rules, error) {
	var rules activity.Rules
	host, err := t.waitFor(ctx, func() (e *entry, err error) {
		e, rules, err = t.decideLocked(name, q)
		return e, err
	})
	return host, rules, err
}

// Find is like Pick for one instance, such as the one that holds a task.
func (t *Table) Find(ctx context.Context, id ident.Identity, q Query) (*hostconn.Attached, error) {
	return t.waitFor(ctx, func() (*entry, error) {
		if e := t.findLocked(id, q); e != nil {
			return e, nil
		}
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "the instance of host %q that began this is not connected", id.Name)
	})
}

// Peek is like Pick, but returns nil rather than wait or fail.
func (t *Table) Peek(name string, q Query) *hostconn.Attached {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if e, err := t.chooseLocked(name, q); err == nil && !e.awayLocked() {
		return e.host
	}
	return nil
}

// waitFor returns the host that choose picks, and chooses again for as long as that host is away.
func (t *Table) waitFor(ctx context.Context, choose func() (*entry, error)) (*hostconn.Attached, error) {
	for {
		t.mu.RLock()
		e, err := choose()
		changed, away := t.changed, err == nil && e.awayLocked()
		t.mu.RUnlock()
		if err != nil {
			return nil, err
		}
		if !away {
			return e.host, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t *Table) findLocked(id ident.Identity, q Query) *entry {
	for _, e := range t.byName[id.Name] {
		if e.host.Identity() == id && q.sees(e) && e.claims.allow(q.Session) {
			return e
		}
	}
	return nil
}

// chooseLocked returns the host that gets the agent's calls.
func (t *Table) chooseLocked(name string, q Query) (*entry, error) {
	e, _, err := t.decideLocked(name, q)
	return e, err
}

// decideLocked applies the routing rules, and says which of them decided.
func (t *Table) decideLocked(name string, q Query) (*entry, activity.Rules, error) {
	if id, ok := t.pinnedLocked(q.Session, name); ok && q.Instance == "" {
		if e := t.findLocked(id, q); e != nil {
			return e, activity.ByPin, nil
		}
		return nil, 0, wire.Errorf(wire.CodeBridge, wire.ReasonPinnedHostGone,
			"this session is pinned to instance %s of host %q, which is not there for it; choose again with bridge_use_host",
			wire.Quote(id.Instance), name)
	}
	candidates := t.candidatesLocked(name, q)
	if len(candidates) == 0 {
		return nil, 0, t.noCandidateLocked(name, q)
	}
	if e := q.nearest(candidates); e != nil {
		return e, q.explain(e, candidates, activity.ByProject), nil
	}
	if q.Location != "" {
		// A host at the agent's location comes before one that has no location.
		if i := slices.IndexFunc(candidates, func(e *entry) bool { return e.host.Location != "" }); i >= 0 {
			return candidates[i], q.explain(candidates[i], candidates, activity.ByLocation), nil
		}
	} else if locations := locationsOf(candidates); len(locations) > 1 {
		return nil, 0, wire.Errorf(wire.CodeBridge, wire.ReasonAmbiguousLocation,
			"host %q is attached at several locations (%s); give one with ?location=, or choose with bridge_use_host",
			name, strings.Join(locations, ", ")).With("locations", wire.Marshal(locations))
	}
	return candidates[0], q.explain(candidates[0], candidates, 0), nil
}

// explain returns the rules that chose one of the candidates. ByPlace is the rule that chose its location, if any did.
func (q Query) explain(chosen *entry, candidates []*entry, byPlace activity.Rules) activity.Rules {
	if q.Instance != "" {
		return activity.ByInstance
	}
	rules := byPlace
	if chosen.host.User != "" {
		rules |= activity.ByOwner
	}
	if fit := chosen.claims.fit(q.Session); fit == fitExact {
		rules |= activity.ByClaim
	} else if fit == fitPattern {
		rules |= activity.ByWildcard
	}
	isRival := func(e *entry) bool { return e != chosen && (byPlace == 0 || e.host.Location == chosen.host.Location) }
	if slices.ContainsFunc(candidates, isRival) {
		rules |= activity.ByRank
	}
	return cmp.Or(rules, activity.ByDefault)
}

// candidatesLocked returns the hosts in view that claim the session by name, else those that claim it
// with a wildcard, else those that claim nothing. If any of the user's own hosts serves the session, shared ones are left out.
func (t *Table) candidatesLocked(name string, q Query) []*entry {
	var candidates []*entry
	best := 0
	for _, e := range t.byName[name] {
		if !q.sees(e) {
			continue
		}
		switch score := e.score(q.Session); {
		case score > best:
			candidates, best = []*entry{e}, score
		case score == best && score > 0:
			candidates = append(candidates, e)
		}
	}
	return candidates
}

// score says how well a host suits a session. It is zero if the host's claims leave the session out.
func (e *entry) score(session string) int {
	score := e.claims.fit(session)
	if score != fitNone && e.host.User != "" {
		score += fitExact
	}
	return int(score)
}

// noCandidateLocked says why no host serves the agent. Other users' hosts are left out of that, so that
// the error does not tell who else is online.
func (t *Table) noCandidateLocked(name string, q Query) error {
	own := slices.DeleteFunc(slices.Clone(t.byName[name]), func(e *entry) bool { return !q.mayOwn(e) })
	if slices.ContainsFunc(own, q.sees) {
		return wire.Errorf(wire.CodeBridge, wire.ReasonNotClaimed, "host %q serves only the sessions that it claims, and not this one", name)
	}
	if len(q.Project) > 0 && len(own) > 0 {
		return wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected,
			"host %q is attached only for other projects, and not for %s", name, wire.Quote(q.Project[0]))
	}
	return wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "host %s is not connected", wire.Quote(name))
}

// mayOwn reports whether a host may belong to the agent's user, as far as the credentials of the two tell.
func (q Query) mayOwn(e *entry) bool {
	switch {
	case !e.openTo(q.User()):
		return false
	case e.within != nil:
		return e.within.Allow(e.host.SessionFor(q.Session))
	}
	return q.mayName(e.claims)
}

func locationsOf(entries []*entry) []string {
	var locations []string
	for _, e := range entries {
		if e.host.Location != "" {
			locations = append(locations, e.host.Location)
		}
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// Listed returns the hosts whose tools the agent is shown: all names in order, or only one. Within
// a name, the host that gets the agent's calls comes first.
func (t *Table) Listed(name string, q Query) []*hostconn.Attached {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var hosts []*hostconn.Attached
	for _, name := range t.namesLocked(name) {
		// Without a choice, the agent is still shown the tools, so that its call can tell it why.
		shown := t.candidatesLocked(name, q)
		if e, err := t.chooseLocked(name, q); err == nil {
			shown = []*entry{e}
		}
		for _, e := range t.byName[name] {
			if !q.Named && e.claims != nil && q.sees(e) && q.lists(e.claims) && !slices.Contains(shown, e) {
				shown = append(shown, e)
			}
		}
		for _, e := range shown {
			hosts = append(hosts, e.host)
		}
	}
	return hosts
}

func (t *Table) namesLocked(only string) []string {
	if only != "" {
		return []string{only}
	}
	return slices.Sorted(maps.Keys(t.byName))
}
