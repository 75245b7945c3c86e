package relay

import (
	"cmp"

	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// connectionKey returns the session of the requests on a connection that have no ID of their own.
func (v *View) connectionKey(derived string) conversation.Key {
	return conversation.Key{Principal: v.Principal, Session: v.query("", derived).Session}
}

// noteConversation records the request in the list of conversations. Call done when it has ended.
func (x *Exchange) noteConversation() (done func()) {
	connection := x.view.connectionKey(x.connection())
	request := conversation.Request{
		Key:        conversation.Key{Principal: x.view.Principal, Session: x.query.Session},
		ClientInfo: x.caller.Info, Directory: cmp.Or(x.view.Directory, x.view.workspace()),
		Location: x.query.Location, Project: x.query.Project,
	}
	if connection != request.Key && !ident.IsShared(connection.Session) {
		request.Connection = connection.Session
	}
	if x.request.Method == wire.MethodInitialize { // Its session does not know the agent yet.
		request.ClientInfo = x.request.Body.Get("clientInfo")
	}
	if x.target.isTool() {
		request.Tool = x.target.name
	}
	x.relay.Conversations.Note(request)
	if x.request.Method == wire.MethodListen {
		return x.relay.Conversations.Attend(connection)
	}
	return func() {}
}

// Attend records that the session's agent has a stream open, until leave is called.
func (s *Session) Attend() (leave func()) {
	return s.relay.Conversations.Attend(s.view.connectionKey(s.derived))
}
