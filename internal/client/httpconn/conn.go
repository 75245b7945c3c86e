// Package httpconn is an MCP client for Streamable HTTP, in both revisions, and for the older SSE
// transport. It carries raw frames, so that to its user a remote server is a socket like any other.
//
// Begin at [Conn.Send]. A request then passes request.go (its life), send.go (HTTP) and response.go
// (reading the answer). session.go has the handshake and the GET stream, renew.go replaces a session
// that the server has lost, and sse.go is the older transport.
//
// go-sdk's client cannot serve a relay: it does not say which request's stream a message came on,
// and its bare connection sends no version header and opens no standalone stream.
package httpconn

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// SendTimeout bounds a handshake, and a message that expects no answer.
	SendTimeout = 30 * time.Second
	// closeWait bounds the request that ends the session.
	closeWait = 2 * time.Second
)

// Options describe a server.
type Options struct {
	URL *url.URL
	// Header, if set, is called for the headers of each request.
	Header func() (http.Header, error)
	// Peer is what errors call the server.
	Peer string
	// Limit is the size of the largest message that is read, in bytes.
	Limit int
	Log   *slog.Logger
	// Transport is for this connection alone. The default is [dial.Transport]'s.
	Transport *http.Transport
	// Token, if set, returns a bearer token, or the empty string if there is none. It is given the
	// token that the server has just rejected, if any, and returns another if it can.
	Token func(rejected string) (string, error)
	// ScopeNeeded, if set, gets the WWW-Authenticate header of each refusal for lack of scope.
	ScopeNeeded func(challenge string)
	// Advice ends the error for credentials that are missing, wrong or too narrow.
	Advice string
	// Secrets are masked in the server's errors, as the token is.
	Secrets []string
	// Standalone forces the GET stream: true insists on it, and false never asks. If it is nil, a
	// server that refuses the stream is not asked again.
	Standalone *bool
	// TrySSE falls back to [NewSSE]'s transport if the server does not know this one.
	TrySSE bool
	// AwaitServer, if set, is called when the GET stream cannot be opened. If the server is down, it returns true
	// once the server is back, and the stream is then opened without a further wait.
	AwaitServer func(context.Context) bool
	// Receive, if set, gets the server's messages in place of [Conn.Read], which saves encoding and parsing them again.
	// It is called from the goroutine that has read the message, so the messages of one stream come in order.
	Receive func(*wire.Message)
}

// Conn is a [wire.Socket]. A request that cannot be carried gets an error for an answer, and the
// connection goes on.
type Conn struct {
	Options
	client   *http.Client
	ctx      context.Context
	stop     context.CancelCauseFunc
	work     sync.WaitGroup
	incoming chan []byte
	onlySSE  bool
	opened   atomic.Bool // The server has answered a request with success.
	renewals renewals

	mu       sync.Mutex
	session  *session
	settings map[string]*wire.Message    // The requests that set the log level and subscriptions, for a new session.
	params   map[string][]catalog.Header // The arguments that are repeated in headers, by paramsKey.
	flights  map[string]*flight          // The requests that our user waits for, by the key of their ID.
	waiters  map[string]*waiter          // The requests that are posted and unanswered, by the same key.
	token    string                      // The last one that was sent.
	scrub    func(string) string         // It masks the secrets and that token.
}

// ParseURL reads a server's address. Its errors do not quote the address, which may hold a secret.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the server's address must be an http or https URL")
	}
	return u, nil
}

// New returns a connection that must be closed. It sends nothing until it is written to.
func New(options Options) *Conn {
	if options.Transport == nil {
		options.Transport, _ = dial.Transport() // Only reading a CA file can fail.
	}
	// The cookies stay with this server, since the client never asks another host.
	cookies, _ := cookiejar.New(nil) // It never fails.
	c := &Conn{
		Options:  options,
		client:   &http.Client{Transport: options.Transport, CheckRedirect: checkRedirect, Jar: cookies},
		incoming: make(chan []byte),
		renewals: renewals{turn: semaphore.NewWeighted(1)},
		session:  &session{},
		settings: map[string]*wire.Message{},
		params:   map[string][]catalog.Header{},
		flights:  map[string]*flight{},
		waiters:  map[string]*waiter{},
		scrub:    redact.Scrubber(options.Secrets),
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) Read() ([]byte, bool, error) {
	select {
	case frame := <-c.incoming:
		return frame, false, nil
	case <-c.ctx.Done():
		return nil, false, context.Cause(c.ctx)
	}
}

// deliver hands a message to Receive or to Read, and waits until it is taken.
func (c *Conn) deliver(m *wire.Message) {
	if m.IsResponse() && m.Error == nil {
		c.opened.Store(true)
	}
	m = c.maskSecrets(m)
	switch {
	case c.ctx.Err() != nil:
	case c.Receive != nil:
		c.Receive(m)
	default:
		select {
		case c.incoming <- m.Encode():
		case <-c.ctx.Done():
		}
	}
}

// Write is [Conn.Send] for a frame.
func (c *Conn) Write(frame []byte) error {
	m, err := wire.Parse(frame)
	if err != nil {
		return err
	}
	return c.Send(m)
}

// Send returns at once, except for the two messages of the handshake, which nothing may overtake.
// The message must not be changed afterwards.
func (c *Conn) Send(m *wire.Message) error {
	switch {
	case c.ctx.Err() != nil:
		return net.ErrClosed
	case c.current().endpoint != nil:
		c.writeSSE(c.current(), m)
	case m.Method == wire.MethodInitialize && m.IsRequest():
		c.initialize(m)
	case m.Method == wire.MethodInitialized:
		c.initialized(c.current())
	case m.IsRequest():
		c.start(m)
	case m.Method == wire.MethodCancelled:
		c.cancel(m)
	default:
		c.spawn(func() { c.tell(c.current(), m) })
	}
	return nil
}

// spawn runs work in a goroutine that Close waits for. After Close it does nothing.
func (c *Conn) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.work.Go(work)
	}
}

// Close ends the requests in flight, and the session.
func (c *Conn) Close(int, string) error {
	c.mu.Lock()
	c.stop(io.EOF)
	c.mu.Unlock()
	c.work.Wait()
	defer c.client.CloseIdleConnections()
	s := c.current()
	if s.id() == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	response, err := c.do(ctx, s, http.MethodDelete, nil, nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
