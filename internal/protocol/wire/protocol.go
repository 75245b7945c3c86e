package wire

import (
	"runtime/debug"
	"slices"
	"strings"
)

// The two families of MCP revisions: one opens a session with initialize, and in the other each
// request describes its client.
const (
	Stateful  = "2025-11-25" // the last that has sessions
	Stateless = "2026-07-28"
)

// Revisions lists what we speak, newest first.
var Revisions = []string{Stateless, Stateful, "2025-06-18", "2025-03-26", "2024-11-05"}

// IsStateful reports whether revision is a known one with sessions.
func IsStateful(revision string) bool { return slices.Contains(Revisions[1:], revision) }

// Keys of _meta.
const (
	MetaSession  = "ai.opencode/sessionID"
	MetaCall     = "mcpbridge/call"
	MetaCaller   = "mcpbridge/caller"
	MetaUser     = "mcpbridge/user"
	MetaAgent    = "mcpbridge/agent"
	MetaLocation = "mcpbridge/location"

	MetaProgressToken = "progressToken"
	MetaVersion       = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities  = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo    = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo    = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel      = "io.modelcontextprotocol/logLevel"
	MetaSubscription  = "io.modelcontextprotocol/subscriptionId"
	MetaTask          = "io.modelcontextprotocol/related-task"
)

// Methods that more than one package names.
const (
	MethodInitialize   = "initialize"
	MethodInitialized  = "notifications/initialized"
	MethodDiscover     = "server/discover"
	MethodPing         = "ping"
	MethodListTools    = "tools/list"
	MethodCallTool     = "tools/call"
	MethodGetPrompt    = "prompts/get"
	MethodRead         = "resources/read"
	MethodSubscribe    = "resources/subscribe"
	MethodUnsubscribe  = "resources/unsubscribe"
	MethodUpdated      = "notifications/resources/updated"
	MethodListen       = "subscriptions/listen"
	MethodAcknowledged = "notifications/subscriptions/acknowledged"
	MethodSetLevel     = "logging/setLevel"
	MethodLog          = "notifications/message"
	MethodProgress     = "notifications/progress"
	MethodCancelled    = "notifications/cancelled"
	MethodSample       = "sampling/createMessage"
	MethodElicit       = "elicitation/create"
	MethodElicited     = "notifications/elicitation/complete"
	MethodListRoots    = "roots/list"
	MethodRootsChanged = "notifications/roots/list_changed"

	MethodClaim        = "notifications/mcpbridge/claim"    // host to bridge
	MethodWaiting      = "notifications/mcpbridge/waiting"  // host to bridge
	MethodFrozen       = "notifications/mcpbridge/frozen"   // host to bridge
	MethodAttached     = "notifications/mcpbridge/attached" // bridge to host
	MethodWithheld     = "notifications/mcpbridge/withheld" // bridge to host
	MethodUnsubscribed = "notifications/mcpbridge/unsubscribed"
)

// IsListChange reports whether method announces that a list has changed.
func IsListChange(method string) bool { return strings.HasSuffix(method, "/list_changed") }

// WithoutOwn returns meta less the keys that only the bridge may set, in any spelling.
func WithoutOwn(meta Object) Object {
	return meta.Drop(func(m Member) bool {
		group, _, found := strings.Cut(m.Key, "/")
		return found && strings.EqualFold(group, "mcpbridge")
	})
}

// Cancellation returns the notification that withdraws the request id.
func Cancellation(id Raw, reason string) *Message {
	return New(MethodCancelled, Object{{Key: "requestId", Value: id}}.WithText("reason", reason))
}

// Implementation describes this program to a peer.
var Implementation = Object{}.WithText("name", "mcpbridge").WithText("version", version()).Raw()

// release is set by the linker in a release archive.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if strings.HasSuffix(module.Path, "/mcpbridge") && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}
