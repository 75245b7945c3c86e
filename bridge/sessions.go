package bridge

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

type sessionList struct {
	Sessions []sessionRow `json:"sessions"`
	// Incomplete is set if a node of the cluster did not answer.
	Incomplete bool `json:"incomplete,omitempty"`
}

type sessionRow struct {
	Session   string    `json:"session"`
	Principal string    `json:"principal"`
	User      string    `json:"user,omitempty"`
	Shared    bool      `json:"shared"`
	Agent     string    `json:"agent,omitempty"`
	Directory string    `json:"directory,omitempty"`
	LastSeen  time.Time `json:"lastSeen,omitzero"`
	Calls     int       `json:"calls"`
	LastCall  time.Time `json:"lastCall,omitzero"`
	LastTool  string    `json:"lastTool,omitempty"`
	Pins      []pinRow  `json:"pins"`
}

type pinRow struct {
	Host     string `json:"host"`
	Instance string `json:"instance"`
	Location string `json:"location,omitempty"`
}

// listSessions shows an administrator the tenant's live conversations, and any other credential its own.
func listSessions(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	return sessionsOf(c.Request().Context(), who, t, func(r conversation.Record) bool {
		return who.Scope.Administer || r.Principal == who.Principal && ident.UserOf(r.Session) == who.User
	}), nil
}

// sessionsOf returns the live conversations that are wanted, with their pins to the hosts that a credential may know of.
func sessionsOf(ctx context.Context, who *auth.Credential, t *node.Tenant, wanted func(conversation.Record) bool) sessionList {
	live, complete := t.Conversations(ctx)
	pins := map[string][]pinRow{}
	all := t.Table.Pins()
	slices.SortFunc(all, func(a, b routing.Pin) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range all {
		if p.Holds() && (who.Scope.Administer || who.Scope.Call.Sees(p.Name)) {
			pins[p.Session] = append(pins[p.Session], pinRow{Host: p.Name, Instance: p.Instance, Location: p.Location})
		}
	}
	list := sessionList{Sessions: []sessionRow{}, Incomplete: !complete}
	for _, r := range live {
		if wanted(r) {
			user, id := ident.SplitSession(r.Session)
			list.Sessions = append(list.Sessions, sessionRow{
				Session: id, User: user, Principal: r.Principal, Shared: ident.IsShared(r.Session), Agent: r.Agent, Directory: r.Directory,
				LastSeen: r.LastSeen, Calls: r.Calls, LastCall: r.LastCall, LastTool: r.LastTool, Pins: append([]pinRow{}, pins[r.Session]...),
			})
		}
	}
	return list
}
