// Package httpconn is a Streamable HTTP client that carries raw frames, in both revisions.
//
// go-sdk's client cannot serve a relay: it does not say which request's stream a message came on,
// and its bare connection sends no version header and opens no standalone stream.
package httpconn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// SendTimeout bounds a handshake, and a message that expects no answer.
	SendTimeout = 30 * time.Second
	closeWait   = 2 * time.Second
)

// Options describe a server.
type Options struct {
	URL *url.URL
	// Header, if set, is called for the headers of each request.
	Header func() (http.Header, error)
	// Peer is what errors call the server.
	Peer  string
	Limit int
	Log   *slog.Logger
	// Transport is for this connection alone. The default is [dial.Transport]'s.
	Transport *http.Transport
	// Token, if set, returns a bearer token, or none: another than the rejected one if it can.
	Token func(rejected string) (string, error)
	// Advice ends the error for credentials that are missing, wrong or too narrow.
	Advice string
	// Secrets are masked in the server's errors, as the token is.
	Secrets []string
	// Standalone forces the GET stream: true insists on it, and false never asks. If it is nil, a
	// server that refuses the stream is not asked again.
	Standalone *bool
	// TrySSE falls back to [NewSSE]'s transport if the server does not know this one.
	TrySSE bool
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
	renewing *semaphore.Weighted
	onlySSE  bool
	opened   atomic.Bool // the server has answered a request

	mu       sync.Mutex
	session  *session
	hello    *wire.Message            // the initialize request, for a new session
	standing map[string]*wire.Message // the log level and subscriptions, likewise
	params   map[string][]catalog.Header
	flights  map[string]*flight
	token    string // the last that was sent
	scrub    func(string) string
}

// ParseURL reads a server's address. Its errors do not quote it: it may hold a secret.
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
		options.Transport, _ = dial.Transport() // only a file can fail
	}
	c := &Conn{
		Options: options, client: &http.Client{Transport: options.Transport, CheckRedirect: sameOrigin},
		incoming: make(chan []byte), renewing: semaphore.NewWeighted(1),
		scrub: redact.Scrubber(options.Secrets), session: &session{}, standing: map[string]*wire.Message{},
		params: map[string][]catalog.Header{}, flights: map[string]*flight{},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

// sameOrigin follows only a redirect that keeps the method and the recipient.
func sameOrigin(next *http.Request, before []*http.Request) error {
	if first := before[0]; len(before) > 5 || next.Method != first.Method || next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme {
		return http.ErrUseLastResponse
	}
	return nil
}

func (c *Conn) Read() ([]byte, bool, error) {
	select {
	case frame := <-c.incoming:
		return frame, false, nil
	case <-c.ctx.Done():
		return nil, false, context.Cause(c.ctx)
	}
}

func (c *Conn) deliver(m *wire.Message) {
	if m.IsResponse() && m.Error == nil {
		c.opened.Store(true)
	}
	select {
	case c.incoming <- c.clean(m).Encode():
	case <-c.ctx.Done():
	}
}

// Write returns at once, but for the two messages of the handshake, which nothing may overtake.
func (c *Conn) Write(frame []byte) error {
	m, err := wire.Parse(frame)
	switch {
	case err != nil:
		return err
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

func (c *Conn) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.work.Go(work)
	}
}

// tell sends a message that expects no answer.
func (c *Conn) tell(s *session, m *wire.Message) {
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	response, err := c.post(ctx, s, m)
	if err == nil {
		if response.StatusCode/100 != 2 {
			err = c.clean(c.refusal(response)).Err()
		}
		_ = response.Body.Close()
	}
	if err != nil && c.ctx.Err() == nil {
		c.Log.Warn("a message was not delivered", "method", m.Method, "error", err)
	}
}

func (c *Conn) post(ctx context.Context, s *session, m *wire.Message) (*http.Response, error) {
	header := http.Header{"Content-Type": {mcphttp.JSON}, "Accept": {mcphttp.JSON + ", " + mcphttp.EventStream}}
	if version := m.Meta.Get(wire.MetaVersion).Text(); version != "" && !wire.IsStateful(version) && s.endpoint == nil {
		s = &session{revision: version}
		mcphttp.Set(header, append(mcphttp.Standard(m), mcphttp.Params(m, c.headersOf(m))...))
	}
	return c.do(ctx, s, http.MethodPost, header, m.Encode())
}

func (c *Conn) do(ctx context.Context, s *session, method string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, cmp.Or(s.endpoint, c.URL).String(), bytes.NewReader(body))
	if err == nil && c.Header != nil {
		request.Header, err = c.Header()
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	for key, value := range map[string]string{mcphttp.SessionID: s.id, mcphttp.Version: s.revision} {
		if value != "" {
			request.Header.Set(key, value)
		}
	}
	response, err := c.authorized(request)
	return response, dial.WithoutURL(err)
}

// Close ends the requests in flight, and the session.
func (c *Conn) Close(int, string) error {
	c.mu.Lock()
	c.stop(io.EOF)
	c.mu.Unlock()
	c.work.Wait()
	defer c.client.CloseIdleConnections()
	s := c.current()
	if s.id == "" {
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
