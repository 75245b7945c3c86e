package home

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events"
)

// Reader is as [events.Reader].
type Reader interface {
	Next(ctx context.Context, count int, patience time.Duration) (events.Batch, error)
	Cursor() string
	Connected() bool
	Close()
}

// Open is [events.Hub.Open].
func (h *Home) Open(ctx context.Context, sub events.Subscription) (Reader, error) {
	s, err := h.find(ctx)
	if err != nil {
		return nil, err
	}
	s.patterns.Inherit(&sub)
	reader, err := s.hub.Open(ctx, sub)
	if err != nil {
		return nil, err
	}
	return reader, nil
}
