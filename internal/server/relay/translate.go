package relay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// On the shared endpoint, names, URIs and task IDs begin with the name of their host. This file takes
// that prefix off what an agent sends, and puts it on what a host sends. revision.go translates
// between revisions.

// translateRequest puts a request into the terms of x.host. It also returns the target's name there.
func (x *Exchange) translateRequest(m *wire.Message) (*wire.Message, string, error) {
	m = m.Copy()
	m.Meta = x.view.metaForHost(x.host, m.Meta)
	if id := m.Meta.Get(wire.MetaTask, "taskId").Text(); id != "" && !x.host.OwnsTask(x.ctx, x.caller, id) {
		return nil, "", unknownTask(id)
	}
	if x.target.isTool() && x.crossesRevisions() {
		m.Body = m.Body.Without("task")
	}
	name, err := x.nameAtHost()
	if err != nil {
		return nil, "", err
	}
	if x.view.shared() {
		m.Body = m.Body.Edit(func(wire.Raw) wire.Raw { return wire.String(name) }, x.target.path...)
	}
	return m, name, nil
}

// nameAtHost returns the name that x.host has for the target. A shared name may have been shortened,
// so it is looked up in the host's list. The entry found there also says which headers must be checked.
func (x *Exchange) nameAtHost() (string, error) {
	t := &x.target
	if !x.view.shared() {
		if t.isTool() && x.CheckHeaders != nil {
			return t.name, x.checkHeaders(x.host.List(x.ctx, catalog.Tools).Find(t.name))
		}
		return t.name, nil
	}
	if t.isResource() {
		return t.rest, nil
	}
	list := x.host.List(x.ctx, *t.kind)
	entry := list.FindShared(t.name)
	if entry == nil {
		return "", t.unknown(x.whyUnlisted(list))
	}
	return entry.Name, cmp.Or(x.checkDispatched(entry), x.checkHeaders(entry))
}

func (x *Exchange) whyUnlisted(list *catalog.List) string {
	i := slices.IndexFunc(list.Withheld, func(w catalog.Withheld) bool {
		return catalog.Namespace(x.host.Name, w.Name, x.relay.config.NameLength) == x.target.name
	})
	if i >= 0 {
		return "it is withheld because " + list.Withheld[i].Reason
	}
	return x.host.String() + " does not list it"
}

// checkHeaders refuses a request whose HTTP headers do not repeat the arguments that its entry marks.
func (x *Exchange) checkHeaders(entry *catalog.Entry) error {
	if entry == nil || x.CheckHeaders == nil {
		return nil
	}
	return x.CheckHeaders(entry.Headers)
}

// translateResponse returns a copy of the host's response, with the URIs and task IDs that the agent knows.
func (x *Exchange) translateResponse(m *wire.Message) *wire.Message {
	h, method := x.host, x.request.Method
	m = x.view.forAgent(h, m)
	m.Meta = x.withSubscriptionID(withoutMeta(m.Meta, wire.MetaSession))
	if !x.view.shared() {
		return m
	}
	m.Meta = catalog.NamespaceAppLinks(h.Name, m.Meta)
	switch {
	case x.target.wasBare: // The agent knows the resource by the host's own URI.
	case m.Error != nil && method == wire.MethodRead:
		m.Error = m.Error.Edit(catalog.URIEdit(h.Name), "data", "uri")
	case wire.CreatedTask(m) != "":
		m.Body = namespaceTask(h, m.Body).Edit(taskEdit(h), "task", "taskId")
	case method == wire.MethodRead:
		m.Body = m.Body.Edit(catalog.URIEdit(h.Name), "contents", "*", "uri")
	case strings.HasPrefix(method, "tasks/") && method != methodTaskResult:
		m.Body = namespaceTask(h, m.Body)
	case !h.Offers("resources"): // There is no link to rewrite, which spares a large result a second pass.
	case method == wire.MethodGetPrompt:
		m.Body = m.Body.Edit(linkEdit(h), "messages", "*", "content")
	default:
		m.Body = m.Body.Edit(linkEdit(h), "content", "*")
	}
	return m
}

// withSubscriptionID restores the ID by which the agent knows a subscription.
func (x *Exchange) withSubscriptionID(meta wire.Object) wire.Object {
	return meta.Edit(func(wire.Raw) wire.Raw { return x.request.ID }, wire.MetaSubscription)
}

// forAgent returns a copy of a host's message, with the task IDs that the agent knows.
func (v *View) forAgent(h *hostconn.Attached, m *wire.Message) *wire.Message {
	m = m.Copy()
	if v.shared() {
		m.Meta = m.Meta.Edit(taskEdit(h), wire.MetaTask, "taskId")
		if strings.HasPrefix(m.Method, "notifications/tasks") {
			m.Body = namespaceTask(h, m.Body)
		}
	}
	return m
}

// metaForHost returns the _meta of an agent's message, with the task ID that the host knows.
func (v *View) metaForHost(h *hostconn.Attached, meta wire.Object) wire.Object {
	if !v.shared() {
		return meta
	}
	return meta.Edit(func(id wire.Raw) wire.Raw {
		return wire.String(strings.TrimPrefix(id.Text(), h.Name+"_"))
	}, wire.MetaTask, "taskId")
}

// taskEdit puts the name of a host before one of its task IDs.
func taskEdit(h *hostconn.Attached) func(wire.Raw) wire.Raw {
	return func(id wire.Raw) wire.Raw { return wire.String(h.Name + "_" + id.Text()) }
}

// namespaceTask rewrites the description of a task, which may hold its result.
func namespaceTask(h *hostconn.Attached, task wire.Object) wire.Object {
	return task.Edit(taskEdit(h), "taskId").Edit(func(result wire.Raw) wire.Raw {
		return result.Edit(linkEdit(h), "content", "*")
	}, "result")
}

// linkEdit rewrites the URI of a content block, so that it can be read back. A host that has no
// resources can only be linking to something outside itself.
func linkEdit(h *hostconn.Attached) func(wire.Raw) wire.Raw {
	return func(block wire.Raw) wire.Raw {
		switch kind := block.Get("type").Text(); {
		case !h.Offers("resources"):
		case kind == "resource_link":
			return block.Edit(catalog.URIEdit(h.Name), "uri")
		case kind == "resource":
			return block.Edit(catalog.URIEdit(h.Name), "resource", "uri")
		}
		return block
	}
}
