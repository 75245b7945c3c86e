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
	// settleWait is how long connections that are made get to send their request: once it is
	// shutting down, an [http.Server] drops what it reads.
	settleWait = 500 * time.Millisecond
)

// front is the HTTP side of a running bridge.
type front struct {
	http.Handler
	server   *http.Server
	listener net.Listener
	prefix   string
	leaving  atomic.Bool
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.leaving.Load() && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close") // so that no request is sent on a connection just as it is closed
		if r.URL.Path == "/readyz" || r.URL.Path == f.prefix+"/readyz" {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
	}
	f.Handler.ServeHTTP(w, r)
}

func (s *settings) prefix() string {
	public, err := url.Parse(s.bridge.PublicURL)
	if err != nil {
		return ""
	}
	return strings.TrimRight(public.Path, "/")
}

// shutdown ends a server whose registry has this Shutdown.
func (s *settings) shutdown(ctx context.Context, f *front, drain func(context.Context) error) error {
	log := s.registry.Logger
	f.leaving.Store(true)
	log.Info("shutting down once the calls in flight are done", "limit", s.drainDelay+s.drain)
	time.Sleep(s.drainDelay)
	// A lone bridge listens on meanwhile: a call may need its agent's answer to finish. In a cluster
	// that comes by way of another node.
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
