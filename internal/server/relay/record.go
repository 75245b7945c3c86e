package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxRecorded is how much of a name or a method a record keeps.
const maxRecorded = 1024

// Hooks are the embedder's. Either may be nil.
type Hooks struct {
	Authorize func(context.Context, Request) error
	Audit     func(Record)
}

// Request has the fields of attach.Request.
type Request struct {
	Tenant, Principal, Session, Host, Method, Name string
	Arguments                                      json.RawMessage
}

// Record has the fields of attach.Record.
type Record struct {
	Time                                                           time.Time
	Duration                                                       time.Duration
	Tenant, Principal, Session, Host, Method, Name, Outcome, Trace string
}

// target is what a request is about, as far as can be told before it is routed.
func (x *Exchange) target() (host, name string, arguments wire.Raw) {
	m, params := x.request, x.request.Body
	name, separator := subjectOf(m).name, "_"
	switch {
	case strings.HasPrefix(m.Method, "events/"):
		name, separator = params.Get("name").Text(), "."
	case strings.HasPrefix(m.Method, "tasks/"):
		name = params.Get("taskId").Text()
	case m.Method == wire.MethodCallTool && name == toolCallTool && x.view.shared() && x.view.Dispatch:
		params = params.Get("arguments").Object()
		name = params.Get("name").Text()
	}
	if host, arguments = x.view.Host, params.Get("arguments"); host != "" {
		return host, name, arguments
	} else if host, uri, ok := catalog.SplitURI(name); ok {
		return host, uri, arguments
	} else if host, rest, ok := strings.Cut(name, separator); ok {
		return host, rest, arguments
	}
	return "", name, arguments
}

// recorded returns the response, after the console, the metrics and the audit have been told of it.
func (x *Exchange) recorded() *wire.Message {
	if x.request.Method != wire.MethodCallTool {
		response := x.response()
		x.report(activity.Outcome(response))
		return response
	}
	host, tool, arguments := x.target()
	log := x.relay.config.Activity
	id := log.Begin(activity.Call{Host: host, Tool: tool, Session: x.caller.Session, Agent: x.caller.Info.Get("name").Text()}, arguments)
	response := x.response()
	x.report(log.End(id, response))
	return response
}

func (x *Exchange) report(outcome string) {
	c, method, took := &x.relay.config, x.request.Method, time.Since(x.began)
	c.Metrics.Request(method, outcome, took)
	if c.Audit == nil {
		return
	}
	if _, lists := catalog.ListedBy(method); lists || method == wire.MethodPing || method == wire.MethodInitialize || method == wire.MethodDiscover {
		return
	}
	short := func(text string) string {
		return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxRecorded)]), "")
	}
	host, name, _ := x.target()
	record := Record{
		x.began, took, c.Tenant, x.view.Principal, short(cmp.Or(x.query.Session, x.request.Meta.Get(wire.MetaSession).Text())),
		short(host), short(method), short(name), outcome, "",
	}
	record.Trace = strings.Clone(traceID(x.request.Meta.Get("traceparent").Text()))
	c.Audit(record)
}
