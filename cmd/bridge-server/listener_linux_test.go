package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// A proxy can take a refused request to another node, but not one that it has sent.
func TestNodeThatLeavesAnswersOrRefusesEachConnectionAndResetsNone(t *testing.T) {
	listener, err := listen(t.Context(), "127.0.0.1:0")
	testkit.Check(t, err)
	f := &front{Handler: http.NotFoundHandler(), listener: listener}
	f.server = &http.Server{Handler: f}
	var running, answered sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _ = f.server.Serve(listener) })
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for range 16 {
		answered.Add(1)
		once := sync.OnceFunc(answered.Done)
		running.Go(func() {
			defer once()
			for {
				url := "http://" + listener.Addr().String()
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("{}"))
				response, err := client.Do(request)
				if err == nil {
					_, err = io.ReadAll(response.Body)
					_ = response.Body.Close()
				}
				once()
				if err != nil {
					if !errors.Is(err, syscall.ECONNREFUSED) {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	answered.Wait()
	s := settings{drain: time.Minute, registry: attach.Options{NATS: "nats://unused", Logger: slog.New(slog.DiscardHandler)}}
	testkit.Check(t, s.shutdown(t.Context(), f, func(context.Context) error { return nil }))
}

// A proxy goes on trying a node that starts again, and would send a call on any connection that it got.
func TestNodeThatTriesItsAddressEstablishesNoConnection(t *testing.T) {
	address := servers.FreeAddress(t)
	ctx, stop := context.WithCancel(t.Context())
	var dialing sync.WaitGroup
	defer dialing.Wait()
	defer stop()
	for range 16 {
		dialing.Go(func() {
			for ctx.Err() == nil {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
				if err == nil {
					_ = conn.Close()
				}
				if err == nil || errors.Is(err, syscall.ECONNRESET) {
					t.Errorf("a connection was established (error: %v)", err)
					return
				}
			}
		})
	}
	for range 5000 {
		testkit.Check(t, tryAddress(ctx, address))
	}
}
