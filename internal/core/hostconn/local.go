package hostconn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// DefaultCallTimeout is how long a call may go without an answer or progress.
	DefaultCallTimeout = 5 * time.Minute
	// OpenTimeout bounds the handshake, and each request that the bridge makes for itself.
	OpenTimeout = 30 * time.Second
)

// Config is shared by all hosts of a bridge.
type Config struct {
	MaxMessage  int
	NameLength  int
	CallTimeout time.Duration
	Keepalive   time.Duration
	Budget      membudget.Node
	// Memory is the tenant, as a holder of the node's memory.
	Memory   *membudget.Holder
	Log      *slog.Logger
	Tasks    *Tasks
	Activity *activity.Log
}

// Observer follows one host. Its methods must not block, but for Settle.
type Observer interface {
	// Ready is called when the host can take calls. An error refuses it for good.
	Ready() error
	// ListChanged is called when the cached lists of a capability are current again.
	ListChanged(capability string)
	// Claimed is called with the params of a claim. An error is passed on to the host.
	Claimed(claim wire.Object) error
	// Touched is called when the host has frozen or thawed, or its lists have changed or become stale.
	Touched()
	// Settle waits briefly, until other nodes know all that the observer has been told.
	Settle(ctx context.Context)
	// Left is called once, as soon as the socket has ended.
	Left(cause error)
}

// Local is a host whose socket is on this node. It is safe for concurrent use.
type Local struct {
	About
	// Shared is the handle by which the rest of the bridge knows this host.
	Shared *Attached

	config *Config
	log    *slog.Logger
	link   *rpc.Link
	socket wire.Socket
	holder *membudget.Holder
	// described is charged for what the host has said of itself: its handshake and its lists.
	described *membudget.Charge
	observer  Observer
	ctx       context.Context // ends with the link
	stop      context.CancelFunc
	// salt makes this socket's call tags differ from any other socket's.
	salt string

	lists lists
	// changes is the subscription to a stateless host's list changes. Only one goroutine uses it.
	changes     *stream
	subscribers subscribers
	opened      atomic.Bool // Server is set
	logging     atomic.Bool // the host was asked for its logs
	frozen      atomic.Bool // it leaves a ping unanswered
	asleep      atomic.Bool // it has said that it is frozen

	// ping is the ID of the ping that awaits its answer, or zero.
	ping    atomic.Int64
	workers sync.WaitGroup

	mu        sync.Mutex
	pinger    *time.Timer
	calls     map[int64]*call // in flight, or abandoned within the grace
	active    int             // calls that are not abandoned
	questions map[string]*question
	callers   callers
	// held is true once the host is about to be sent to another node.
	held  bool
	ended chan struct{} // set while someone waits for a call to end
}

// New returns a host that does nothing until it is run.
func New(socket wire.Socket, info ident.Labels, config *Config) *Local {
	h := &Local{
		About: About{Labels: info}, config: config,
		log:       config.Log.With("host", info.Name),
		salt:      newSalt(),
		calls:     map[int64]*call{},
		questions: map[string]*question{},
	}
	h.Shared = &Attached{&h.About, h, rand.Text()[:16]}
	h.link = rpc.New(socket, h.String(), config.MaxMessage)
	h.socket, h.holder = socket, config.HostHolder(info.Name).Within(h.Shared.Socket)
	h.link.Backlog = h.holder.Charge(h.closeForMemory)
	h.described = h.holder.Charge(h.closeForMemory)
	h.callers.charge = h.holder.Charge(h.forgetCallers)
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.lists.init(func() { h.workers.Go(h.keepListsCurrent) })
	h.subscribers.init()
	return h
}

// Run serves the host until its socket ends, and returns why: io.EOF if the host closed it cleanly.
// An idle host has no goroutine but this one.
func (h *Local) Run(observer Observer) error {
	h.observer = observer
	h.link.Ended = func() {
		h.stop()
		observer.Left(h.link.Err())
	}
	h.workers.Go(func() {
		if h.open() {
			h.watchLiveness()
			h.keepListsCurrent()
		}
	})
	_ = h.link.Run(inbound{h}) // the cause is read below
	h.stopLiveness()
	h.lists.close()
	h.workers.Wait()
	h.dropAbandoned()
	h.described.Release()
	h.callers.charge.Release()
	return h.link.Err()
}

// open makes the handshake and reads the first lists. If that fails, it closes the socket and returns
// false.
func (h *Local) open() bool {
	ctx, cancel := context.WithTimeoutCause(h.ctx, OpenTimeout, fmt.Errorf("no answer within %v", OpenTimeout))
	defer cancel()
	server, err := h.link.Open(ctx, h.Protocol, rpc.AllCapabilities)
	if errors.Is(err, rpc.ErrNoRevision) {
		h.Close(wire.CloseForbidden, err)
		return false
	}
	if err != nil {
		h.Close(wire.CloseTryLater, fmt.Errorf("the MCP handshake failed: %w", err))
		return false
	}
	h.Server = server
	h.described.Add(server.Answer.Footprint())
	h.opened.Store(true)
	h.readFirstLists()
	if err := h.observer.Ready(); err != nil {
		h.Close(wire.CloseConflict, err)
		return false
	}
	h.observer.Settle(h.ctx)
	h.sendNotice(wire.New(wire.MethodAttached, wire.Object{}.WithText("instance", h.Instance)))
	return true
}

// Close ends the host's socket with a close code. Its calls fail at once.
func (h *Local) Close(code int, cause error) { h.link.Close(code, cause) }

// Gone reports whether the socket has ended.
func (h *Local) Gone() bool { return h.link.Err() != nil }

// Done is closed when the socket has ended.
func (h *Local) Done() <-chan struct{} { return h.link.Done() }

// Notify passes an agent's notification on.
func (h *Local) Notify(caller *Caller, m *wire.Message) {
	caller = h.introduce(caller)
	m = m.Copy()
	m.Meta = caller.stamp(m.Meta)
	h.link.Send(m)
}

// sendNotice sends one of the bridge's own notifications, unless the host has asked for none.
func (h *Local) sendNotice(m *wire.Message) {
	if h.Notices != ident.NoNotices {
		h.link.Send(m)
	}
}

// wantLogs asks a stateful host for all of its logs. It has one level for all agents, so each
// agent's own level is applied by the bridge.
func (h *Local) wantLogs(ctx context.Context) {
	if h.logging.Load() || h.Server.Stateless() || !h.Offers("logging") || h.Frozen() {
		return
	}
	_, err := h.request(ctx, wire.MethodSetLevel, wire.Object{}.WithText("level", "debug"))
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		h.log.Debug("the host refused a log level", "error", err)
	}
	h.logging.Store(true)
}

// request makes a request of the bridge's own, which belongs to no agent.
func (h *Local) request(ctx context.Context, method string, params wire.Object) (*wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	return h.link.Call(ctx, h.Server.Request(method, params))
}
