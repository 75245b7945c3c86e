// Package peers connects the nodes of a cluster. On a [Bus] that may lose messages, it finds the other nodes and
// opens streams to them. A [Stream] is ordered and bounded, and is either whole or broken: nothing is ever
// sent twice.
//
// Begin with [Mesh]. peers.go finds the other nodes, link.go numbers the frames between two nodes, and
// stream.go carries many streams on one link.
package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

const (
	// Beat is the time between two heartbeats.
	Beat = 500 * time.Millisecond
	// Silence is how long a node may send nothing before it counts as dead.
	Silence = 4 * time.Second
	// MaxInherited is how many departed nodes are remembered by the node that took over their sessions.
	MaxInherited = 256
	// IDLength is that of every node's ID.
	IDLength = 10

	// closeWait is how long handlers get to send their last answers.
	closeWait = time.Second
)

var (
	// ErrUnreachable means that nothing was sent.
	ErrUnreachable = errors.New("the node cannot be reached")
	// ErrBroken means that some of what was sent may have arrived.
	ErrBroken = errors.New("the connection to the node was lost")
)

// Bus carries messages between nodes. Those of one sender stay in order.
type Bus interface {
	// Listen calls direct with the messages for this node, and everyone with those for all. Each is
	// called by one goroutine, and may keep the message.
	Listen(id string, direct, everyone func([]byte)) error
	// Publish sends to one node, or with no ID to all. It does not keep the message. Its error
	// is [ErrUnreachable] only if nothing was sent.
	Publish(id string, message []byte) error
	// MaxMessage is the size of the largest message.
	MaxMessage() int
	Close()
}

// NewID returns the ID for a node. It lasts as long as the process.
func NewID() string { return rand.Text()[:IDLength] }

// Mesh is one node's connection to all the others. It is safe for concurrent use.
type Mesh struct {
	ID string

	bus      Bus
	log      *slog.Logger
	handlers map[string]func(*Stream)
	joined   func(node string)
	ctx      context.Context
	stop     context.CancelFunc
	own      sync.WaitGroup // the timers and joined
	serving  sync.WaitGroup // the handlers

	mu      sync.Mutex
	self    announcement
	peers   map[string]*peer
	links   map[uint64]*link
	closing bool
}

// New returns a mesh that does nothing until it joins. It must be closed, and closes bus.
func New(id string, bus Bus, log *slog.Logger) *Mesh {
	m := &Mesh{
		ID: id, bus: bus, log: log, self: announcement{ID: id},
		handlers: map[string]func(*Stream){}, peers: map[string]*peer{}, links: map[uint64]*link{},
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Handle registers the function that serves a service. Each stream is served on a goroutine of its own,
// and closed afterwards. Handle must be called before Join.
func (m *Mesh) Handle(service string, serve func(*Stream)) { m.handlers[service] = serve }

// Join joins the cluster. Each time that a node can be reached anew, joined is called on a goroutine
// of its own. It must return once its streams to that node have broken.
func (m *Mesh) Join(joined func(node string)) error {
	m.joined = joined
	if err := m.bus.Listen(m.ID, m.receive, m.announced); err != nil {
		return err
	}
	m.announce()
	m.every(Beat, func() {
		m.announce()
		for _, l := range m.allLinks() {
			_ = l.write(frame{kind: kindBeat}) // a failure breaks the link
		}
	})
	// This check has a goroutine of its own, since sending a heartbeat may block.
	m.every(Beat/2, func() {
		for _, l := range m.allLinks() {
			l.checkSilence()
		}
	})
	return nil
}

func (m *Mesh) every(interval time.Duration, work func()) {
	m.own.Go(func() { syncx.Every(m.ctx, interval, work) })
}

func (m *Mesh) allLinks() []*link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.links))
}

// HangUp breaks the streams that this node has opened, and refuses new ones in both directions. Running
// handlers go on.
func (m *Mesh) HangUp() {
	m.mu.Lock()
	m.closing = true
	peers := slices.Collect(maps.Values(m.peers))
	m.mu.Unlock()
	for _, p := range peers {
		p.link.reset()
	}
}

// Close breaks every stream, after a moment for the handlers to finish, and waits for them.
func (m *Mesh) Close() {
	m.HangUp()
	reset := func() {
		for _, l := range m.allLinks() {
			l.reset()
		}
	}
	impatient := time.AfterFunc(closeWait, reset)
	m.serving.Wait()
	impatient.Stop()
	m.stop()
	reset()
	m.own.Wait()
	m.bus.Close()
}

// Open returns a stream to a node's service, for one tenant. The other node learns of the stream with its
// first message. The caller must close it.
func (m *Mesh) Open(node, service, tenant string) (*Stream, error) {
	m.mu.Lock()
	p := m.peers[node]
	up := p != nil && p.up
	m.mu.Unlock()
	if !up {
		return nil, ErrUnreachable
	}
	return p.link.open(service, tenant)
}

// serve runs the handler of a stream that another node has opened.
func (m *Mesh) serve(s *Stream, service string) {
	m.mu.Lock()
	handle := m.handlers[service]
	if m.closing {
		handle = nil
	}
	if handle != nil {
		m.serving.Go(func() {
			defer s.Close()
			handle(s)
		})
	}
	m.mu.Unlock()
	if handle == nil {
		s.Refuse()
	}
}
