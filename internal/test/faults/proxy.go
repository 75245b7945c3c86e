package faults

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// proxy carries one peer's connections to the bridge over loopback, and breaks them on request.
type proxy struct {
	listener net.Listener
	target   func() string // the bridge's address; empty while it is down
	work     sync.WaitGroup

	delay   atomic.Int64 // before each piece, in nanoseconds
	stalled sync.RWMutex // locked while nothing may pass
	down    atomic.Int32 // above zero, new connections are dropped

	mu    sync.Mutex
	pairs map[*pair]bool // nil once it is closed
}

type pair struct {
	peer, bridge net.Conn
	answered     atomic.Bool // the bridge has sent something
	lost         atomic.Bool // bytes vanish, and neither end learns of the other's close
}

func newProxy(target func() string) (*proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{listener: listener, target: target, pairs: map[*pair]bool{}}
	p.work.Go(func() {
		for {
			peer, err := listener.Accept()
			if err != nil {
				return
			}
			p.work.Go(func() { p.carry(peer) })
		}
	})
	return p, nil
}

func (p *proxy) address() string { return p.listener.Addr().String() }
func (p *proxy) url() string     { return "http://" + p.address() }

func (p *proxy) carry(peer net.Conn) {
	defer peer.Close()
	target := p.target()
	if target == "" || p.down.Load() > 0 {
		return
	}
	bridge, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
	if err != nil {
		return
	}
	defer bridge.Close()
	c := &pair{peer: peer, bridge: bridge}
	p.mu.Lock()
	open := p.pairs != nil
	if open {
		p.pairs[c] = true
	}
	p.mu.Unlock()
	if !open {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { p.copy(c, peer, bridge) })
	p.copy(c, bridge, peer)
	both.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pairs, c)
}

func (p *proxy) copy(c *pair, from, to net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.stalled.RLock()
		delay := time.Duration(p.delay.Load())
		p.stalled.RUnlock()
		time.Sleep(delay)
		if !c.lost.Load() {
			if _, failed := to.Write(buffer[:n]); failed != nil || err != nil {
				_ = to.Close()
			} else if from == c.bridge {
				c.answered.Store(true)
			}
		}
		if err != nil {
			return
		}
	}
}

func (p *proxy) each(do func(*pair)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		do(c)
	}
}

func (c *pair) close() { _, _ = c.peer.Close(), c.bridge.Close() }

// cut ends the connections in a way that both ends notice.
func (p *proxy) cut() {
	p.each(func(c *pair) {
		if !c.lost.Load() {
			c.close()
		}
	})
}

// lose makes the connections half-open. The peer notices after a while; the bridge is never told.
func (p *proxy) lose(notice time.Duration) {
	p.each(func(c *pair) {
		if c.answered.Load() && !c.lost.Swap(true) {
			time.AfterFunc(notice, func() { _ = c.peer.Close() })
		}
	})
}

// expire ends the half-open connections, as TCP does in the end.
func (p *proxy) expire() {
	p.each(func(c *pair) {
		if c.lost.Load() {
			c.close()
		}
	})
}

func (p *proxy) close() {
	_ = p.listener.Close()
	p.mu.Lock()
	for c := range p.pairs {
		c.close()
	}
	p.pairs = nil
	p.mu.Unlock()
	p.work.Wait()
}
