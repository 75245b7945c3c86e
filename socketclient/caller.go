package socketclient

import (
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Caller is the agent behind a request, as the bridge describes it.
type Caller struct {
	// Session is the agent's conversation. If the agent names none, the bridge derives one.
	Session string
	// Location is the agent's workspace, or empty.
	Location string
	// Principal names the credential that the agent used.
	Principal string
	// User is whom that credential belongs to, or empty. On a shared host, Session then has the user in it too, so
	// that the conversations of two users never have the same one.
	User string
}

// Shared reports whether the bridge could not tell this conversation from others on the same credential, so that they
// all have this session. A host should then remember no consent, and keep nothing private, under it.
func (c Caller) Shared() bool { return ident.IsShared(c.Session) }

// AgentSession returns the session of the agent whose shell has started this process, for a host that serves only
// that conversation. Claude Code and Codex export one. If there is none, the error says so.
func AgentSession() (string, error) { return ident.ConversationOfShell() }

// CallerOf returns who sent a request. Trust it only on a session that a bridge opened: any other
// client can write these values itself.
func CallerOf(request mcp.Request) Caller {
	return Caller{
		Session:   metaText(request, wire.MetaSession),
		Location:  metaText(request, wire.MetaLocation),
		Principal: metaText(request, wire.MetaCaller),
		User:      metaText(request, wire.MetaUser),
	}
}

func metaText(request mcp.Request, key string) string {
	params := request.GetParams()
	if value := reflect.ValueOf(params); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return ""
	}
	text, _ := params.GetMeta()[key].(string)
	return text
}

// tag is kept in a handler's context. Whatever the handler sends with that context repeats the tag, which
// tells the bridge whose call it belongs to. A tag is sent only to the bridge that it came from.
type tag struct {
	transport     *Transport
	call, session string
}

type callerKey struct{}

func (t tag) echo(message jsonrpc.Message, frame []byte) []byte {
	if _, ok := message.(*jsonrpc.Request); !ok {
		return frame
	}
	m, err := wire.Parse(frame)
	if err != nil {
		return frame // the bridge says what is wrong with it
	}
	m.Meta = m.Meta.WithText(wire.MetaCall, t.call).WithText(wire.MetaSession, t.session)
	return m.Encode()
}
