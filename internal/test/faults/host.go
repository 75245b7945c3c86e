package faults

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
)

// redial is short and has no jitter, so that hosts which are cut together come back together.
const redial = 50 * time.Millisecond

// host is a server that keeps a socket to the bridge open.
type host struct {
	server
	via     *proxy
	query   atomic.Pointer[string]
	present atomic.Bool
	sockets atomic.Int64 // how many have been attached
}

// attach starts a host, which lasts as long as the run. Events may be nil.
func (r *run) attach(name, query string, via *proxy, untagged bool, events *emit.Set) *host {
	if events == nil {
		events = &emit.Set{}
	}
	h := &host{server: server{run: r, name: name, untagged: untagged, events: events}, via: via}
	h.attached = func() {
		h.present.Store(true)
		h.sockets.Add(1)
	}
	h.query.Store(&query)
	r.hosts = append(r.hosts, h)
	r.peers.Go(func() {
		for ; r.ctx.Err() == nil; syncx.Sleep(r.ctx, redial) {
			if conn, err := r.dial(via, *h.query.Load()); err == nil {
				h.serve(func() ([]byte, error) {
					_, frame, err := conn.Read(r.ctx)
					if err != nil {
						h.present.Store(false)
					}
					return frame, err
				}, func(frame string) { _ = conn.Write(r.ctx, websocket.MessageText, []byte(frame)) }) // the reader notices a failure
				_ = conn.CloseNow()
			}
		}
	})
	return h
}

func (r *run) dial(via *proxy, query string) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(r.ctx, via.url()+"/attach?"+query, &websocket.DialOptions{ //nolint:bodyclose // the library closes it
		HTTPClient: r.plain, HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}, Subprotocols: []string{"mcp"},
	})
	if err == nil {
		conn.SetReadLimit(-1)
	}
	return conn, err
}

// listenForChildren serves the children of bridge-client, and returns the address for [Child].
func (r *run) listenForChildren() string {
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.must(err)
	context.AfterFunc(r.ctx, func() { _ = listener.Close() })
	s := &server{run: r, name: "stdio", untagged: true, events: &emit.Set{}, attached: func() {}}
	r.peers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.peers.Go(func() {
				defer conn.Close()
				var writing sync.Mutex
				lines := bufio.NewReader(conn)
				s.serve(func() ([]byte, error) { return lines.ReadBytes('\n') }, func(frame string) {
					writing.Lock()
					defer writing.Unlock()
					_, _ = io.WriteString(conn, frame+"\n")
				})
			})
		}
	})
	return listener.Addr().String()
}

// Child is the stdio server that bridge-client publishes. It joins its standard streams to the run
// at address, which thereby sees every call, even if the child is killed.
func Child(address string) error {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	go func() { _, _ = io.Copy(os.Stdout, conn) }()
	_, err = io.Copy(conn, os.Stdin)
	return err
}
