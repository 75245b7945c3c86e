package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/cli/audit"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// auditLine is one line of the --audit file.
type auditLine struct {
	Time       time.Time `json:"time"`
	Tenant     string    `json:"tenant"`
	Principal  string    `json:"principal"`
	User       string    `json:"user,omitempty"`
	Session    string    `json:"session,omitempty"`
	Host       string    `json:"host,omitempty"`
	Method     string    `json:"method"`
	Name       string    `json:"name,omitempty"`
	Outcome    string    `json:"outcome"`
	DurationMS float64   `json:"duration_ms"`
	Trace      string    `json:"trace_id,omitempty"`
}

func lineOf(r attach.Record) auditLine {
	return auditLine{
		Time: r.Time.UTC(), Tenant: r.Tenant, Principal: r.Principal, User: r.User, Session: r.Session,
		Host: r.Host, Method: r.Method, Name: withoutCredentials(r.Name), Outcome: r.Outcome,
		DurationMS: float64(r.Duration.Microseconds()) / 1000, Trace: r.Trace,
	}
}

// withoutCredentials masks the parts of a resource's URI that may hold a credential: its user information and its query.
func withoutCredentials(name string) string {
	scheme, rest, isURI := strings.Cut(name, ":")
	if !isURI {
		return name
	}
	if query := strings.IndexByte(rest, '?'); query >= 0 {
		rest = rest[:query] + "?***"
	}
	if after, has := strings.CutPrefix(rest, "//"); has {
		authority, _, _ := strings.Cut(after, "/")
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			rest = "//***" + after[at:]
		}
	}
	return scheme + ":" + rest
}

// openAudit opens the --audit file and has the registry write to it. It returns nil if the flag was not given.
func (s *settings) openAudit(log *slog.Logger) (*audit.Log, error) {
	var out io.WriteCloser = os.Stdout
	switch s.audit {
	case "":
		return nil, nil
	case "-":
		signal.Ignore(syscall.SIGPIPE) // If the reader exits, records are lost, but the bridge keeps running.
	default:
		var err error
		out, err = audit.OpenFile(s.audit)
		if err != nil {
			return nil, fmt.Errorf("the audit file cannot be written: %w", err)
		}
	}
	records := audit.New(out, log)
	s.registry.Audit = func(r attach.Record) { records.Add(lineOf(r)) }
	return records, nil
}

// countLostRecords adds a metric for the audit records that could not be written.
func countLostRecords(registry *attach.Registry, records *audit.Log) {
	if records != nil {
		node.Of(registry).Metrics.Total("audit_lost_total", "Audit records that found no room.", records.Lost)
	}
}
