// Package home runs a tenant's event log, webhooks and patterns, from their first use on.
package home

import (
	"context"
	"log/slog"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/engine"
	"github.com/mcpbridge/mcpbridge/internal/events"
	"github.com/mcpbridge/mcpbridge/internal/route"
	"github.com/mcpbridge/mcpbridge/internal/store"
)

// Config is what a home needs.
type Config struct {
	Tenant string
	DB     *store.DB
	Table  *route.Table
	Events events.Config
	Room   *engine.Room
	Log    *slog.Logger
}

// Home is safe for concurrent use. It must be closed.
type Home struct {
	config Config

	mu     sync.Mutex
	seat   *seat // nil until it is used
	closed bool
}

// seat is the work on a tenant's events, in this process.
type seat struct {
	store    *store.Store
	hub      *events.Hub
	patterns *engine.Engine
}

// New returns a home that does nothing yet.
func New(config Config) *Home { return &Home{config: config} }

// Start goes on with what the tenant has stored.
func (h *Home) Start(ctx context.Context) error {
	_, err := h.find(ctx)
	return err
}

func (h *Home) find(context.Context) (*seat, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, events.ErrClosed
	} else if h.seat != nil {
		return h.seat, nil
	}
	s, c := &seat{store: h.config.DB.Tenant(h.config.Tenant)}, h.config
	var err error
	if s.hub, err = events.New(s.store, c.Table, c.Events, c.Log); err != nil {
		return nil, err
	}
	if s.patterns, err = engine.New(s.hub, c.Room, c.Log); err != nil {
		s.hub.Close()
		return nil, err
	}
	h.seat = s
	return s, nil
}

// Hub returns the log if it runs in this process, or else nil.
func (h *Home) Hub() *events.Hub {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seat == nil {
		return nil
	}
	return h.seat.hub
}

// Idle reports whether closing the home would leave nothing undone.
func (h *Home) Idle() bool {
	h.mu.Lock()
	s := h.seat
	h.mu.Unlock()
	if s == nil {
		return true
	}
	empty, _ := s.store.Empty() // in doubt it is not
	return empty
}

// Close stops the patterns, calls detach, and then stops the log. So no pattern takes the end of the
// bridge for that of its hosts, and the log stores what they sent last.
func (h *Home) Close(detach func()) {
	h.mu.Lock()
	s := h.seat
	h.closed = true
	h.mu.Unlock()
	if s != nil {
		s.patterns.Close()
		defer s.hub.Close()
	}
	detach()
}
