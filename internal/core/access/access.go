// Package access says what a credential may do. Begin with [Scope], which has an [Attach] part for hosts and a
// [Call] part for agents.
//
// Each part is made of [Patterns], in which * is any run of characters. A nil list allows everything, and
// an empty one nothing.
package access

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// DefaultTenant is the tenant of whoever names none.
const DefaultTenant = "default"

// Patterns is a list of patterns.
type Patterns []string

// Allow reports whether a name is allowed.
func (p Patterns) Allow(name string) bool { return p == nil || glob.Any(p, name) }

// AllowAll reports whether every name with a prefix is allowed.
func (p Patterns) AllowAll(prefix string) bool {
	return p == nil || slices.ContainsFunc(p, func(pattern string) bool {
		return strings.HasSuffix(pattern, "*") && glob.Any([]string{pattern}, prefix)
	})
}

// AllowSome reports whether any name with a prefix is allowed.
func (p Patterns) AllowSome(prefix string) bool {
	return p == nil || slices.ContainsFunc(p, func(pattern string) bool {
		fixed, _, wild := strings.Cut(pattern, "*")
		return strings.HasPrefix(fixed, prefix) || wild && strings.HasPrefix(prefix, fixed)
	})
}

// Exact returns the patterns that have no *. It is never nil.
func (p Patterns) Exact() []string {
	return slices.DeleteFunc(append([]string{}, p...), func(pattern string) bool { return strings.Contains(pattern, "*") })
}

// Call is what an agent may use. The zero value allows everything.
type Call struct {
	// Tools are named as on the shared endpoint. A host's prompts, resources and other requests
	// need all of its tools.
	Tools Patterns `json:"tools,omitzero"`
	// Events are named as on the shared endpoint. Patterns need bridge.pattern and their sources.
	Events Patterns `json:"events,omitzero"`
	// Sessions are those that it may name. If that is just one, it need not name it.
	Sessions Patterns `json:"sessions,omitzero"`
}

// Sees reports whether the agent may know of a host.
func (c *Call) Sees(host string) bool {
	return c.Tools.AllowSome(host+"_") || c.Events.AllowSome(host+".")
}

// ErrSession refuses a host's claim.
var ErrSession = errors.New("the host claims a session that its token does not allow")

// Forbidden is the error for a request outside its credential's scope.
func Forbidden(what, name string) error {
	return wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "this credential may not use the %s %s", what, wire.Quote(name))
}
