package relay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxProjectPaths is how many spellings of its project's directory an agent may give.
const MaxProjectPaths = 8

// queryFor returns the agent as routing sees it. Its session is its user's, under the first of these that there is:
//
//  1. the one that the request names, or else the view;
//  2. the only one that the credential allows;
//  3. the agent's own ID for the conversation, or else the one that bridge-client stdio has given its process;
//  4. the derived one.
func (v *View) queryFor(named, own, derived string) routing.Query {
	q := routing.Query{Location: v.Location, Instance: v.Instance, Within: v.Scope.Sessions}
	if v.Location == "" {
		q.Project = v.Project
	}
	named, own = cmp.Or(named, v.Session, v.boundSession()), cmp.Or(own, v.Conversation)
	switch {
	case named != "":
		q.Session, q.Named = named, true
	case own == "":
		q.Session = derived
	case v.Scope.Sessions.Allow(own):
		// An agent with an ID for its process may yet name its conversation when it calls, as Codex does.
		q.Session, q.Named = own, !strings.HasPrefix(own, ident.ProcessPrefix)
	default:
		// The agent did not choose this ID, so it is not refused. But it must not reach a session outside its scope.
		q.Session = digest("conversation", v.Principal+"\x00"+own)
	}
	q.Session = ident.SessionKey(v.User, q.Session)
	return q
}

// query is queryFor without an ID of the agent's own.
func (v *View) query(named, derived string) routing.Query { return v.queryFor(named, "", derived) }

// Query returns the routing query of an agent that has no MCP session.
func (v *View) Query() routing.Query { return v.query("", v.sharedSession()) }

// sharedSession is that of all conversations on the credential which nothing tells apart.
func (v *View) sharedSession() string {
	return digest(strings.TrimSuffix(ident.SharedPrefix, "-"), v.Principal)
}

// boundSession returns the only session that the credential allows, or the empty string.
func (v *View) boundSession() string {
	if len(v.Scope.Sessions) == 1 && !strings.Contains(v.Scope.Sessions[0], "*") {
		return v.Scope.Sessions[0]
	}
	return ""
}

// workspace is what hosts are told of where the agent works.
func (v *View) workspace() string {
	return routing.Query{Location: v.Location, Project: v.Project}.Workspace()
}

func (v *View) checkProject() error {
	if len(v.Project) > MaxProjectPaths {
		return fmt.Errorf("the project has more paths than the limit of %d", MaxProjectPaths)
	}
	for _, path := range v.Project {
		if err := ident.CheckLocation(path); err != nil {
			return fmt.Errorf("the project: %w", err)
		}
		if !routing.IsDirectory(path) {
			return fmt.Errorf("the project must be an absolute path, which %s is not", wire.Quote(path))
		}
	}
	return nil
}
