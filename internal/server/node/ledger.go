package node

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// ledger writes the owner of each task to the database in the background, so that the task can still be
// found when its host moves to another node. A task that does not fit in the queue, or is still queued
// when the node ends, cannot be found there.
type ledger struct {
	node    *Node
	waiting *syncx.Queue[store.Task]
}

func newLedger(n *Node) *ledger { return &ledger{n, syncx.NewQueue[store.Task](16 << 20)} }

// ledgerBatch is how many tasks share a transaction.
const ledgerBatch = 256

func (l *ledger) run() {
	ctx := l.node.ctx
	for task, ok := l.waiting.Pop(ctx.Done()); ok; task, ok = l.waiting.Pop(ctx.Done()) {
		tasks := []store.Task{task}
		for len(tasks) < ledgerBatch {
			task, ok = l.waiting.TryPop()
			if !ok {
				break
			}
			tasks = append(tasks, task)
		}
		for l.node.DB.PutTasks(tasks, time.Now().Add(-hostconn.TaskMemory)) != nil {
			l.node.Metrics.StorageErrors.Inc()
			if ctx.Err() != nil {
				return
			}
			syncx.Sleep(ctx, time.Second)
		}
	}
}

// tenantLedger is a tenant's [hostconn.Ledger].
type tenantLedger struct {
	*ledger
	store *store.Store
}

func (l tenantLedger) task(h ident.Identity, id, owner string) store.Task {
	if id != "" {
		id = store.Digest(id)
	}
	return store.Task{Host: l.store.Digest(h.Name, h.Location, h.Instance), ID: id, Owner: store.Digest(owner)}
}

func (l tenantLedger) Put(h ident.Identity, id, owner string) {
	l.waiting.Push(l.task(h, id, owner), 0)
}

func (l tenantLedger) Has(h ident.Identity, id, owner string) bool {
	found, _ := l.node.DB.HasTask(l.task(h, id, owner), time.Now().Add(-hostconn.TaskMemory)) // An error counts as no.
	return found
}
