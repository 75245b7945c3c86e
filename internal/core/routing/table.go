// Package routing knows which hosts are attached under which names, and decides which one gets a call.
//
// Each tenant has one [Table]. Begin with [Table.Serve], which attaches a host, and then read pick.go, which has the
// routing rules. A host may claim sessions (claims.go), and a session may pin a host (pins.go). order.go keeps the
// hosts of one name in order. In a cluster, export.go tells other nodes of this node's hosts, and mirror.go lists theirs.
package routing

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// OwnName is the host name under which the bridge offers its own tools.
	OwnName = "bridge"
	// ReloadWait is how long a host with an instance stays listed after its socket has dropped.
	ReloadWait = 5 * time.Second
)

// These are the reasons for which a host is refused or detached.
var (
	ErrReserved = errors.New("the name is reserved")
	ErrReplaced = errors.New("a newer connection of this instance has taken over")
	ErrClosed   = errors.New("the bridge is shutting down")
	ErrTaken    = errors.New("this instance belongs to a host with sessions that the token does not allow")
)

// Table holds one tenant's hosts and pins. It is safe for concurrent use.
type Table struct {
	// SavePin must be set before [Table.Pin] is called. It stores a pin, and removes those made before oldest.
	SavePin func(p Pin, oldest time.Time) error

	config  *hostconn.Config
	log     *slog.Logger
	meter   *quota.Meter
	cluster Cluster // may be nil
	serving sync.WaitGroup

	mu       sync.RWMutex
	closed   bool
	leaving  bool                // its hosts are being sent to other nodes
	latest   time.Time           // the latest time that the table has issued or seen
	open     map[string]*entry   // every socket here, listed or still in its handshake
	byID     map[string]*entry   // the listed ones, of all nodes
	byName   map[string][]*entry // the listed ones, newest first
	reserved map[string]bool
	mounts   map[string]*entry
	pins     pins
	watchers watchers
	changed  chan struct{} // closed and replaced at each change of routing

	pinsEvictedUntil time.Time // pins from before this have made room for others
}

// entry is one host's socket, on this node or another. It is the [hostconn.Local]'s owner, which calls
// its exported methods.
type entry struct {
	table       *Table
	id          string
	host        *hostconn.Attached
	local       *hostconn.Local // set for a host on this node
	remote      Remote          // set for a host on another node
	hasInstance bool            // the host named its instance, so it may come back after a reload
	resident    bool            // the host is in this process; it is set before the socket is run
	mounted     chan struct{}   // set only for a mounted server, and closed once it is listed
	within      access.Patterns // the sessions that its token lets it claim

	exported atomic.Int64 // how many changes were sent to other nodes
	settled  atomic.Int64 // how many of those they have confirmed

	// Table.mu guards these.
	claims      *claims
	listed      bool        // agents can see it
	since       time.Time   // when it was listed
	rank        time.Time   // when it last had the focus, else when it attached
	focused     bool        // it has reported having the focus
	handingOver bool        // it is being sent to another node
	replaced    bool        // a later socket of its instance has taken over
	unlistTimer *time.Timer // set while it is away
	cause       error       // why it ended
}

func (e *entry) isMount() bool { return e.mounted != nil }

// New returns an empty table. No socket may take one of the reserved names. The cluster may be nil.
func New(config *hostconn.Config, reserved []string, meter *quota.Meter, cluster Cluster) *Table {
	t := &Table{
		config: config, log: config.Log, meter: meter, cluster: cluster,
		open:     map[string]*entry{},
		byID:     map[string]*entry{},
		byName:   map[string][]*entry{},
		reserved: map[string]bool{},
		mounts:   map[string]*entry{},
		pins:     pins{},
		watchers: watchers{},
		changed:  make(chan struct{}),
	}
	for _, name := range reserved {
		t.reserved[name] = true
	}
	return t
}

// Serve attaches the host on socket, and returns when it has left or was refused, or ctx has ended.
// The socket is closed by then. Sessions is nil for a host that has never claimed any. Within, unless it
// is nil, limits what the host may claim; a host that claims nothing then claims the sessions that within
// names without a wildcard.
func (t *Table) Serve(ctx context.Context, socket wire.Socket, info ident.Labels, sessions []string, within access.Patterns) error {
	if sessions == nil && within != nil {
		sessions = within.Exact()
	}
	return t.serve(ctx, socket, info, sessions, within, false)
}

// ServeResident is like [Table.Serve] for a host in this process. It cannot move to another node, so calls do not
// wait for it once this node leaves.
func (t *Table) ServeResident(ctx context.Context, socket wire.Socket, info ident.Labels, sessions []string) error {
	return t.serve(ctx, socket, info, sessions, nil, true)
}

func (t *Table) serve(
	ctx context.Context, socket wire.Socket, info ident.Labels, sessions []string, within access.Patterns, resident bool,
) error {
	e, code, err := t.admit(socket, info, sessions, within, false)
	if err != nil {
		t.log.Warn("a host was refused", "host", wire.Quote(info.Name), "reason", err)
		t.refused(info, err, false)
		_ = socket.Close(code, err.Error()) // the refusal is the error to report
		return err
	}
	e.resident = resident
	defer context.AfterFunc(ctx, func() { e.local.Close(wire.CloseGoingAway, context.Cause(ctx)) })()
	if err := e.run(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (e *entry) run() error {
	defer e.table.serving.Done()
	defer e.table.meter.Sockets.Give()
	return e.local.Run(e)
}

// admit counts a socket in, before its handshake. With an error it returns the code to close the socket with.
func (t *Table) admit(socket wire.Socket, info ident.Labels, sessions []string, within access.Patterns, mount bool) (*entry, int, error) {
	claimed, err := newClaims(info, sessions, within)
	if err := cmp.Or(info.Check(), err); err != nil {
		return nil, wire.CloseForbidden, err
	}
	e := &entry{table: t, claims: claimed, within: within, hasInstance: info.Instance != ""}
	if !e.hasInstance {
		info.Instance = rand.Text()[:12]
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch old := t.mounts[info.Name]; {
	case t.closed, t.leaving:
		return nil, wire.CloseGoingAway, ErrClosed
	case !mount:
		err = t.checkFreeLocked(info.Name)
	case info.Name == OwnName || old != nil && old.cause == nil:
		err = fmt.Errorf("%w: %s", ErrReserved, info.Name)
	}
	if err != nil {
		return nil, wire.CloseConflict, err
	}
	if err := t.meter.Attaches.Take(); err != nil {
		return nil, wire.CloseTryLater, err
	}
	if err := t.meter.Sockets.Take(); err != nil {
		return nil, wire.CloseTryLater, err
	}
	if mount {
		e.mounted = make(chan struct{})
		t.mounts[info.Name] = e
	}
	e.local = hostconn.New(socket, info, t.config)
	e.host, e.id = e.local.Shared, e.local.Shared.Socket
	t.open[e.id] = e
	t.serving.Add(1)
	return e, 0, nil
}

func (t *Table) checkFreeLocked(name string) error {
	if name == OwnName || t.reserved[name] || t.mounts[name] != nil {
		return fmt.Errorf("%w: %s", ErrReserved, name)
	}
	return nil
}

// Ready lists the host, once its handshake is done.
func (e *entry) Ready() error {
	t, name := e.table, e.host.Name
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.cause != nil {
		return e.cause
	}
	if err := t.checkFreeLocked(name); !e.isMount() && err != nil {
		return err
	}
	e.since = t.nowLocked()
	e.rank = cmp.Or(e.rank, e.since)
	if err := t.listLocked(e); err != nil {
		e.since = time.Time{}
		return err
	}
	if e.isMount() {
		close(e.mounted)
	}
	t.log.Info("host attached", "host", name, "location", e.host.Location, "revision", e.host.Server.Revision,
		"tools", len(e.host.Cached(catalog.Tools).Entries))
	return nil
}

// Left unlists the host, at once or after the wait for a reload.
func (e *entry) Left(cause error) {
	t := e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, e.id)
	e.cause = cause
	t.log.Info("host left", "host", e.host.Name, "cause", cause)
	if e.since.IsZero() && !e.isMount() {
		t.refused(e.host.Labels, cause, true)
	}
	mayReturn := e.hasInstance || e.handingOver
	if !mayReturn || t.closed || e.resident && t.leaving || errors.Is(cause, io.EOF) {
		t.unlistLocked(e)
	} else {
		e.unlistAfterLocked(ReloadWait)
	}
}

// Settle waits briefly, until other nodes know all that has changed here.
func (t *Table) Settle(ctx context.Context) {
	if t.cluster != nil {
		t.cluster.Settle(ctx)
	}
}

// Idle reports whether the table holds nothing that would be lost with it. Its pins are stored.
func (t *Table) Idle() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.open) == 0 && len(t.mounts) == 0
}

// Close ends every socket, and returns when all are closed.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	for _, entries := range t.byName {
		for _, e := range slices.Clone(entries) {
			t.unlistLocked(e)
		}
	}
	for _, e := range t.open {
		e.local.Close(wire.CloseGoingAway, ErrClosed)
	}
	t.mu.Unlock()
	t.serving.Wait()
}
