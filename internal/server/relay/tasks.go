package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	methodListTasks  = "tasks/list"
	methodTaskResult = "tasks/result"
)

// unknownTask is also the error for another caller's task, so that its existence is not given away.
func unknownTask(id string) error {
	const format = "this caller has no task %s at a host that is connected"
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonUnknownTask, format, wire.Quote(id))
}

// task serves the methods of tasks/.
func (x *Exchange) task() (*wire.Message, error) {
	if _, err := x.listedHosts(); err != nil {
		return nil, err
	}
	if h := x.host; h != nil && (x.crossesRevisions() || !h.Offers("tasks") && !h.Offers("extensions", extensionTasks)) {
		return nil, wire.UnknownMethod(x.request.Method)
	}
	if x.request.Method == methodListTasks {
		return x.listTasks()
	}
	h, id, err := x.findTask(x.target.name)
	if err != nil {
		return nil, err
	}
	if err := x.askEmbedder(h.Name, x.request.Method, id, nil); err != nil {
		return nil, err
	}
	x.host = h
	m := x.request.Copy()
	m.Body, m.Meta = m.Body.WithText("taskId", id), m.Meta.Without(wire.MetaTask)
	return x.forward(m)
}

// findTask returns the instance at which the caller started a task, and the ID that it has there.
func (x *Exchange) findTask(known string) (*hostconn.Attached, string, error) {
	name, id := x.view.split(nil, known)
	var here, away []*hostconn.Attached
	for _, status := range x.relay.table.Usable(name, x.query) {
		switch h := status.Host; {
		case h.Name != name || id == "" || h.Server.Stateless() != x.stateless:
		case h.Gone():
			away = append(away, h)
		default:
			here = append(here, h)
		}
	}
	// A host that is reloading has to be waited for: if it is on another node, it cannot be asked meanwhile.
	for _, h := range append(here, away...) {
		found, err := x.relay.table.Find(x.ctx, h.Identity(), x.query)
		if err == nil && found.OwnsTask(x.ctx, x.caller, id) {
			return found, id, nil
		}
	}
	return nil, "", unknownTask(known)
}

// listTasks returns the caller's own tasks, in one page, since a host's cursor may name another caller's task.
func (x *Exchange) listTasks() (*wire.Message, error) {
	if x.request.Body.Get("cursor").Text() != "" {
		return nil, badParams("the cursor is not one of this list; start again without one")
	}
	var tasks []wire.Raw
	for _, status := range x.relay.table.Usable(x.view.Host, x.query) {
		h := status.Host
		if h.Server.Stateless() || !h.Offers("tasks", "list") || !h.OwnsTask(x.ctx, x.caller, "") {
			continue
		}
		own, err := x.tasksAt(h)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, own...)
	}
	return wire.Result(wire.Object{{Key: "tasks", Value: wire.Array(tasks)}}), nil
}

func (x *Exchange) tasksAt(h *hostconn.Attached) ([]wire.Raw, error) {
	var tasks []wire.Raw
	var params wire.Object
	for range catalog.MaxPages {
		page, err := h.Do(x.ctx, x.caller, wire.New(methodListTasks, params))
		if err != nil {
			return nil, err
		}
		for _, task := range page.Body.Get("tasks").Items() {
			if id := task.Get("taskId").Text(); id == "" || !h.OwnsTask(x.ctx, x.caller, id) {
				continue
			}
			if x.view.shared() {
				task = task.Edit(taskEdit(h), "taskId")
			}
			tasks = append(tasks, task)
		}
		cursor := page.Body.Get("nextCursor")
		if cursor.Text() == "" {
			return tasks, nil
		}
		params = wire.Object{{Key: "cursor", Value: cursor}}
	}
	return nil, wire.Errorf(wire.CodeBridge, wire.ReasonTooLarge, "%v lists its tasks in more pages than the limit of %d", h, catalog.MaxPages)
}
