package main

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// flushWait is how long the last answers get to reach their agents.
	flushWait = 5 * time.Second
	// settleWait is how long established connections get to send their request. An [http.Server]
	// that is shutting down drops the requests that it reads.
	settleWait = 500 * time.Millisecond
)

// front is the HTTP server of a running bridge. During shutdown it fails /readyz and ends keep-alive connections.
type front struct {
	http.Handler
	server   *http.Server
	listener net.Listener
	prefix   string
	draining atomic.Bool
	// started, if not nil, holds the agents' requests until it is closed.
	started <-chan struct{}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.draining.Load() && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close") // Otherwise a client could send a request just as the connection closes.
		if r.URL.Path == "/readyz" || r.URL.Path == f.prefix+"/readyz" {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
	}
	if f.started != nil && f.isFromAgent(r) {
		<-f.started
	}
	f.Handler.ServeHTTP(w, r)
}

// isFromAgent reports whether a request is for one of the MCP endpoints.
func (f *front) isFromAgent(r *http.Request) bool {
	path := strings.TrimPrefix(r.URL.Path, f.prefix)
	return strings.HasPrefix(path, "/mcp/") || path == "/mcp" || strings.HasPrefix(path, "/sse")
}

// prefix returns the path of the public URL, without a slash at its end.
func (s *settings) prefix() string {
	public, err := url.Parse(s.bridge.PublicURL)
	if err != nil {
		return ""
	}
	return strings.TrimRight(public.Path, "/")
}

// shutdown stops the server. It calls drain to let the calls in flight finish and to close the registry.
func (s *settings) shutdown(ctx context.Context, f *front, drain func(context.Context) error) error {
	log := s.registry.Logger
	f.draining.Store(true)
	log.Info("shutting down once the calls in flight are done", "limit", s.drainDelay+s.drain)
	time.Sleep(s.drainDelay)
	// A single bridge keeps listening while it drains, since a call may need an answer from its agent
	// to finish. In a cluster that answer can arrive through another node.
	var closing sync.WaitGroup
	if s.registry.NATS != "" {
		refuseNew(f.listener)
		time.Sleep(settleWait)
		closing.Go(func() { _ = within(ctx, s.drain, f.server.Shutdown) })
	}
	if within(ctx, s.drain, drain) != nil {
		log.Warn("some calls were still in flight, and have failed")
	}
	defer closing.Wait()
	if within(ctx, flushWait, f.server.Shutdown) != nil {
		return f.server.Close()
	}
	return nil
}

func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return work(ctx)
}
