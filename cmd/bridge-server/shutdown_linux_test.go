package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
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
