package console

// These functions leave out what a console's user may not see. An administrator has no viewer, and sees everything.

import (
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

func (s *Source) visibleHosts(all []routing.Status) []routing.Status {
	if s.Viewer == nil {
		return all
	}
	var shown []routing.Status
	for _, status := range all {
		own, visible := s.Viewer.Host(status.Host.Name, status.Host.User, status.Sessions != nil, status.Sessions)
		if status.Sessions != nil {
			status.Sessions = own
		}
		if visible {
			shown = append(shown, status)
		}
	}
	return shown
}

func (s *Source) visibleTools(host string, rows []toolRow) []toolRow {
	if s.Viewer == nil {
		return rows
	}
	return slices.DeleteFunc(rows, func(row toolRow) bool {
		if row.Event {
			return !s.Viewer.Scope.Events.Allow(catalog.EventName(host, row.Name))
		}
		return !s.mayCall(host, row.Name)
	})
}

func (s *Source) mayCall(host, tool string) bool {
	return s.Viewer.Scope.Tools.Allow(catalog.Namespace(host, tool, s.NameLength))
}

// visibleCalls keeps the user's own calls, as far as the credential that they logged in with could have made them.
func (s *Source) visibleCalls(calls []activity.Call) []activity.Call {
	if s.Viewer == nil {
		return calls
	}
	return slices.DeleteFunc(calls, func(c activity.Call) bool {
		return c.User != s.Viewer.User || !s.mayCall(c.Host, c.Tool) || !s.Viewer.Scope.Sessions.Allow(c.Session)
	})
}

func (s *Source) visibleRefusals(refusals []activity.Refusal) []activity.Refusal {
	if s.Viewer == nil {
		return refusals
	}
	return slices.DeleteFunc(refusals, func(r activity.Refusal) bool { return r.User != s.Viewer.User })
}
