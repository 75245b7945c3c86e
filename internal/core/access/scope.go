package access

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on a scope.
const (
	MaxPatterns  = 256      // in one list
	MaxScopeSize = 32 << 10 // in bytes of JSON
	// MaxOrigin is above the longest scheme, DNS name and port.
	MaxOrigin = 512
)

// Scope is all that a credential may do in its tenant. The zero value allows nothing. One that comes
// from outside must pass through [Scope.Normal].
type Scope struct {
	Attach *Attach `json:"attach,omitzero"`
	Call   *Call   `json:"call,omitzero"`
	Send   *Send   `json:"send,omitzero"`
	// Mint is the making of tokens within this scope, and the listing and revoking of those.
	Mint bool `json:"mint,omitzero"`
	// Administer is all of the above with no bounds, all tokens of the tenant, and its console.
	Administer bool `json:"administer,omitzero"`
	// Metrics is of the whole node, and so is not part of Administer.
	Metrics bool `json:"metrics,omitzero"`
}

// Attach is what a host may be.
type Attach struct {
	Names     Patterns `json:"names,omitzero"`
	Locations Patterns `json:"locations,omitzero"`
	Sessions  Patterns `json:"sessions,omitzero"`
	// Origins, unless nil, are the pages that it must come from. They have no *.
	Origins Patterns `json:"origins,omitzero"`
}

// Any allows everything, and says so in JSON.
var Any = Patterns{"*"}

// Administrator is the scope of a whole tenant.
var Administrator = Scope{Attach: &Attach{Names: Any}, Call: &Call{Tools: Any, Events: Any}, Mint: true, Administer: true}

// Normal checks a scope as people write it, and returns it with nothing left implied. Names, tools and
// events grant access, so a missing list allows none. Locations, sessions and origins restrict it, so a
// missing list allows all.
func (s Scope) Normal() (Scope, error) {
	uses := s.Attach != nil || s.Call != nil || s.Send != nil
	switch {
	case s.Metrics && (uses || s.Mint || s.Administer):
		return s, errors.New("a scope with metrics can have nothing else")
	case s.Administer && uses:
		return s, errors.New("administer has no bounds, so it goes with neither attach nor call nor send; to make tokens within bounds, use mint")
	case s.Administer:
		return Administrator, nil
	case !uses && !s.Metrics:
		return s, errors.New("the scope allows nothing; give it attach, call, send, administer or metrics")
	}
	var badAttach, badCall, badSend error
	if s.Attach != nil {
		s.Attach, badAttach = s.Attach.normal(s.Mint)
	}
	if s.Call != nil {
		s.Call, badCall = s.Call.normal()
	}
	if s.Send != nil {
		badSend = s.Send.check()
	}
	if len(wire.Marshal(s)) > MaxScopeSize {
		return s, fmt.Errorf("the scope is larger than the limit of %d KiB", MaxScopeSize>>10)
	}
	return s, cmp.Or(badAttach, badCall, badSend)
}

func (a Attach) normal(mints bool) (*Attach, error) {
	switch {
	case len(a.Names) == 0:
		return nil, errors.New("attach needs names; * is any that no token owns")
	case a.Origins != nil && a.Sessions == nil && !mints:
		// Otherwise one forgotten field would give a user's page everyone's calls.
		return nil, errors.New("attach with origins needs sessions too: those of the page's user, or * for everyone's")
	}
	checkOrigin := func(origin string) error {
		_, err := Origin(origin)
		return err
	}
	err := cmp.Or(
		a.Names.check("names", checkNamePattern),
		a.Locations.check("locations", ident.CheckLocation),
		a.Sessions.check("sessions", ident.CheckSession),
		a.Origins.check("origins", checkOrigin),
	)
	a.Locations, a.Sessions, a.Origins = a.Locations.Bound(), a.Sessions.Bound(), slices.Clone(a.Origins)
	for i := range a.Origins {
		a.Origins[i], _ = Origin(a.Origins[i])
	}
	return &a, err
}

func (c Call) normal() (*Call, error) {
	if len(c.Tools)+len(c.Events) == 0 {
		return nil, errors.New("call needs tools or events; * is all")
	}
	err := cmp.Or(
		c.Tools.check("tools", qualified("_")),
		c.Events.check("events", qualified(".")),
		c.Sessions.check("sessions", ident.CheckSession),
	)
	return &Call{append(Patterns{}, c.Tools...), append(Patterns{}, c.Events...), c.Sessions.Bound()}, err
}

// qualified refuses a pattern that could match no name on the shared endpoint.
func qualified(separator string) func(string) error {
	return func(pattern string) error {
		if len(pattern) > 2*ident.MaxText || !strings.ContainsAny(pattern, "*"+separator) {
			return fmt.Errorf("%s is not a name such as <host>%s<name>, or <host>%[2]s*", wire.Quote(pattern), separator)
		}
		return nil
	}
}

func (p Patterns) check(list string, each func(string) error) error {
	if len(p) > MaxPatterns {
		return fmt.Errorf("%s has more entries than the limit of %d", list, MaxPatterns)
	}
	for _, pattern := range p {
		if pattern == "" {
			return fmt.Errorf("%s has an empty entry", list)
		}
		if err := each(pattern); err != nil {
			return fmt.Errorf("%s: %w", list, err)
		}
	}
	return nil
}

// Bound returns the patterns, or nil if they allow everything.
func (p Patterns) Bound() Patterns {
	if p.AllowAll("") {
		return nil
	}
	return p
}

// Origin returns an origin as a browser sends it.
func Origin(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(u.Host, "*") || u.User != nil || u.RawQuery != "" ||
		strings.Trim(u.Path, "/") != "" || len(text) > MaxOrigin {
		return "", errors.New("an origin is a scheme and a host, such as https://app.example.com, with no path or wildcard")
	}
	return OriginOf(u), nil
}

// OriginOf returns the origin of a URL, as a browser writes it.
func OriginOf(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// Check refuses a host's name or location. Having none is outside any bound on locations, since
// every agent sees such a host.
func (a *Attach) Check(name, location string) error {
	switch {
	case !a.Names.Allow(name):
		return Forbidden("name", name)
	case a.Locations != nil && (location == "" || !a.Locations.Allow(location)):
		return Forbidden("location", location)
	}
	return nil
}

// Exceeds names a part of the scope that allows something which the other does not, if there is one.
// Both are normal.
func (s Scope) Exceeds(other Scope) string {
	switch {
	case s.Metrics && !other.Metrics:
		return "metrics"
	case s.Administer && !other.Administer:
		return "administer"
	case s.Mint && !other.Mint:
		return "mint"
	case s.Attach != nil && other.Attach == nil:
		return "attach"
	case s.Call != nil && other.Call == nil:
		return "call"
	case s.Send != nil && !other.Sends():
		return "send"
	case s.Send != nil && !other.Administer && !s.Send.Names.within(other.Send.Names):
		return "send.names"
	case s.Attach != nil && !s.Attach.Names.within(other.Attach.Names):
		return "attach.names"
	case s.Attach != nil && !s.Attach.Locations.within(other.Attach.Locations):
		return "attach.locations"
	case s.Attach != nil && !s.Attach.Sessions.within(other.Attach.Sessions):
		return "attach.sessions"
	case s.Attach != nil && !s.Attach.Origins.within(other.Attach.Origins):
		return "attach.origins"
	case s.Call != nil && !s.Call.Tools.within(other.Call.Tools):
		return "call.tools"
	case s.Call != nil && !s.Call.Events.within(other.Call.Events):
		return "call.events"
	case s.Call != nil && !s.Call.Sessions.within(other.Call.Sessions):
		return "call.sessions"
	}
	return ""
}

// within reports whether other allows everything that p does. It matches each pattern as if it were a
// name, since only a * in other can match a * in it.
func (p Patterns) within(other Patterns) bool {
	return other == nil || p != nil && !slices.ContainsFunc(p, func(pattern string) bool { return !other.Allow(pattern) })
}
