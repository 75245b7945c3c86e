// Package logging makes the server's log: text or JSON, with no passwords, and proof against floods.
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

// New returns a logger, and a function that writes the counts that are still due.
func New(w io.Writer, asJSON bool, level slog.Level) (*slog.Logger, func()) {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: clean}
	var out slog.Handler = slog.NewTextHandler(w, options)
	if asJSON {
		out = slog.NewJSONHandler(w, options)
	}
	d := &dam{out: out, counts: map[kind]int{}}
	return slog.New(handler{Handler: out, dam: d}), d.flush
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
	dam    *dam
	tenant string
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		record.Attrs(h.note)
		if !h.dam.admits(kind{record.Level, record.Message, h.tenant}) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, record)
}

func (h *handler) note(a slog.Attr) bool {
	if a.Key == "tenant" {
		h.tenant = a.Value.String()
	}
	return true
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		h.note(a)
	}
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}

type kind struct {
	level           slog.Level
	message, tenant string
}

// dam counts lines by kind. A window begins with its first line.
type dam struct {
	out slog.Handler

	mu     sync.Mutex
	counts map[kind]int
	timer  *time.Timer
}

func (d *dam) admits(k kind) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil {
		d.timer = time.AfterFunc(Window, d.flush)
	}
	if d.counts[k] == 0 && len(d.counts) >= maxKinds {
		k.tenant = ""
	}
	d.counts[k]++
	return d.counts[k] <= Burst
}

func (d *dam) flush() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	for k, count := range d.counts {
		if count > Burst {
			attrs := []any{"line", k.message, "count", count - Burst}
			if k.tenant != "" {
				attrs = append(attrs, "tenant", k.tenant)
			}
			slog.New(d.out).Log(context.Background(), k.level, "more lines of one kind were left out", attrs...)
		}
	}
	d.counts, d.timer = map[kind]int{}, nil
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
