package redact

import (
	"context"
	"log/slog"
)

// Logger returns log with scrub applied to the values of each record.
func Logger(log *slog.Logger, scrub func(string) string) *slog.Logger {
	return slog.New(handler{log.Handler(), scrub})
}

// Cut is a log value of which only the first Most bytes are written. [Logger] masks it before it is
// shortened, since half of a secret would not be recognised.
type Cut struct {
	Text string
	Most int
}

// LogValue implements [slog.LogValuer].
func (c Cut) LogValue() slog.Value { return slog.StringValue(c.Text[:min(len(c.Text), c.Most)]) }

type handler struct {
	slog.Handler
	scrub func(string) string
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	clean := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	record.Attrs(func(a slog.Attr) bool {
		if c, ok := a.Value.Any().(Cut); ok {
			a.Value = Cut{h.scrub(c.Text), c.Most}.LogValue()
		} else {
			a.Value = slog.StringValue(h.scrub(a.Value.String()))
		}
		clean.AddAttrs(a)
		return true
	})
	return h.Handler.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.scrub}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.scrub}
}
