package config

import (
	"cmp"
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
	v       values
	file    *file
	node    *node
	dialect dialect
	given   string // the name in the file, if any
	hint    string // what a missing name may be made from
	off     string // why it is not meant to be published
}

var (
	urlKeys = []string{"httpUrl", "serverUrl", "url"}
	// entryKeys are named in advice about a key that is misspelt or misplaced.
	entryKeys = []string{
		"command", "args", "env", "environment", "envFile", "cwd", "url", "serverUrl", "httpUrl", "headers", "type", "timeout", "oauth",
		"disabled", "enabled", "disabledTools", "disabled_tools", "enabled_tools", "includeTools", "excludeTools",
		"allow_tools", "deny_tools", "approve", "auto_approve", "standalone_sse", "per_session", "protocol", "roots", "ca_file",
	}
)

func (e *entry) read() {
	n, v := e.node, &e.v
	v.file = e.file
	if !n.is(object) {
		v.fail(n, `an entry must hold keys, as in {"command": …} or {"url": …}`)
		return
	}
	if name := v.text(n.take("name")); e.given == "" {
		e.given = name
	} else if name != e.given {
		e.Title = name
	}
	for _, key := range n.all("disabled", "enabled") {
		if key.used = true; v.flag(key) == (fold(key.key) == "disabled") && v.err == nil {
			e.off = v.at(key) + ": it is turned off"
		}
	}
	warned := len(v.Warnings)
	e.readTransport()
	e.readTools()
	e.readTimeouts()
	e.readOptions()
	e.leftovers(n)
	if e.hidden = v.expanded; e.off != "" {
		v.Warnings = v.Warnings[:warned]
	}
}

func (e *entry) readTransport() {
	n, v := e.node, &e.v
	remote := n
	if n.get("remote").is(object) {
		remote = n.take("remote")
		defer e.leftovers(remote)
	}
	declared := remote.take("transport_type")
	if n.get("transport").is(scalar) {
		declared = v.first(n.take("transport"), declared)
	}
	if kind := n.take("type"); slices.Contains([]string{"mcp", "remote", "local"}, fold(kind.String())) { // a transport may narrow these
		declared = cmp.Or(declared, kind)
	} else {
		declared = v.first(declared, kind)
	}
	transport, known := map[string]string{
		"": "", "mcp": "", "stdio": "stdio", "local": "stdio", "remote": "remote",
		"http": "http", "streamable": "http", "streamablehttp": "http", "httpstream": "http", "sse": "sse",
	}[fold(v.text(declared))]
	address, command := remote.take(urlKeys...), n.take("command")
	switch ref := n.take("ref"); {
	case !known:
		v.fail(declared, "the transport %.20q is not supported; use stdio, http or sse", declared)
	case strings.HasPrefix(ref.String(), "docker:"):
		e.hint = cmp.Or(e.hint, strings.TrimPrefix(ref.text, "docker:"))
		v.fail(ref, `%q needs Docker's MCP Gateway; write "docker mcp gateway run --servers %s" as command and args`, ref, ref.text[len("docker:"):])
	case ref != nil:
		v.fail(ref, `%q is not defined; add it under "mcps"`, ref)
	case command != nil && address != nil && transport == "":
		v.fail(n, `it has both "command" and %q; remove one`, address.key)
	case command != nil && (transport == "" || transport == "stdio"):
		if address != nil {
			address.used = false
		}
		e.readCommand(command)
	case address != nil && transport != "stdio":
		if command != nil {
			command.used = false
		}
		if e.Transport = strings.TrimPrefix(transport, "remote"); fold(address.key) == "httpurl" {
			e.Transport = "http"
		}
		e.readRemote(remote, address)
	case e.dialect == zed && n.get("settings") != nil:
		e.off = v.at(n) + `: it is an extension of Zed's; give it a "command" to publish it`
	case command != nil, address != nil:
		v.fail(declared, `the type %.20q does not go with %q; correct or remove the type`, declared, cmp.Or(command, address).key)
	default:
		e.leftovers(n)
		v.fail(n, `it has neither "command" nor "url", only %s; add one`, n.keys())
	}
}

func (e *entry) readTools() {
	n, v := e.node, &e.v
	allow := n.take("allow_tools", "allowedTools", "includeTools", "enabled_tools", "tools")
	if e.Allow = v.texts(allow); allow != nil && fold(allow.key) == "tools" && len(e.Allow) == 0 {
		e.Allow = nil // for docker-agent an empty list is no filter
	}
	for _, deny := range n.all("deny_tools", "excludeTools", "disabledTools") {
		deny.used, e.Deny = true, append(e.Deny, v.texts(deny)...)
	}
	ask := n.take("approve")
	if all, ok := boolean(ask); !ok {
		e.Approve = v.texts(ask)
	} else if all {
		e.Approve = []string{"*"}
	}
	e.AutoApprove = v.texts(n.take("auto_approve", "alwaysAllow"))
}

func (e *entry) readTimeouts() {
	n, v := e.node, &e.v
	timeout := n.take("timeout")
	if e.dialect == opencode {
		timeout = cmp.Or(timeout, v.root.get("mcp").get("timeout"))
	}
	var start, call *node // what timeout says of each
	unit := time.Millisecond
	switch count, err := strconv.ParseFloat(timeout.String(), 64); {
	case timeout.is(object):
		start, call = timeout.take("startup"), timeout.take("execution")
		e.ListTimeout = v.duration(timeout.take("catalog"), unit)
		e.leftovers(timeout)
	case e.dialect == opencode:
		e.ListTimeout = v.duration(timeout, unit)
	case e.dialect == zed && !n.get("command").is(object):
		call, unit = timeout, time.Second
	case err == nil && count > 0 && count < 1000:
		v.warn(timeout, `"timeout" is too small for milliseconds, and is read as seconds; write "%gs" to say so`, count)
		call, unit = timeout, time.Second
	default:
		call = timeout
	}
	lifecycle := v.object(n.take("lifecycle"))
	startSeconds := v.first(n.take("startup_timeout_sec", "startup_timeout"), lifecycle.take("startup_timeout"))
	callSeconds := v.first(n.take("tool_timeout_sec", "call_timeout"), lifecycle.take("call_timeout"))
	start = v.first(n.take("startup_timeout_ms"), start)
	v.first(startSeconds, start)
	v.first(callSeconds, call)
	e.StartTimeout = cmp.Or(v.duration(startSeconds, time.Second), v.duration(start, time.Millisecond))
	e.CallTimeout = cmp.Or(v.duration(callSeconds, time.Second), v.duration(call, unit))
	e.leftovers(lifecycle)
}

func (e *entry) readOptions() {
	n, v := e.node, &e.v
	e.Roots, e.PerSession = v.flag(n.take("roots")), v.flag(n.take("per_session"))
	e.Title = cmp.Or(v.text(n.take("title")), e.Title)
	if protocol := n.take("protocol"); protocol != nil && fold(protocol.text) != "auto" {
		if e.Protocol = v.text(protocol); fold(e.Protocol) == "legacy" {
			e.Protocol = wire.Stateful
		}
	}
	if err := (ident.Labels{Name: "x", Title: e.Title, Protocol: e.Protocol}).Check(); err != nil {
		v.fail(n, "%v", err)
	}
	if sandbox := n.take("sandboxEnabled"); v.flag(sandbox) {
		v.fail(sandbox, "it asks for a sandbox, which bridge-client does not have; remove %q to run it unconfined", sandbox.key)
	}
	if e.dialect == zed {
		n.take("source")
	}
	experimental := v.object(n.take("experimental"))
	for _, events := range []*node{n.take("events", "experimental.mcp_events"), experimental.take("mcp_events")} {
		if v.flag(events) {
			e.Events = true
			if err := e.OpenForEvents(); err != nil {
				v.fail(events, "%v", err)
			}
		}
	}
	e.leftovers(experimental)
}

// leftovers reports the members of n that nothing has read. If one may have been meant to restrict
// the server or to say what it is, the entry fails.
func (e *entry) leftovers(n *node) {
	v := &e.v
	for _, member := range n.members() {
		inner := cmp.Or(member.get(entryKeys...), &node{})
		switch meant := nearest(member.key); {
		case member.used, member.is(object) && len(member.kids) == 0, member.is(list) && len(member.kids) == 0:
		case n.get(member.key) != member:
			v.warn(member, "%q is given twice, and the last counts; remove one", member.key)
		case isEntry(member) && n.get("command", "url") != nil:
			v.warn(member, "%q is a server inside another's entry, and is left out; close the entry before it", member.key)
		case inner.key != "" && meant == "" && fold(member.key) != "settings":
			v.fail(inner, "%q is inside %q; move it up, directly under the server's name", inner.key, member.key)
		case n != e.node && meant != "":
			v.fail(member, "%q is inside %q; move it up, directly under the server's name", member.key, n.key)
		case meant != "" && fold(meant) != fold(member.key) && n.get(meant) == nil:
			v.fail(member, "%q is not a setting; did you mean %q?", member.key, meant)
		case meant != "":
			v.warn(member, "%q has no effect beside this entry's other keys; remove it", member.key)
		case member.key == strings.ToUpper(member.key) && member.is(scalar) && e.Command != nil:
			v.warn(member, `%q has no effect here; a variable belongs under "env"`, member.key)
		default:
			v.warn(member, "%q is not a setting that bridge-client has, and has no effect", member.key)
		}
		member.used = true
	}
}

// nearest returns the key that is at most one slip of the hand away, if there is one.
func nearest(key string) string {
	key = fold(key)
	if i := slices.IndexFunc(entryKeys, func(known string) bool { return fold(known) == key }); i >= 0 {
		return entryKeys[i]
	}
	for _, known := range entryKeys {
		a, b := key, fold(known)
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		if len(a) <= 1 && len(b) <= 1 || len(a) == 2 && b == string([]byte{a[1], a[0]}) {
			return known
		}
	}
	return ""
}
