package bridge

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Senders speak no MCP. These are the methods under which the audit has their requests.
const (
	auditSend    = "events/send"
	auditDeclare = "events/declare"
	auditRemove  = "events/remove"
	auditRepair  = "events/repair"
)

// tenantHandler is what [Bridge.inTenant] adapts.
type tenantHandler = func(echo.Context, *auth.Credential, *node.Tenant) (any, error)

// audited tells the audit of each request about the type that the route names, before it is answered.
func (b *Bridge) audited(method string, serve tenantHandler) tenantHandler {
	return func(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
		began := time.Now()
		result, err := serve(c, who, t)
		b.auditSender(c.Request(), who, method, c.Param("id"), began, err)
		return result, err
	}
}

// auditSender records how a sender's request about a type has ended. It records neither the body nor the idempotency key.
func (b *Bridge) auditSender(r *http.Request, who *auth.Credential, method, eventType string, began time.Time, err error) {
	if b.node.Hooks.Audit == nil {
		return
	}
	sender, event, _ := strings.Cut(eventType, ".")
	record := relay.Record{
		Time: began, Duration: time.Since(began), Tenant: who.Tenant, Principal: who.Principal, User: who.User,
		Host: sender, Method: method, Name: event, Outcome: outcomeOf(err),
	}
	if method == auditSend {
		record.Session = r.URL.Query().Get("session")
	}
	b.node.Hooks.AuditSender(record, r.Header.Get("Traceparent"))
}

// outcomeOf returns "ok", or the reason with which [answer] refuses.
func outcomeOf(err error) string {
	if err == nil {
		return "ok"
	}
	if own, ok := errors.AsType[*wire.Error](err); ok {
		return own.Reason
	}
	return wire.ReasonBadRequest
}
