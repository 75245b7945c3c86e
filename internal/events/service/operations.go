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
	subscribe = define("subscribe", func(ctx context.Context, w *worker, hook eventlog.Hook) (*eventlog.Grant, error) {
		w.patterns.Inherit(&hook.Subscription)
		return w.hub.Webhooks.Subscribe(ctx, hook)
	})
	unsubscribe = define("unsubscribe", func(ctx context.Context, w *worker, hook eventlog.Hook) (none, error) {
		w.patterns.Inherit(&hook.Subscription)
		return none{}, w.hub.Webhooks.Unsubscribe(ctx, hook)
	})
	findGap = define("gap", func(_ context.Context, w *worker, r Repair) (*eventlog.GapDetail, error) {
		return w.hub.FindGap(r.Gap, r.Session)
	})
	repair = define("repair", func(ctx context.Context, w *worker, r Repair) (*eventlog.GapDetail, error) {
		return w.hub.Repair(ctx, r.Gap, r.Session, r.Revision, r.Events)
	})
	create = define("create", func(ctx context.Context, w *worker, d Draft) (*patternrun.Summary, error) {
		return w.patterns.Create(ctx, d.Owner, []byte(d.Document))
	})
	dryRun = define("dry run", func(ctx context.Context, w *worker, d Draft) (wire.Raw, error) {
		found, err := w.patterns.DryRun(ctx, d.Owner, []byte(d.Document), d.Since)
		return wire.Marshal(found), err
	})
	list = define("list", func(_ context.Context, w *worker, owner string) ([]patternrun.Summary, error) {
		return w.patterns.List(owner), nil
	})
	inspect = define("inspect", func(ctx context.Context, w *worker, p Pattern) (wire.Raw, error) {
		id, err := p.find(w)
		if err != nil {
			return nil, err
		}
		detail, err := w.patterns.Inspect(ctx, id, p.ID != "")
		if err == nil && p.ID == "" {
			detail.ForOwner()
		}
		return wire.Marshal(detail), err
	})
	remove = define("delete", func(_ context.Context, w *worker, p Pattern) (none, error) {
		id, err := p.find(w)
		if err != nil {
			return none{}, err
		}
		return none{}, w.patterns.Delete(id)
	})
)

// Subscribe makes or refreshes a webhook.
func (e *Events) Subscribe(ctx context.Context, hook eventlog.Hook) (*eventlog.Grant, error) {
	if time.Until(hook.Until) > eventlog.MaxTTL { // it is then no limit, and JSON has no year after 9999
		hook.Until = time.Time{}
	}
	return subscribe.do(ctx, e, hook)
}

// Unsubscribe ends a webhook.
func (e *Events) Unsubscribe(ctx context.Context, hook eventlog.Hook) error {
	hook.Until = time.Time{}
	_, err := unsubscribe.do(ctx, e, hook)
	return err
}

// EndWebhooks ends a principal's webhooks, if they are delivered from this process.
func (e *Events) EndWebhooks(principal string) {
	if hub := e.Hub(); hub != nil {
		hub.Webhooks.End(principal)
	}
}

// Repair is the request of [eventlog.Hub.Repair].
type Repair struct {
	Gap      string     `json:"Gap"`
	Session  string     `json:"Session"`
	Revision int64      `json:"Revision"`
	Events   []wire.Raw `json:"Events"`
}

// FindGap is [eventlog.Hub.FindGap].
func (e *Events) FindGap(ctx context.Context, id, session string) (*eventlog.GapDetail, error) {
	return findGap.do(ctx, e, Repair{Gap: id, Session: session})
}

// Repair is [eventlog.Hub.Repair].
func (e *Events) Repair(ctx context.Context, r Repair) (*eventlog.GapDetail, error) {
	return repair.do(ctx, e, r)
}

// Draft is a pattern to create or to try.
type Draft struct {
	Owner    routing.Query `json:"Owner"`
	Document string        `json:"Document"`
	Since    string        `json:"Since"` // for a dry run
}

// CreatePattern is [patternrun.Engine.Create].
func (e *Events) CreatePattern(ctx context.Context, d Draft) (*patternrun.Summary, error) {
	return create.do(ctx, e, d)
}

// DryRun is [patternrun.Engine.DryRun], in JSON.
func (e *Events) DryRun(ctx context.Context, d Draft) (wire.Raw, error) { return dryRun.do(ctx, e, d) }

// ListPatterns is [patternrun.Engine.List].
func (e *Events) ListPatterns(ctx context.Context, owner string) ([]patternrun.Summary, error) {
	return list.do(ctx, e, owner)
}

// Pattern identifies a pattern. The console gives its ID, and its owner gives a session and a name.
type Pattern struct {
	ID      string `json:"ID"`
	Session string `json:"Session"`
	Name    string `json:"Name"`
}

func (p Pattern) find(w *worker) (string, error) {
	if p.ID != "" {
		return p.ID, nil
	}
	return w.patterns.Find(p.Session, p.Name)
}

// InspectPattern is [patternrun.Engine.Inspect], in JSON. The console gets timelines too.
func (e *Events) InspectPattern(ctx context.Context, p Pattern) (wire.Raw, error) {
	return inspect.do(ctx, e, p)
}

// DeletePattern is [patternrun.Engine.Delete].
func (e *Events) DeletePattern(ctx context.Context, p Pattern) error {
	_, err := remove.do(ctx, e, p)
	return err
}
