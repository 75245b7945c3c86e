package stdioproxy

import (
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// DispatchTools and SearchTools stand in for the bridge's own. An agent that reads its list only once, as Codex does,
// can reach every tool through them, even if it has started before the bridge.
var (
	DispatchTools = []wire.Raw{catalog.ListToolsTool, catalog.CallTool}
	SearchTools   = []wire.Raw{catalog.SearchTool, catalog.CallTool, catalog.CallReadOnlyTool}
)

// offline has the lists that the agent gets while the bridge is down. They are the last that the bridge gave,
// so that the model keeps its tools, and a call can tell it what is wrong.
type offline struct {
	mu    sync.Mutex
	lists map[string]wire.Raw // the entries, by method; nil before a handshake
}

// enable follows a handshake. A script that pipes in a bare tools/list wants an error, and not a stand-in.
func (o *offline) enable(tools []wire.Raw) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lists == nil {
		o.lists = map[string]wire.Raw{wire.MethodListTools: wire.Array(tools)}
	}
}

// canAnswer reports whether [proxy.answerOffline] has an answer to m.
func (o *offline) canAnswer(m *wire.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lists != nil && (isFirstPage(m) || m.Method == wire.MethodPing || m.Method == wire.MethodSetLevel)
}

func isFirstPage(m *wire.Message) bool {
	_, lists := catalog.ListedBy(m.Method)
	return lists && !m.Body.Get("cursor").Exists()
}

func (o *offline) remember(m, answer *wire.Message) {
	kind, lists := catalog.ListedBy(m.Method)
	if lists && answer.Body.Get(kind.Field).IsArray() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.lists[m.Method] = answer.Body.Get(kind.Field)
	}
}

// hasShrunk reports whether the answer to m is a list that lacks an entry of the last one.
func (o *offline) hasShrunk(m, answer *wire.Message) bool {
	kind, lists := catalog.ListedBy(m.Method)
	if !lists || !answer.Body.Get(kind.Field).IsArray() {
		return false
	}
	listed := map[string]bool{}
	for _, entry := range answer.Body.Get(kind.Field).Items() {
		listed[entry.Get("name").Text()] = true
	}
	return slices.ContainsFunc(o.entries(m.Method).Items(), func(entry wire.Raw) bool { return !listed[entry.Get("name").Text()] })
}

func (o *offline) entries(method string) wire.Raw {
	o.mu.Lock()
	defer o.mu.Unlock()
	if entries := o.lists[method]; entries != nil {
		return entries
	}
	return wire.Array(nil)
}

// answerOffline answers a list, a ping or logging/setLevel.
func (p *proxy) answerOffline(m *wire.Message) *wire.Message {
	if kind, lists := catalog.ListedBy(m.Method); lists {
		return result(m, wire.Object{}.With(kind.Field, p.offline.entries(m.Method)))
	}
	if m.Method == wire.MethodSetLevel {
		p.handshake.keepLevel(m)
	}
	return wire.Result(nil)
}

// describeOffline answers initialize or server/discover as the shared endpoint would.
func describeOffline(m *wire.Message) *wire.Message {
	discovers := m.Method == wire.MethodDiscover
	body := wire.Object{}.With("capabilities", catalog.SharedCapabilities(discovers)).WithText("instructions", catalog.SharedInstructions)
	if discovers {
		return result(m, body.With("supportedVersions", wire.Marshal(wire.Revisions)))
	}
	revision := m.Body.Get("protocolVersion").Text()
	if !wire.IsStateful(revision) {
		revision = wire.Stateful
	}
	return wire.Result(body.WithText("protocolVersion", revision).With("serverInfo", wire.Implementation))
}

// result returns the answer to a list or to server/discover, with the fields that the revision of the request needs.
func result(m *wire.Message, body wire.Object) *wire.Message {
	if m.Method != wire.MethodDiscover && m.Meta.Get(wire.MetaVersion).Text() != wire.Stateless {
		return wire.Result(body)
	}
	answer := wire.Result(body.WithText("resultType", "complete").With("ttlMs", wire.Int(0)).WithText("cacheScope", "private"))
	answer.Meta = answer.Meta.With(wire.MetaServerInfo, wire.Implementation)
	return answer
}
