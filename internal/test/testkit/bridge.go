// Package testkit runs a real bridge on an in-memory network, with hosts and agents that a test
// scripts frame by frame. Everything in it works on the fake clock of testing/synctest.
package testkit

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Token and URL are those of every test bridge. Nothing dials the address.
const (
	Token = "test-token"
	URL   = "http://127.0.0.1:7777"
)

// Bridge is a running bridge, which ends with its test.
type Bridge struct {
	*attach.Registry
	// Nodes is that registry and, on a cluster, the others.
	Nodes []*attach.Registry
	// Client reaches the bridge, whatever address it is given. It sends no token by itself.
	Client *http.Client

	t     testing.TB
	mu    sync.Mutex
	conns []net.Conn
	// severed is shared by conns, so that they all fail at the same instant.
	severed *atomic.Bool
}

// Run runs test on a fake clock, with a bridge that has the default settings.
func Run(t *testing.T, test func(*testing.T, *Bridge)) {
	t.Helper()
	RunWith(t, attach.Options{}, bridge.Options{}, test)
}

// RunWith is Run with settings. The token is [Token] unless they say otherwise.
func RunWith(t *testing.T, settings attach.Options, access bridge.Options, test func(*testing.T, *Bridge)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, Start(t, settings, access)) })
}

// Start runs a bridge on whatever clock the test has.
func Start(t testing.TB, settings attach.Options, access bridge.Options) *Bridge {
	if isClustered(t) {
		return startSpread(t, settings, access)
	}
	registry, err := attach.New(settings)
	Check(t, err)
	return StartOn(t, registry, access)
}

// StartOn is Start with a registry that the test has made.
func StartOn(t testing.TB, registry *attach.Registry, access bridge.Options) *Bridge {
	return serve(t, registry, newHandler(t, registry, access))
}

func newHandler(t testing.TB, registry *attach.Registry, access bridge.Options) http.Handler {
	if access.Token == "" && !access.NoAuth {
		access.Token = Token
	}
	handler, err := bridge.New(registry, access)
	Check(t, err)
	return handler
}

func serve(t testing.TB, registry *attach.Registry, handler http.Handler) *Bridge {
	b := &Bridge{Registry: registry, Nodes: []*attach.Registry{registry}, t: t, severed: new(atomic.Bool)}
	l, dial := Listen()
	b.Client = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.conns = append(b.conns, conn)
		return severable{conn, b.severed}, nil
	}}}
	server := &http.Server{Handler: handler}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) })
	t.Cleanup(func() {
		_ = server.Close()
		b.cut()
		registry.Close()
		serving.Wait()
	})
	return b
}

// CutAll drops every connection, as a failing network does, and returns once both ends have noticed.
// It needs the fake clock.
func (b *Bridge) CutAll() {
	b.cut()
	synctest.Wait()
}

func (b *Bridge) cut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.severed.Store(true)
	for _, conn := range b.conns {
		_ = conn.Close()
	}
	b.conns, b.severed = nil, new(atomic.Bool)
}

// severable is a connection that receives nothing once it is severed. Otherwise the bridge could tell
// one peer that another has gone, in the moment between the closing of the two.
type severable struct {
	net.Conn
	severed *atomic.Bool
}

func (c severable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.severed.Load() {
		return 0, io.ErrClosedPipe
	}
	return n, err
}

// Request sends a request with the token and these header names and values. An empty value removes a header.
func (b *Bridge) Request(method, path, body string, headers ...string) *Stream {
	ctx, cancel := context.WithCancel(b.t.Context())
	r, err := http.NewRequestWithContext(ctx, method, URL+path, strings.NewReader(body))
	Check(b.t, err)
	headers = append([]string{
		"Authorization", "Bearer " + Token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream",
	}, headers...)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
		if headers[i+1] == "" {
			r.Header.Del(headers[i])
		}
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	s := &Stream{inbox: newInbox(b.t), Cut: cancel, opened: make(chan struct{})}
	go s.run(b.Client, r)
	return s
}

// Listen returns a listener in memory, and a dialler that reaches it whatever address it is given.
func Listen() (net.Listener, func(context.Context, string, string) (net.Conn, error)) {
	l := &listener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	return l, func(context.Context, string, string) (net.Conn, error) {
		client, server := bufferedPipe()
		select {
		case l.accepted <- loopback{server}:
			return client, nil
		case <-l.closed:
			return nil, cmp.Or(client.Close(), net.ErrClosed)
		}
	}
}

// bufferedPipe lets both ends write at once, as a network does.
func bufferedPipe() (client, server net.Conn) {
	client, a := net.Pipe()
	server, b := net.Pipe()
	forward(a, b)
	forward(b, a)
	return client, server
}

// forward holds several writes. With room for one, two WebSockets that ping each other in both
// ways at one instant can each wait for the other to read its pong.
func forward(from, to net.Conn) {
	writes := make(chan []byte, 8)
	go func() {
		defer close(writes)
		for buffer := make([]byte, 8<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			writes <- bytes.Clone(buffer[:n])
		}
	}()
	go func() {
		defer to.Close()
		for data := range writes {
			_, _ = to.Write(data) // if that end is closed, the other direction closes from
		}
	}()
}

type listener struct {
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.closing.Do(func() { close(l.closed) }); return nil }
func (l *listener) Addr() net.Addr { return loopback{}.LocalAddr() }

type loopback struct{ net.Conn }

func (loopback) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7777} }

// inbox holds the messages that a peer has received.
type inbox struct {
	t        testing.TB
	messages chan *wire.Message // closed at the end
}

func newInbox(t testing.TB) inbox { return inbox{t, make(chan *wire.Message, 20_000)} }

// Next returns the next message, and fails the test if none comes.
func (in inbox) Next() *wire.Message {
	in.t.Helper()
	select {
	case m, ok := <-in.messages:
		if !ok {
			in.t.Fatal("the connection ended before the next message")
		}
		return m
	case <-time.After(time.Hour):
		in.t.Fatal("no message came")
		return nil
	}
}

// Expect returns the next message, which must have this method.
func (in inbox) Expect(method string) *wire.Message {
	in.t.Helper()
	m := in.Next()
	if m.Method != method {
		in.t.Fatalf("got %s, want %s", m.Encode(), method)
	}
	return m
}

// Drain returns all that has come once everything is at rest. It needs the fake clock.
func (in inbox) Drain() []*wire.Message {
	synctest.Wait()
	var all []*wire.Message
	for len(in.messages) > 0 {
		all = append(all, <-in.messages)
	}
	return all
}

// Quiet fails the test if a message has come. It needs the fake clock.
func (in inbox) Quiet() {
	in.t.Helper()
	for _, m := range in.Drain() {
		in.t.Fatalf("unexpected message: %.500s", m.Encode())
	}
}
