package hostconn

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxTasks is how many tasks of one host instance the bridge knows the owners of.
	MaxTasks = 10_000
	// TaskMemory is how long after its creation, or its last use, a task can be reached.
	TaskMemory = 24 * time.Hour
)

// Tasks knows who owns which task. A task belongs to an instance and outlives its socket.
// The zero value is ready to use.
type Tasks struct {
	// Ledger is set in a cluster, where an instance may come back on another node.
	Ledger Ledger
	// Memory is charged for the records of tasks. It may be nil.
	Memory *membudget.Holder

	mu     sync.Mutex
	byHost map[ident.Identity]map[string][]*task // the children of a per-session host may repeat an ID
	count  map[ident.Identity]int
	swept  time.Time
}

// Ledger keeps the owners of tasks where every node can read them.
type Ledger interface {
	// Put must not block.
	Put(host ident.Identity, id, owner string)
	// Has reports whether the owner has the task, or with no ID any.
	Has(host ident.Identity, id, owner string) bool
}

type task struct {
	id     string
	caller *Caller
	salt   string // This and call identify the request that started the task.
	call   int64
	token  wire.Raw
	used   time.Time
	charge *membudget.Charge
}

func (t *task) updateCharge() {
	t.charge.Set(recordOverhead + len(t.id) + len(t.token) + t.caller.size())
}

// record notes the task that the response to c announces, if any.
func (t *Tasks) record(c *call, response *wire.Message) error {
	id := wire.CreatedTask(response)
	if id == "" {
		return nil
	}
	if len(id) > wire.MaxIDBytes {
		return wire.Lostf(wire.ReasonInvalidMessage, "%v started a task whose ID is longer than %d bytes", c.host, wire.MaxIDBytes)
	}
	// A server that restarted may use an ID again. Only a host that says which session it answers
	// for keeps tasks of several sessions apart; otherwise the ID now means the new task.
	separate := response.Meta.Get(wire.MetaSession).Text() == c.caller.Session
	started := &task{id: id, caller: c.caller, salt: c.host.salt, call: c.id, token: c.token, used: time.Now()}
	t.add(c.host.Identity(), started, separate)
	if t.Ledger != nil {
		t.Ledger.Put(c.host.Identity(), id, c.caller.Owner())
	}
	return nil
}

func (t *Tasks) add(key ident.Identity, added *task, separate bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked()
	if t.count[key] >= MaxTasks {
		t.forgetOldestLocked(key)
	}
	if t.byHost[key] == nil {
		t.byHost[key] = map[string][]*task{}
	}
	t.dropLocked(key, added.id, func(old *task) bool { return !separate || old.caller.Session == added.caller.Session })
	t.byHost[key][added.id] = append(t.byHost[key][added.id], added)
	t.count[key]++
	added.charge = t.Memory.Within(key.Name).Charge(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.dropLocked(key, added.id, func(other *task) bool { return other == added })
	})
	added.updateCharge()
}

// dropLocked forgets the unwanted tasks among those with one ID.
func (t *Tasks) dropLocked(key ident.Identity, id string, unwanted func(*task) bool) {
	tasks := t.byHost[key][id]
	if tasks == nil {
		return
	}
	for _, task := range tasks {
		if unwanted(task) {
			task.charge.Release()
		}
	}
	kept := slices.DeleteFunc(tasks, unwanted)
	t.count[key] -= len(tasks) - len(kept)
	t.byHost[key][id] = kept
	if len(kept) == 0 {
		delete(t.byHost[key], id)
	}
}

func (t *Tasks) allLocked(key ident.Identity) []*task {
	return slices.Concat(slices.Collect(maps.Values(t.byHost[key]))...)
}

// forgetOldestLocked forgets a tenth of a host's tasks at once, since it has to sort them all to find the
// oldest.
func (t *Tasks) forgetOldestLocked(key ident.Identity) {
	tasks := t.allLocked(key)
	slices.SortFunc(tasks, func(a, b *task) int { return a.used.Compare(b.used) })
	for _, oldest := range tasks[:len(tasks)/10] {
		t.dropLocked(key, oldest.id, func(other *task) bool { return other == oldest })
	}
}

// sweepLocked forgets expired tasks, at most once a minute.
func (t *Tasks) sweepLocked() {
	if t.byHost == nil {
		t.byHost, t.count = map[ident.Identity]map[string][]*task{}, map[ident.Identity]int{}
	}
	if time.Since(t.swept) < time.Minute {
		return
	}
	t.swept = time.Now()
	for key, tasks := range t.byHost {
		for id := range tasks {
			t.dropLocked(key, id, func(old *task) bool { return time.Since(old.used) > TaskMemory })
		}
		if len(tasks) == 0 {
			delete(t.byHost, key)
			delete(t.count, key)
		}
	}
}

// Idle reports whether no task is known.
func (t *Tasks) Idle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked()
	return len(t.byHost) == 0
}

// OwnsTask reports whether caller started the task id here, or with no ID any task. From then on, what
// the host says of the task goes to this caller, which may be on a new MCP session.
func (h *Local) OwnsTask(_ context.Context, caller *Caller, id string) bool {
	caller = h.introduce(caller)
	t := h.config.Tasks
	known, owns := t.owns(caller, h.Identity(), id)
	if owns || t.Ledger == nil || known && id != "" {
		return owns
	}
	// The instance may have been on another node when it began the task.
	owns = t.Ledger.Has(h.Identity(), id, caller.Owner())
	if owns && id != "" {
		t.add(h.Identity(), &task{id: id, caller: caller, used: time.Now()}, true)
	}
	return owns
}

func (t *Tasks) owns(caller *Caller, host ident.Identity, id string) (known, owns bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked()
	tasks := t.byHost[host][id]
	if id == "" {
		tasks = t.allLocked(host)
	}
	i := slices.IndexFunc(tasks, func(task *task) bool { return task.caller.Owner() == caller.Owner() })
	if i >= 0 && id != "" {
		tasks[i].caller, tasks[i].used = caller, time.Now()
		tasks[i].updateCharge()
	}
	return len(tasks) > 0, i >= 0
}

// owner returns the caller that a task belongs to, or nil if that is not certain.
func (t *Tasks) owner(h *Local, id, session string) *Caller {
	t.mu.Lock()
	defer t.mu.Unlock()
	tasks := t.byHost[h.Identity()][id]
	for _, task := range tasks {
		if task.caller.Session == session || session == "" && len(tasks) == 1 {
			return task.caller
		}
	}
	return nil
}

// startedBy returns a copy of the task that a call with a progress token started.
func (t *Tasks) startedBy(h *Local, call int64) *task {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tasks := range t.byHost[h.Identity()] {
		for _, task := range tasks {
			if task.call == call && task.salt == h.salt && task.token.Exists() {
				return new(*task)
			}
		}
	}
	return nil
}
