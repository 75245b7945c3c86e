// Package logging makes the server's log, as text or JSON. It masks passwords, and limits how often one
// warning is repeated so that a flood cannot fill the disk. Begin with [New].
package logging

import (
	"context"
	"io"
	"log"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cli"
)

// Of each warning or error, Burst lines in a Window are written for each tenant. The rest are counted.
const (
	Burst  = 20
	Window = 10 * time.Second

	maxKinds = 1000 // past it, the tenants that come later share one count
)

// New returns a logger, and a function to call before exit, which logs how many lines were left out.
func New(w io.Writer, asJSON bool, level slog.Level) (*slog.Logger, func()) {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: clean}
	var out slog.Handler = slog.NewTextHandler(w, options)
	if asJSON {
		out = slog.NewJSONHandler(w, options)
	}
	l := &limiter{out: out, counts: map[kind]int{}}
	return slog.New(handler{Handler: out, limiter: l}), l.flush
}

func clean(_ []string, a slog.Attr) slog.Attr {
	switch value := a.Value.Any().(type) {
	case string:
		a.Value = slog.StringValue(cli.HidePasswords(value))
	case error:
		a.Value = slog.StringValue(cli.HidePasswords(value.Error()))
	case time.Duration: // which JSON would have as nanoseconds
		a.Value = slog.StringValue(value.String())
	}
	return a
}

type handler struct {
	slog.Handler
	limiter *limiter
	tenant  string
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		record.Attrs(h.noteTenant)
		if !h.limiter.admits(kind{record.Level, record.Message, h.tenant}) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, record)
}

// noteTenant remembers the attribute that names the tenant. It returns true, as [slog.Record.Attrs] wants.
func (h *handler) noteTenant(a slog.Attr) bool {
	if a.Key == "tenant" {
		h.tenant = a.Value.String()
	}
	return true
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		h.noteTenant(a)
	}
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}

// kind is what makes two lines count as repetitions of each other.
type kind struct {
	level           slog.Level
	message, tenant string
}

// limiter counts lines by kind, and admits a Burst of each in a Window. A window begins with its first line.
type limiter struct {
	out slog.Handler

	mu     sync.Mutex
	counts map[kind]int
	timer  *time.Timer
}

func (l *limiter) admits(k kind) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		l.timer = time.AfterFunc(Window, l.flush)
	}
	if l.counts[k] == 0 && len(l.counts) >= maxKinds {
		k.tenant = ""
	}
	l.counts[k]++
	return l.counts[k] <= Burst
}

func (l *limiter) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	for k, count := range l.counts {
		if count > Burst {
			attrs := []any{"line", k.message, "count", count - Burst}
			if k.tenant != "" {
				attrs = append(attrs, "tenant", k.tenant)
			}
			slog.New(l.out).Log(context.Background(), k.level, "more lines of one kind were left out", attrs...)
		}
	}
	l.counts, l.timer = map[kind]int{}, nil
}

// ForHTTP returns an ErrorLog for net/http. Its lines name addresses, so they are given one message.
func ForHTTP(logger *slog.Logger) *log.Logger { return log.New(httpLines{logger}, "", 0) }

type httpLines struct{ log *slog.Logger }

func (h httpLines) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.Contains(text, "panic serving") {
		h.log.Error("a request ended in a panic", "error", text)
	} else {
		h.log.Warn("a connection failed", "error", text)
	}
	return len(line), nil
}
