package relay

import (
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// outward returns a copy of a host's request or notification, with the task IDs that the agent knows.
func (v *View) outward(h *hostconn.Attached, m *wire.Message) *wire.Message {
	m = m.Copy()
	if v.shared() {
		m.Meta = m.Meta.Edit(taskEdit(h), wire.MetaTask, "taskId")
		if strings.HasPrefix(m.Method, "notifications/tasks") {
			m.Body = namespaceTask(h, m.Body)
		}
	}
	return m
}

// inwardMeta undoes that for the _meta of what an agent sends.
func (v *View) inwardMeta(h *hostconn.Attached, meta wire.Object) wire.Object {
	if !v.shared() {
		return meta
	}
	return meta.Edit(func(id wire.Raw) wire.Raw {
		return wire.String(strings.TrimPrefix(id.Text(), h.Name+"_"))
	}, wire.MetaTask, "taskId")
}

func taskEdit(h *hostconn.Attached) func(wire.Raw) wire.Raw {
	return func(id wire.Raw) wire.Raw { return wire.String(h.Name + "_" + id.Text()) }
}

// namespaceTask rewrites the description of a task, which may hold its result.
func namespaceTask(h *hostconn.Attached, task wire.Object) wire.Object {
	return task.Edit(taskEdit(h), "taskId").Edit(func(result wire.Raw) wire.Raw {
		return result.Edit(linkEdit(h), "content", "*")
	}, "result")
}

// outwardResponse returns a copy of the host's response, with the URIs and task IDs that the agent knows.
func (x *Exchange) outwardResponse(m *wire.Message) *wire.Message {
	h, method := x.host, x.request.Method
	m = x.view.outward(h, m)
	m.Meta = x.withOwnID(withoutMeta(m.Meta, wire.MetaSession))
	if !x.view.shared() {
		return m
	}
	m.Meta = catalog.NamespaceAppLinks(h.Name, m.Meta)
	switch {
	case m.Error != nil && method == wire.MethodRead:
		m.Error = m.Error.Edit(catalog.URIEdit(h.Name), "data", "uri")
	case wire.CreatedTask(m) != "":
		m.Body = namespaceTask(h, m.Body).Edit(taskEdit(h), "task", "taskId")
	case method == wire.MethodRead:
		m.Body = m.Body.Edit(catalog.URIEdit(h.Name), "contents", "*", "uri")
	case strings.HasPrefix(method, "tasks/") && method != methodTaskResult:
		m.Body = namespaceTask(h, m.Body)
	case !h.Offers("resources"): // spares a large result a second pass
	case method == wire.MethodGetPrompt:
		m.Body = m.Body.Edit(linkEdit(h), "messages", "*", "content")
	default:
		m.Body = m.Body.Edit(linkEdit(h), "content", "*")
	}
	return m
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
