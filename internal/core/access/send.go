package access

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// Send is what a sender may be. A sender posts events over HTTP, under a name that stands where a host's would.
type Send struct {
	Names Patterns `json:"names,omitzero"`
}

func (s *Send) check() error {
	if len(s.Names) == 0 {
		return errors.New("send needs names; * is any that no token owns")
	}
	return s.Names.check("send.names", checkNamePattern)
}

func checkNamePattern(name string) error { return ident.CheckName(strings.ReplaceAll(name, "*", "x")) }

// Sends reports whether the scope allows sending events under any name at all.
func (s *Scope) Sends() bool { return s.Administer || s.Send != nil }

// SendsAs reports whether the scope allows sending events under a name.
func (s *Scope) SendsAs(name string) bool {
	return s.Administer || s.Send != nil && s.Send.Names.Allow(name)
}

// ExactNames returns the names of hosts and senders that the scope spells out.
func (s *Scope) ExactNames() (names []string) {
	if s.Attach != nil {
		names = s.Attach.Names.Exact()
	}
	if s.Send != nil {
		names = append(names, s.Send.Names.Exact()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
