package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ErrNoRevision means that the server speaks no revision that we do.
var ErrNoRevision = errors.New("no common MCP revision")

// AllCapabilities is what a relay declares to a server that many agents share. Whether the agent
// of a call really has a capability is checked when the server uses it.
var AllCapabilities = wire.Raw(`{
	"sampling": {"context": {}, "tools": {}},
	"elicitation": {"form": {}, "url": {}},
	"roots": {"listChanged": true},
	"tasks": {"cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
	"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
}`).Object()

// Server is what a server said of itself in the handshake.
type Server struct {
	Revision     string
	Capabilities wire.Object
	Info         wire.Raw
	Answer       *wire.Message // to initialize or server/discover
}

// Stateless reports whether each request must describe its client.
func (s *Server) Stateless() bool { return s.Revision == wire.Stateless }

// Request returns a request of the relay's own, in the server's revision.
func (s *Server) Request(method string, params wire.Object) *wire.Message {
	m := wire.New(method, params)
	if s.Stateless() {
		m.Meta = wire.Object{
			{Key: wire.MetaVersion, Value: wire.String(wire.Stateless)},
			{Key: wire.MetaCapabilities, Value: wire.Empty},
			{Key: wire.MetaClientInfo, Value: wire.Implementation},
		}
	}
	return m
}

// Open makes the client's side of the handshake. With no revision it tries initialize, under which
// the most servers work in full, and server/discover only if that is refused.
func (l *Link) Open(ctx context.Context, revision string, capabilities wire.Object) (*Server, error) {
	switch revision {
	case wire.Stateless:
		return l.discover(ctx)
	case "":
		server, err := l.initialize(ctx, wire.Stateful, capabilities)
		if errors.Is(err, ErrNoRevision) {
			if server, err := l.discover(ctx); err == nil {
				return server, nil
			}
		}
		return server, err
	}
	return l.initialize(ctx, revision, capabilities)
}

// Hello returns the params of initialize.
func Hello(revision string, capabilities wire.Object) wire.Object {
	return wire.Object{
		{Key: "protocolVersion", Value: wire.String(revision)},
		{Key: "capabilities", Value: capabilities.Raw()},
		{Key: "clientInfo", Value: wire.Implementation},
	}
}

func (l *Link) initialize(ctx context.Context, revision string, capabilities wire.Object) (*Server, error) {
	answer, err := l.greet(ctx, wire.New(wire.MethodInitialize, Hello(revision, capabilities)))
	if err != nil {
		return nil, err
	}
	revision = answer.Body.Get("protocolVersion").Text()
	if revision == "2024-10-07" { // This is the draft of 2024-11-05, which the official SDKs still accept.
		revision = "2024-11-05"
		answer.Body = answer.Body.WithText("protocolVersion", revision)
	}
	if !wire.IsStateful(revision) {
		return nil, fmt.Errorf("%w: initialize was answered with %s", ErrNoRevision, wire.Quote(revision))
	}
	l.Send(wire.New(wire.MethodInitialized, nil))
	return &Server{revision, answer.Body.Get("capabilities").Object(), answer.Body.Get("serverInfo"), answer}, nil
}

func (l *Link) discover(ctx context.Context) (*Server, error) {
	server := &Server{Revision: wire.Stateless}
	answer, err := l.greet(ctx, server.Request(wire.MethodDiscover, nil))
	if err != nil {
		return nil, err
	}
	offered := answer.Body.Get("supportedVersions").Items()
	if !slices.ContainsFunc(offered, func(v wire.Raw) bool { return v.Text() == wire.Stateless }) {
		return nil, fmt.Errorf("%w: server/discover does not offer %s", ErrNoRevision, wire.Stateless)
	}
	return &Server{wire.Stateless, answer.Body.Get("capabilities").Object(), answer.Meta.Get(wire.MetaServerInfo), answer}, nil
}

// greet sends a handshake's request. It returns [ErrNoRevision] if the server itself refused, and not if
// it could not be reached.
func (l *Link) greet(ctx context.Context, m *wire.Message) (*wire.Message, error) {
	answer, err := l.Call(ctx, m)
	if answer != nil && err != nil && answer.ErrorCode() != wire.CodeBridge {
		return nil, fmt.Errorf("%w: %s was refused: %s", ErrNoRevision, m.Method, wire.Quote(err.Error()))
	}
	return answer, err
}
