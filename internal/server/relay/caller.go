package relay

import (
	"crypto/rand"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// identify works out which conversation is calling, and sets x.query and x.caller.
func (x *Exchange) identify() error {
	named, err := x.namedSession()
	if err != nil {
		return err
	}
	x.query = x.view.queryFor(named, ident.ConversationIn(x.request.Meta), x.connection())
	c := &hostconn.Caller{Principal: x.view.Principal, Location: x.view.workspace()}
	c.Session, c.Party = x.query.Session, x.party()
	x.caller = c
	if x.stateless {
		meta := x.request.Meta
		c.Info = meta.Get(wire.MetaClientInfo).Clone()
		c.LogLevel = meta.Get(wire.MetaLogLevel).Text()
		c.Capabilities = meta.Get(wire.MetaCapabilities).Clone().Object()
		return checkStateless(x.request)
	}
	if x.session != nil {
		x.session.describe(c)
	}
	return nil
}

// connection returns the session that is derived from the request's MCP session, or else from its credential.
func (x *Exchange) connection() string {
	if x.session != nil {
		return x.session.derived
	}
	return x.view.sharedSession()
}

// namedSession returns the session that the request names in its _meta, or the empty string.
func (x *Exchange) namedSession() (string, error) {
	value := x.request.Meta.Get(wire.MetaSession)
	if value.Exists() && !value.IsString() {
		return "", badParams("_meta[%q] must be a string", wire.MetaSession)
	}
	named := value.Text()
	if err := ident.CheckSession(named); err != nil {
		return "", badParams("%v", err)
	}
	return named, x.view.checkSession(named)
}

// party returns a key that two calls share only if they surely come from the same conversation.
func (x *Exchange) party() string {
	switch {
	case x.session != nil:
		return x.session.party(x.query.Session)
	case x.query.Named, !ident.IsShared(x.query.Session):
		return x.view.Principal + "\x00" + x.query.Session
	}
	return rand.Text() // Many agents may share the credential.
}
