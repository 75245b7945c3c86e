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

type auditLine struct {
	Time       time.Time `json:"time"`
	Tenant     string    `json:"tenant"`
	Principal  string    `json:"principal"`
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
		r.Time.UTC(), r.Tenant, r.Principal, r.Session, r.Host, r.Method, withoutCredentials(r.Name), r.Outcome,
		float64(r.Duration.Microseconds()) / 1000, r.Trace,
	}
}

// withoutCredentials masks the parts of a resource's URI that may let its reader in.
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

// openAudit returns nil unless there is an --audit.
func (s *settings) openAudit(log *slog.Logger) (*audit.Log, error) {
	var out io.WriteCloser = os.Stdout
	switch s.audit {
	case "":
		return nil, nil
	case "-":
		signal.Ignore(syscall.SIGPIPE) // a reader that has gone is like a full disk
	default:
		var err error
		if out, err = audit.OpenFile(s.audit); err != nil {
			return nil, fmt.Errorf("the audit file cannot be written: %w", err)
		}
	}
	records := audit.New(out, log)
	s.registry.Audit = func(r attach.Record) { records.Add(lineOf(r)) }
	return records, nil
}

func countLostRecords(registry *attach.Registry, records *audit.Log) {
	if records != nil {
		(*node.Ref)(registry).Node().Metrics.Total("audit_lost_total", "Audit records that found no room.", records.Lost)
	}
}
