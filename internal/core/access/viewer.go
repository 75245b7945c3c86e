package access

import "github.com/mcpbridge/mcpbridge/internal/protocol/ident"

// Viewer is someone who is shown a list of hosts: a user or nobody, with what their credential may call.
type Viewer struct {
	User  string
	Scope Call
}

// Host reports whether the viewer may know of a host, and returns those of its claims that the viewer could name.
// The owner is empty for a shared host.
func (v Viewer) Host(name, owner string, hasClaims bool, claims []string) (own []string, visible bool) {
	if owner != "" && owner != v.User || !v.Scope.Sees(name) {
		return nil, false
	}
	own = []string{}
	for _, id := range claims {
		user := owner
		if owner == "" {
			user, id = ident.SplitSession(id)
		}
		if (user == v.User || id == "*" && user == "") && v.Scope.Sessions.Allow(id) {
			own = append(own, id)
		}
	}
	// A host that claims only what the viewer cannot name may be someone else's, unless nothing holds the viewer back.
	unbounded := v.Scope.Sessions == nil && owner == v.User
	return own, !hasClaims || len(own) > 0 || unbounded
}
