package relay

import "strings"

// AuditSender tells the audit, which must be set, of a request that passes no relay: one of a script that sends events.
// The record is bounded like an agent's, and gets the trace that a traceparent header names.
func (h Hooks) AuditSender(r Record, traceParent string) {
	r.Session, r.Host, r.Name = shorten(r.Session), shorten(r.Host), shorten(r.Name)
	r.Trace = strings.Clone(traceID(traceParent))
	h.Audit(r)
}
