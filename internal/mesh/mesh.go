// Package mesh joins the nodes of a cluster. On a bus that may lose messages, it finds the other
// nodes and gives streams to them that are ordered, bounded, and either whole or broken: nothing
// is ever sent twice.
package mesh

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// Beat is the time between two signs of life.
	Beat = 500 * time.Millisecond
	// Silence is how long a node may give none before it counts as dead.
	Silence = 4 * time.Second
	// MaxInherited is how many nodes that have left are remembered by the one that took over.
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
	// Publish sends to one node, or with no ID to all. It does not keep the message.
	Publish(id string, message []byte) error
	// MaxMessage is the size of the largest message.
	MaxMessage() int
	Close()
}

// NewID returns the ID for a node. It lasts as long as the process.
func NewID() string { return rand.Text()[:IDLength] }

// Mesh is safe for concurrent use.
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

// announcement is what a node tells all others at each beat.
type announcement struct {
	ID        string
	Draining  bool     `json:",omitempty"`
	Inherited []string `json:",omitempty"` // the nodes whose sessions it has taken over
}

type peer struct {
	announcement
	link *link // ours to it
	up   bool  // it has answered on that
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

// Handle has each stream for a service served on a goroutine of its own, and closed after that.
// It must be called before Join.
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
	m.every(Beat/2, func() { // apart from the beats, since publishing may block
		for _, l := range m.allLinks() {
			l.checkSilence()
		}
	})
	return nil
}

func (m *Mesh) every(interval time.Duration, work func()) {
	m.own.Go(func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				work()
			case <-m.ctx.Done():
				return
			}
		}
	})
}

func (m *Mesh) allLinks() []*link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.links))
}

// Close breaks every stream, after a moment for the handlers to finish, and waits for them.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	reset := func() {
		for _, l := range m.allLinks() {
			_ = l.write(frame{kind: kindReset}) // else its silence tells
			l.fail("this node is closing")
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

func (m *Mesh) announce() {
	m.mu.Lock()
	message, _ := json.Marshal(m.self) // it holds only text
	closing := m.closing
	m.mu.Unlock()
	if !closing {
		_ = m.bus.Publish("", message) // the next beat tries again
	}
}

// announced opens a link to a node that there is none to.
func (m *Mesh) announced(message []byte) {
	var a announcement
	if json.Unmarshal(message, &a) != nil || len(a.ID) != IDLength || a.ID == m.ID {
		return
	}
	m.mu.Lock()
	p := m.peers[a.ID]
	if p != nil || m.closing {
		if p != nil {
			p.announcement = a
		}
		m.mu.Unlock()
		return
	}
	l := m.newLink(a.ID, newLinkID())
	m.peers[a.ID] = &peer{announcement: a, link: l}
	m.mu.Unlock()
	m.announce() // it may be new, and should not wait a beat to learn of us
	_ = l.write(frame{kind: kindBeat})
}

// answered is called when a link has its first frame from the other end.
func (m *Mesh) answered(l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[l.node]; p != nil && p.link == l && !m.closing {
		p.up = true
		m.log.Info("a node has joined", "node", l.node)
		m.own.Go(func() { m.joined(l.node) })
	}
}

func (m *Mesh) forget(l *link, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.links, l.id)
	if p := m.peers[l.node]; p != nil && p.link == l {
		if delete(m.peers, l.node); p.up && p.Draining {
			m.log.Info("a node has left", "node", l.node)
		} else if p.up && !m.closing {
			m.log.Warn("a node is lost", "node", l.node, "cause", why)
		}
	}
}

// Peers returns the nodes that can be reached. Unless all is set, it leaves out those that drain.
func (m *Mesh) Peers(all bool) (nodes []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, p := range m.peers {
		if p.up && (all || !p.Draining) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// Drain tells the others that this node takes on nothing new. It returns the nodes whose sessions
// it has, itself among them.
func (m *Mesh) Drain() []string {
	m.mu.Lock()
	m.self.Draining = true
	nodes := append(slices.Clone(m.self.Inherited), m.ID)
	m.mu.Unlock()
	m.announce()
	return nodes
}

// Inherit tells the others that this node now has the sessions of some nodes.
func (m *Mesh) Inherit(nodes []string) {
	m.mu.Lock()
	all := slices.Concat(m.self.Inherited, nodes)
	m.self.Inherited = all[max(0, len(all)-MaxInherited):]
	m.mu.Unlock()
	m.announce()
}

// Heir returns the node that has the sessions which a node began.
func (m *Mesh) Heir(node string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[node]; p != nil && !p.Draining || node == m.ID && !m.self.Draining {
		return node
	}
	heir, draining := node, true
	consider := func(a *announcement) {
		if draining && slices.Contains(a.Inherited, node) {
			heir, draining = a.ID, a.Draining
		}
	}
	consider(&m.self)
	for _, p := range m.peers {
		consider(&p.announcement)
	}
	return heir
}

// Open returns a stream to a node's service for a tenant. That hears of it with its first message.
// It must be closed.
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
