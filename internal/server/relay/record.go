package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxRecorded is how many bytes of a name or a method a record keeps.
const maxRecorded = 1024

// Hooks are the functions that an embedder gave. Either may be nil.
type Hooks struct {
	Authorize func(context.Context, Request) error
	Audit     func(Record)
}

// Request has the fields of attach.Request, to which it is converted.
type Request struct {
	Tenant, Principal, Session, Host, Method, Name string
	Arguments                                      json.RawMessage
	User                                           string
}

// Record has the fields of attach.Record, to which it is converted.
type Record struct {
	Time                                                           time.Time
	Duration                                                       time.Duration
	Tenant, Principal, Session, Host, Method, Name, Outcome, Trace string
	User                                                           string
}

// showInConsole lists a call of a tool as running, and returns its ID there. For other requests it returns 0.
func (x *Exchange) showInConsole() int64 {
	if !x.target.isTool() {
		return 0
	}
	call := activity.Call{Started: x.began, Host: x.target.host, Tool: x.target.rest, User: x.view.User}
	if x.caller != nil { // A request that names a bad session has none.
		call.Agent, call.Session = x.caller.Info.Get("name").Text(), ident.IDOf(x.caller.Session)
	}
	return x.relay.config.Activity.Begin(call, x.target.arguments, &x.trace)
}

// noteRouted tells the console of x.host, if one was found, and of the rules that chose it.
func (x *Exchange) noteRouted(rules activity.Rules) {
	if x.host != nil {
		x.trace.Routed(x.host, rules, time.Since(x.began))
	}
}

// recordResponse tells the console, the metrics and the audit how the request ended.
func (x *Exchange) recordResponse(consoleID int64, response *wire.Message) {
	if consoleID == 0 {
		x.record(activity.Outcome(response))
		return
	}
	x.record(x.relay.config.Activity.End(consoleID, response))
}

// record tells the metrics and the audit of an outcome.
func (x *Exchange) record(outcome string) {
	config, m, took := &x.relay.config, x.request, time.Since(x.began)
	config.Metrics.Request(m.Method, outcome, took)
	if config.Audit == nil || !audited(m.Method) {
		return
	}
	session := cmp.Or(ident.IDOf(x.query.Session), m.Meta.Get(wire.MetaSession).Text())
	config.Audit(Record{
		Time: x.began, Duration: took, Tenant: config.Tenant, Principal: x.view.Principal, Session: shorten(session),
		Host: shorten(x.target.host), Method: shorten(m.Method), Name: shorten(x.target.rest), Outcome: outcome,
		User: x.view.User, Trace: strings.Clone(traceID(m.Meta.Get("traceparent").Text())),
	})
}

// audited reports whether requests of a method are audited. Lists and handshakes are not.
func audited(method string) bool {
	_, isList := catalog.ListedBy(method)
	return !isList && method != wire.MethodPing && method != wire.MethodInitialize && method != wire.MethodDiscover
}

// shorten returns a bounded copy of a peer's text, which does not keep the original in memory.
func shorten(text string) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxRecorded)]), "")
}
