package node

import (
	"context"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
)

const (
	activityService = "activity"
	// activityInterval is the time between two requests for another node's latest calls.
	activityInterval = 250 * time.Millisecond
)

// Watch copies the other nodes' calls and refusals into the tenant's activity log, until stop is called.
func (t *Tenant) Watch() (stop func()) {
	n := t.node
	if n.cluster == nil {
		return func() {}
	}
	t.watching.Lock()
	defer t.watching.Unlock()
	t.watchers++
	if t.watchers == 1 {
		var ctx context.Context
		ctx, t.unwatch = context.WithCancel(n.ctx)
		n.Go(func() { t.gather(ctx) })
	}
	return sync.OnceFunc(func() {
		t.watching.Lock()
		defer t.watching.Unlock()
		t.watchers--
		if t.watchers == 0 {
			t.unwatch()
		}
	})
}

// gather follows every other node, and looks for new ones each second.
func (t *Tenant) gather(ctx context.Context) {
	m := t.node.cluster.mesh
	var following sync.WaitGroup
	defer following.Wait()
	var followed sync.Map
	for ctx.Err() == nil {
		for _, node := range m.Peers(true) {
			if _, already := followed.LoadOrStore(node, true); !already {
				following.Go(func() {
					defer followed.Delete(node)
					t.follow(ctx, node)
				})
			}
		}
		syncx.Sleep(ctx, time.Second)
	}
}

// follow polls one node for its latest calls until that fails or ctx ends.
func (t *Tenant) follow(ctx context.Context, node string) {
	s, err := t.node.cluster.mesh.Open(node, activityService, t.Name)
	if err != nil {
		return
	}
	defer s.Close()
	for s.Send(ctx, t.Activity.KeepsArguments(), nil) == nil {
		var news activity.News
		if _, err := s.Receive(ctx, &news); err != nil {
			return
		}
		t.Activity.Merge(node, news)
		syncx.Sleep(ctx, activityInterval)
	}
}

// serveActivity answers the polls of [Tenant.follow].
func (n *Node) serveActivity(s *peers.Stream) {
	var watcher activity.Watcher
	var since int64
	defer watcher.Switch(false)
	for {
		var arguments bool
		var news activity.News
		if _, err := s.Receive(s.Context(), &arguments); err != nil {
			return
		}
		if t := n.find(s.Tenant); t != nil {
			if t.Activity != watcher.Log {
				watcher.Switch(false)
				watcher.Log, since = t.Activity, 0
			}
			watcher.Switch(arguments)
			news, since = t.Activity.News(since)
		}
		if s.Send(s.Context(), news, nil) != nil {
			return
		}
	}
}
