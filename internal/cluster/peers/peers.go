package peers

import (
	"encoding/json"
	"slices"
)

// announcement is what a node tells all others at each beat.
type announcement struct {
	ID        string
	Draining  bool     `json:",omitempty"`
	Inherited []string `json:",omitempty"` // the nodes whose sessions it has taken over
}

// peer is another node.
type peer struct {
	announcement
	// link is the link that this node has opened to it.
	link *link
	// up is true once it has answered on that link.
	up bool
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

// announced handles another node's announcement, and opens a link to it if there is none.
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
	l := m.newLinkLocked(a.ID, newLinkID())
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

// forget removes a broken link, and its node if this end had opened it.
func (m *Mesh) forget(l *link, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.links, l.id)
	if p := m.peers[l.node]; p != nil && p.link == l {
		delete(m.peers, l.node)
		if p.up && p.Draining {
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

// Heir returns the node that now has the sessions which the given node opened. That is the node itself,
// unless it has handed them over.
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
