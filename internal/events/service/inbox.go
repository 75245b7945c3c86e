package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
)

var (
	post = define("post", func(ctx context.Context, w *worker, p eventlog.Posting) (*eventlog.Receipt, error) {
		return w.hub.Inbox.Post(ctx, p)
	})
	declareType = define("declare type", func(ctx context.Context, w *worker, d eventlog.Declaration) (*eventlog.SentType, error) {
		return w.hub.Inbox.Declare(ctx, d)
	})
	removeType = define("remove type", func(_ context.Context, w *worker, name eventlog.TypeName) (none, error) {
		return none{}, w.hub.Inbox.Remove(name)
	})
)

// Post is [eventlog.Inbox.Post]. If the event does not get to another node's inbox in time, that is reported as a miss.
func (e *Events) Post(ctx context.Context, p eventlog.Posting) (*eventlog.Receipt, error) {
	if e.config.Leases == nil || e.Hub() != nil { // an inbox records its own failures, and the next one records its end
		return post.do(ctx, e, p)
	}
	arrived := time.Now()
	overdue := time.AfterFunc(forwardWait, func() { e.noteMiss(arrived) })
	// A sender that hangs up does not end this, since only the answer tells whether the event was missed.
	receipt, err := post.do(context.WithoutCancel(ctx), e, p)
	if overdue.Stop() && isMiss(err) {
		e.noteMiss(arrived)
	}
	return receipt, err
}

// DeclareType is [eventlog.Inbox.Declare].
func (e *Events) DeclareType(ctx context.Context, d eventlog.Declaration) (*eventlog.SentType, error) {
	return declareType.do(ctx, e, d)
}

// RemoveType is [eventlog.Inbox.Remove].
func (e *Events) RemoveType(ctx context.Context, name eventlog.TypeName) error {
	_, err := removeType.do(ctx, e, name)
	return err
}

// SentTypes returns the types that senders have made, by name. Of two with one name, a user's own comes before the shared one.
// It neither starts the tenant's events nor needs the node that runs them.
func (e *Events) SentTypes(ctx context.Context) (types []eventlog.SentType, err error) {
	if hub := e.Hub(); hub != nil {
		types = hub.Inbox.Types()
	} else if types, err = e.storedTypes(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(types, func(a, b eventlog.SentType) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(b.User, a.User))
	})
	return types, nil
}

// storedTypes reads the types from the database. If ctx ends first, the query is left to its own time limit.
func (e *Events) storedTypes(ctx context.Context) ([]eventlog.SentType, error) {
	var stored []store.SentType
	done := make(chan error, 1)
	go func() {
		var err error
		stored, err = e.config.DB.Tenant(e.config.Tenant).SentTypes()
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err != nil {
		e.config.Log.Error("the event types cannot be read", "error", err)
		e.config.Events.Metrics.StorageErrors.Inc()
		return nil, eventlog.ErrStorage
	}
	var types []eventlog.SentType
	for _, t := range stored {
		types = append(types, eventlog.DescribeSentType(t))
	}
	return types, nil
}
