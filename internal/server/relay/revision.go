package relay

import (
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	methodComplete = "completion/complete"
	extensionTasks = "io.modelcontextprotocol/tasks"
)

// statefulOnly are the requests that the stateless revision has removed.
var statefulOnly = []string{
	wire.MethodInitialize, wire.MethodPing, wire.MethodSetLevel, wire.MethodSubscribe, wire.MethodUnsubscribe,
	methodListTasks, methodTaskResult,
}

// IsStateless reports whether a request is in the stateless revision, or in one that we do not know.
func IsStateless(m *wire.Message) bool {
	version := m.Meta.Get(wire.MetaVersion)
	return m.Method == wire.MethodDiscover || version != nil && !wire.IsStateful(version.Text())
}

// CheckDescribed says what a stateless request fails to say about its client, if anything.
func CheckDescribed(m *wire.Message) error {
	if !m.Meta.Get(wire.MetaVersion).IsString() || !m.Meta.Get(wire.MetaCapabilities).IsObject() {
		return badParams("a request of revision %s needs %q and %q in _meta", wire.Stateless, wire.MetaVersion, wire.MetaCapabilities)
	}
	return nil
}

// UnsupportedVersion is the error for a revision that we do not speak.
func UnsupportedVersion(requested string) error {
	return wire.Errorf(wire.CodeVersion, wire.ReasonUnsupportedVersion, "the protocol version %s is not supported", wire.Quote(requested)).
		With("supported", wire.Marshal(wire.Revisions)).With("requested", wire.String(requested))
}

func checkStateless(m *wire.Message) error {
	if err := CheckDescribed(m); err != nil {
		return err
	}
	if version := m.Meta.Get(wire.MetaVersion).Text(); version != wire.Stateless {
		return UnsupportedVersion(version)
	}
	if level := m.Meta.Get(wire.MetaLogLevel); level.Exists() {
		return checkLevel(level.Text())
	}
	return nil
}

// crossesRevisions reports whether one of the agent and its host is stateless and the other is not.
func (x *Exchange) crossesRevisions() bool {
	return x.host != nil && x.host.Server.Stateless() != x.stateless
}

// inRevision completes a response, of our own or of a host, for the agent's revision.
func (x *Exchange) inRevision(m *wire.Message) *wire.Message {
	switch {
	case m.Error != nil:
		m.Error = x.errorInRevision(m)
	case x.stateless:
		x.addStatelessFields(m)
	case x.crossesRevisions():
		m.Body = m.Body.Without("resultType")
		if cacheable(x.request.Method) {
			m.Body = m.Body.Without("ttlMs", "cacheScope")
		}
		if x.request.Method == wire.MethodCallTool {
			m.Body = objectOutputOnly(m.Body)
		}
		m.Meta = withoutMeta(m.Meta, wire.MetaServerInfo)
	}
	return m
}

// cacheable reports whether the stateless revision gives a method's result cache hints.
func cacheable(method string) bool {
	kind, list := catalog.ListedBy(method)
	return list && kind != catalog.Events || method == wire.MethodRead || method == wire.MethodDiscover
}

func (x *Exchange) addStatelessFields(m *wire.Message) {
	if m.Body.Get("resultType") == nil {
		m.Body = m.Body.WithText("resultType", "complete")
	}
	if cacheable(x.request.Method) && m.Body.Get("resultType").Text() == "complete" {
		if m.Body.Get("ttlMs") == nil {
			m.Body = m.Body.With("ttlMs", wire.Int(0))
		}
		m.Body = m.Body.WithText("cacheScope", "private") // Another caller may be routed to another host.
	}
	switch {
	case x.view.shared() || x.host == nil:
		m.Meta = m.Meta.With(wire.MetaServerInfo, wire.Implementation)
	case m.Meta.Get(wire.MetaServerInfo) == nil:
		m.Meta = m.Meta.With(wire.MetaServerInfo, serverInfo(x.host))
	}
}

// errorInRevision gives a missing resource the code that the agent's revision has for it, and keeps
// from a stateless agent the codes that its revision has retired.
func (x *Exchange) errorInRevision(m *wire.Message) wire.Raw {
	code, read := m.ErrorCode(), x.request.Method == wire.MethodRead
	switch {
	case x.stateless && code == wire.CodeResourceNotFound && (read || x.host == nil || x.crossesRevisions()):
		code = wire.CodeInvalidParams
	case x.stateless && x.crossesRevisions() && code == wire.CodeURLRequired: // It could not become a round.
		code = wire.CodeInternal
	case read && !x.stateless && x.crossesRevisions() && code == wire.CodeInvalidParams && m.Error.Get("data", "uri") != nil:
		code = wire.CodeResourceNotFound
	default:
		return m.Error
	}
	return m.Error.Object().With("code", wire.Int(code)).Raw()
}

// objectOutputOnly turns structured output that is not an object, which stateful agents refuse,
// into text.
func objectOutputOnly(result wire.Object) wire.Object {
	output := result.Get("structuredContent")
	if output == nil || output.IsObject() {
		return result
	}
	content := result.Get("content").Items()
	if !slices.ContainsFunc(content, func(block wire.Raw) bool { return block.Get("type").Text() == "text" }) {
		result = result.With("content", wire.Array(append(content, textBlock(string(output)))))
	}
	return result.Without("structuredContent")
}

func textBlock(text string) wire.Raw {
	return wire.Object{}.WithText("type", "text").With("text", wire.String(text)).Raw()
}

// withoutTasks removes tasks from capabilities that cross revisions, since the two kinds of task have little in common.
func withoutTasks(capabilities wire.Object) wire.Object {
	return capabilities.Without("tasks").Edit(func(extensions wire.Raw) wire.Raw {
		return extensions.Object().Without(extensionTasks).Raw()
	}, "extensions")
}

// withoutMeta removes keys, and _meta itself if they were all that it had.
func withoutMeta(meta wire.Object, keys ...string) wire.Object {
	kept := wire.WithoutOwn(meta).Without(keys...)
	if len(kept) == 0 && len(meta) > 0 {
		return nil
	}
	return kept
}
