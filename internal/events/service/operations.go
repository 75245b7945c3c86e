package service

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

type none struct{}

var (
	subscribe = define("subscribe", func(ctx context.Context, s *seat, hook eventlog.Hook) (*eventlog.Grant, error) {
		s.patterns.Inherit(&hook.Subscription)
		return s.hub.Webhooks.Subscribe(ctx, hook)
	})
	unsubscribe = define("unsubscribe", func(ctx context.Context, s *seat, hook eventlog.Hook) (none, error) {
		s.patterns.Inherit(&hook.Subscription)
		return none{}, s.hub.Webhooks.Unsubscribe(ctx, hook)
	})
	findGap = define("gap", func(_ context.Context, s *seat, r Repair) (*eventlog.GapDetail, error) {
		return s.hub.FindGap(r.Gap, r.Session)
	})
	repair = define("repair", func(ctx context.Context, s *seat, r Repair) (*eventlog.GapDetail, error) {
		return s.hub.Repair(ctx, r.Gap, r.Session, r.Revision, r.Events)
	})
	create = define("create", func(ctx context.Context, s *seat, d Draft) (*patternrun.Summary, error) {
		return s.patterns.Create(ctx, d.Owner, []byte(d.Document))
	})
	dryRun = define("dry run", func(ctx context.Context, s *seat, d Draft) (wire.Raw, error) {
		found, err := s.patterns.DryRun(ctx, d.Owner, []byte(d.Document), d.Since)
		return wire.Marshal(found), err
	})
	list = define("list", func(_ context.Context, s *seat, owner string) ([]patternrun.Summary, error) {
		return s.patterns.List(owner), nil
	})
	inspect = define("inspect", func(ctx context.Context, s *seat, p Pattern) (wire.Raw, error) {
		id, err := p.find(s)
		if err != nil {
			return nil, err
		}
		detail, err := s.patterns.Inspect(ctx, id, p.ID != "")
		if err == nil && p.ID == "" {
			detail.ForOwner()
		}
		return wire.Marshal(detail), err
	})
	remove = define("delete", func(_ context.Context, s *seat, p Pattern) (none, error) {
		id, err := p.find(s)
		if err != nil {
			return none{}, err
		}
		return none{}, s.patterns.Delete(id)
	})
)

// Subscribe makes or refreshes a webhook.
func (h *Home) Subscribe(ctx context.Context, hook eventlog.Hook) (*eventlog.Grant, error) {
	if time.Until(hook.Until) > eventlog.MaxTTL { // it is then no limit, and JSON has no year after 9999
		hook.Until = time.Time{}
	}
	return subscribe.do(ctx, h, hook)
}

// Unsubscribe ends a webhook.
func (h *Home) Unsubscribe(ctx context.Context, hook eventlog.Hook) error {
	hook.Until = time.Time{}
	_, err := unsubscribe.do(ctx, h, hook)
	return err
}

// EndWebhooks ends a principal's webhooks, if they are delivered from this process.
func (h *Home) EndWebhooks(principal string) {
	if hub := h.Hub(); hub != nil {
		hub.Webhooks.End(principal)
	}
}

// Repair is the request of [eventlog.Hub.Repair].
type Repair struct {
	Gap, Session string
	Revision     int64
	Events       []wire.Raw
}

// FindGap is [eventlog.Hub.FindGap].
func (h *Home) FindGap(ctx context.Context, id, session string) (*eventlog.GapDetail, error) {
	return findGap.do(ctx, h, Repair{Gap: id, Session: session})
}

// Repair is [eventlog.Hub.Repair].
func (h *Home) Repair(ctx context.Context, r Repair) (*eventlog.GapDetail, error) {
	return repair.do(ctx, h, r)
}

// Draft is a pattern to create or to try.
type Draft struct {
	Owner    routing.Query
	Document string
	Since    string // for a dry run
}

// CreatePattern is [patternrun.Engine.Create].
func (h *Home) CreatePattern(ctx context.Context, d Draft) (*patternrun.Summary, error) {
	return create.do(ctx, h, d)
}

// DryRun is [patternrun.Engine.DryRun], in JSON.
func (h *Home) DryRun(ctx context.Context, d Draft) (wire.Raw, error) { return dryRun.do(ctx, h, d) }

// ListPatterns is [patternrun.Engine.List].
func (h *Home) ListPatterns(ctx context.Context, owner string) ([]patternrun.Summary, error) {
	return list.do(ctx, h, owner)
}

// Pattern names one: by its ID for the console, or else as its owner does.
type Pattern struct{ ID, Session, Name string }

func (p Pattern) find(s *seat) (string, error) {
	if p.ID != "" {
		return p.ID, nil
	}
	return s.patterns.Find(p.Session, p.Name)
}

// InspectPattern is [patternrun.Engine.Inspect], in JSON. The console gets timelines too.
func (h *Home) InspectPattern(ctx context.Context, p Pattern) (wire.Raw, error) {
	return inspect.do(ctx, h, p)
}

// DeletePattern is [patternrun.Engine.Delete].
func (h *Home) DeletePattern(ctx context.Context, p Pattern) error {
	_, err := remove.do(ctx, h, p)
	return err
}
