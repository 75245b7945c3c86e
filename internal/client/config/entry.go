package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// entry is one server while it is read.
type entry struct {
	Server
	values
	node    *node
	dialect dialect
	// givenName is its name in the file, which the client's rules use. It is empty if it has none.
	givenName string
	// shortName is a better name to publish it under, and nameHint is one for an entry that has none.
	shortName, nameHint string
	// agent is the agent whose toolset it is, in a file of docker-agent's.
	agent *node
	// offReason is why it is not meant to be published. Unlike err, that is no mistake.
	offReason string
}

// turnOff skips the entry because of the setting n.
func (e *entry) turnOff(n *node, format string, args ...any) {
	e.offReason = cmp.Or(e.offReason, n.at()+": "+fmt.Sprintf(format, args...))
}

// read fills in the Server from the entry's keys, and adds the rules of the file's clients.
func (e *entry) read(rulebooks []rulebook) {
	if !e.node.is(object) {
		e.fail(e.node, `an entry must hold keys, as in {"command": …} or {"url": …}`)
		return
	}
	warningsBefore := len(e.file.Warnings)
	e.readName()
	e.readEnabled(e.node)
	if e.dialect == goose {
		e.readGooseKeys()
	}
	e.readTransport()
	e.readTools()
	e.readTimeouts()
	e.readOptions()
	for _, book := range rulebooks {
		book.apply(e)
	}
	e.reportLeftovers(e.node)
	e.secrets = e.foundSecrets
	e.err = cmp.Or(e.file.ruleErr, e.err)
	if e.offReason != "" { // Nobody needs advice about an entry that is off.
		e.file.Warnings = e.file.Warnings[:warningsBefore]
	}
}

func (e *entry) readName() {
	name := e.text(e.node.take("name"))
	if e.givenName == "" {
		e.givenName = name
	} else if name != e.givenName {
		e.Title = name
	}
	e.written.name, e.written.file = e.givenName, filepath.Join(e.file.dir, e.file.name)
	if e.dialect == vscode || e.dialect == opencode { // VS Code's settings.json has "mcp.servers", as opencode has.
		e.readGalleryName()
	}
}

// readEnabled honours "disabled" and "enabled" in n, which is the entry or its namesake in another file.
func (e *entry) readEnabled(n *node) {
	for _, key := range n.takeAll("disabled", "enabled") {
		isDisabledKey := fold(key.key) == "disabled"
		if e.flag(key) && isDisabledKey || key.isFalse() && !isDisabledKey {
			e.turnOff(key, "it is turned off")
		}
	}
}

// transports maps the words for a transport to "stdio", "http", "sse", "remote" for either of the
// last two, or nothing if the entry's other keys must tell.
var transports = map[string]string{
	"": "", "mcp": "", "stdio": "stdio", "local": "stdio", "remote": "remote",
	"http": "http", "streamable": "http", "streamablehttp": "http", "httpstream": "http", "sse": "sse",
}

// declaredTransport returns the key that names the entry's transport, if it has one.
func (e *entry) declaredTransport(remote *node) *node {
	declared := remote.take("transport_type")
	if e.node.get("transport").is(scalar) {
		declared = e.first(e.node.take("transport"), declared)
	}
	kind := e.node.take("type")
	if slices.Contains([]string{"mcp", "remote", "local"}, fold(kind.String())) { // A transport may narrow these types.
		return cmp.Or(declared, kind)
	}
	return e.first(declared, kind)
}

// readTransport decides whether the entry is a command or a remote server, and reads it as that.
func (e *entry) readTransport() {
	n := e.node
	remote := n
	if n.get("remote").is(object) {
		remote = n.take("remote")
		defer e.reportLeftovers(remote)
	}
	declared := e.declaredTransport(remote)
	transport, known := transports[fold(e.text(declared))]
	address, command := remote.get("httpUrl", "serverUrl", "url", "uri"), n.get("command", "cmd")
	ref := n.take("ref")
	switch {
	case !known:
		e.fail(declared, "the transport %.20q is not supported; use stdio, http or sse", declared)
	case strings.HasPrefix(ref.String(), "docker:"):
		server := strings.TrimPrefix(ref.text, "docker:")
		e.nameHint = cmp.Or(e.nameHint, server)
		e.fail(ref, `%q needs Docker's MCP Gateway; write "docker mcp gateway run --servers %s" as command and args`, ref, server)
	case ref != nil:
		e.fail(ref, `%q is not defined; add it under "mcps"`, ref)
	case command != nil && address != nil && transport == "":
		e.fail(n, `it has both "command" and %q; remove one`, address.key)
	case command != nil && (transport == "" || transport == "stdio"):
		command.used = true
		e.readCommand(command)
	case address != nil && transport != "stdio":
		address.used = true
		e.Transport = strings.TrimPrefix(transport, "remote")
		if fold(address.key) == "httpurl" {
			e.Transport = "http"
		}
		e.readRemote(remote, address)
	case e.dialect == zed && n.get("settings") != nil:
		e.turnOff(n, `it is an extension of Zed's; give it a "command" to publish it`)
	case command != nil, address != nil:
		e.fail(declared, `the type %.20q does not go with %q; correct or remove the type`, declared, cmp.Or(command, address).key)
	default:
		e.reportLeftovers(n) // A misspelt key is the better message.
		e.fail(n, `it has neither "command" nor "url", only %s; add one`, n.keys())
	}
	if e.err != nil { // The mistake is named, so these are no leftovers.
		n.take("command", "cmd")
		remote.take("httpUrl", "serverUrl", "url", "uri")
	}
}

// readTimeouts reads the keys that say which timeout they mean, and "timeout", which does not.
func (e *entry) readTimeouts() {
	n := e.node
	start, call, callUnit := e.readPlainTimeout()
	start = e.first(n.take("startup_timeout_ms"), start)
	lifecycle := e.object(n.take("lifecycle"))
	startSeconds := e.first(n.take("startup_timeout_sec", "startup_timeout"), lifecycle.take("startup_timeout"))
	callSeconds := e.first(n.take("tool_timeout_sec", "call_timeout"), lifecycle.take("call_timeout"))
	e.first(startSeconds, start) // These two calls are for their warnings.
	e.first(callSeconds, call)
	e.StartTimeout = cmp.Or(e.duration(startSeconds, time.Second), e.duration(start, time.Millisecond))
	e.CallTimeout = cmp.Or(e.duration(callSeconds, time.Second), e.duration(call, callUnit))
	e.reportLeftovers(lifecycle)
}

// readPlainTimeout reads "timeout", whose meaning and unit depend on the dialect. It returns what that
// says of the start, in milliseconds, and of a call.
func (e *entry) readPlainTimeout() (start, call *node, callUnit time.Duration) {
	timeout := e.node.take("timeout")
	if e.dialect == opencode {
		timeout = cmp.Or(timeout, e.file.root.dig("mcp", "timeout"))
	}
	count, err := strconv.ParseFloat(timeout.String(), 64)
	switch {
	case timeout.is(object):
		start, call = timeout.take("startup"), timeout.take("execution")
		e.ListTimeout = e.duration(timeout.take("catalog"), time.Millisecond)
		e.reportLeftovers(timeout)
		return start, call, time.Millisecond
	case e.dialect == opencode:
		e.ListTimeout = e.duration(timeout, time.Millisecond)
		return nil, nil, time.Millisecond
	case e.dialect == goose, e.dialect == zed && !e.node.get("command").is(object):
		return nil, timeout, time.Second
	case err == nil && count > 0 && count < 1000:
		e.warn(timeout, `"timeout" is too small for milliseconds, and is read as seconds; write "%gs" to say so`, count)
		return nil, timeout, time.Second
	}
	return nil, timeout, time.Millisecond
}

func (e *entry) readOptions() {
	n := e.node
	e.Roots = e.flag(n.take("roots"))
	e.PerSession = e.flag(n.take("per_session"))
	e.Title = cmp.Or(e.text(n.take("title", "display_name")), e.Title)
	switch protocol := e.text(n.take("protocol")); fold(protocol) {
	case "auto":
	case "legacy":
		e.Protocol = wire.Stateful
	default:
		e.Protocol = protocol
	}
	if err := (ident.Labels{Name: "x", Title: e.Title, Protocol: e.Protocol}).Check(); err != nil {
		e.fail(n, "%v", err)
	}
	if sandbox := n.take("sandboxEnabled"); e.flag(sandbox) {
		e.fail(sandbox, "it asks for a sandbox, which bridge-client does not have; remove %q to run it unconfined", sandbox.key)
	}
	if where := n.take("environment_id", "experimental_environment"); where != nil && e.text(where) != "local" {
		e.fail(where, "it asks to run on another machine, which bridge-client cannot do; remove %q to run it here", where.key)
	}
	if e.dialect == zed {
		n.take("source")
	}
	e.readEvents()
}

func (e *entry) readEvents() {
	experimental := e.object(e.node.take("experimental"))
	for _, events := range []*node{e.node.take("events", "experimental.mcp_events"), experimental.take("mcp_events")} {
		if !e.flag(events) {
			continue
		}
		e.Events = true
		if err := e.OpenForEvents(); err != nil {
			e.fail(events, "%v", err)
		}
	}
	e.reportLeftovers(experimental)
}
