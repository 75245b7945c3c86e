package relay

import (
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// target is what a request is about: a tool, a prompt, a resource, an event type or a task.
// It is parsed once, when the request arrives.
type target struct {
	kind      *catalog.Kind // the list that has such things; nil for a task
	path      []string      // where the name stands in the params
	name      string        // the name or URI that the agent knows
	host      string        // the host's name, not yet checked; empty if the name has none
	rest      string        // the name without its host
	arguments wire.Raw
	wasBare   bool // the agent gave the URI without its host; see bare.go
}

// These are the places in a request's params where its target can be named.
var (
	atName    = []string{"name"}
	atURI     = []string{"uri"}
	atRefName = []string{"ref", "name"}
	atRefURI  = []string{"ref", "uri"}
	atTaskID  = []string{"taskId"}
)

// parseTarget reads the target of a request from its params. It refuses nothing, since a request
// is recorded even if its target is malformed.
func (v *View) parseTarget(method string, params wire.Object) target {
	t := target{arguments: params.Get("arguments")}
	switch {
	case method == wire.MethodCallTool:
		t.kind, t.path = &catalog.Tools, atName
	case method == wire.MethodGetPrompt:
		t.kind, t.path = &catalog.Prompts, atName
	case method == methodComplete && params.Get("ref", "type").Text() == "ref/prompt":
		t.kind, t.path = &catalog.Prompts, atRefName
	case method == methodComplete:
		t.kind, t.path = &catalog.Resources, atRefURI
	case strings.HasPrefix(method, "events/"):
		t.kind, t.path = &catalog.Events, atName
	case strings.HasPrefix(method, "tasks/"):
		t.path = atTaskID
	default:
		t.kind, t.path = &catalog.Resources, atURI
	}
	t.name = params.Get(t.path...).Text()
	t.host, t.rest = v.split(t.kind, t.name)
	return t
}

// split takes a name that the agent knows apart into its host and the rest.
func (v *View) split(kind *catalog.Kind, name string) (host, rest string) {
	var ok bool
	switch {
	case !v.shared():
		return v.Host, name
	case kind == &catalog.Resources:
		host, rest, ok = catalog.SplitURI(name)
	case kind == &catalog.Events:
		host, rest, ok = catalog.SplitEventName(name)
	default:
		host, rest, ok = catalog.SplitName(name)
	}
	if !ok {
		return "", name
	}
	return host, rest
}

// resourceTarget returns the target for a URI that stands in a list, as in subscriptions/listen.
func (v *View) resourceTarget(uri string) target {
	t := target{kind: &catalog.Resources, path: atURI, name: uri}
	t.host, t.rest = v.split(t.kind, uri)
	return t
}

func (t *target) isTool() bool     { return t.kind == &catalog.Tools }
func (t *target) isResource() bool { return t.kind == &catalog.Resources }

// isOwnTool reports whether a target of the shared endpoint is a tool of the bridge itself.
func (t *target) isOwnTool() bool { return t.isTool() && t.host == routing.OwnName }

const uriForm = "URIs here have the form mcpbridge://<host>/<uri>"

// checkForm refuses a name that cannot be that of any host's tool, prompt or resource.
func (t *target) checkForm() error {
	switch {
	case ident.CheckName(t.host) == nil:
		return nil
	case t.isResource():
		return t.unknown(uriForm)
	}
	return t.unknown("names here have the form <host>_<name>")
}

// unknown returns the error for a tool, prompt or resource that the agent cannot reach.
func (t *target) unknown(why string) *wire.Error {
	what, code, reason := "tool", int64(wire.CodeInvalidParams), wire.ReasonUnknownTool
	switch t.kind {
	case &catalog.Prompts:
		what, reason = "prompt", wire.ReasonUnknownPrompt
	case &catalog.Resources:
		what, code, reason = "resource", wire.CodeResourceNotFound, wire.ReasonUnknownResource
	}
	if t.name == "" {
		return badParams("the request needs the %s's %s, as a string", what, t.kind.Key)
	}
	err := wire.Errorf(code, reason, "there is no %s %s: %s", what, wire.Quote(t.name), why)
	if t.isResource() {
		return err.With("uri", wire.String(t.name))
	}
	return err
}
