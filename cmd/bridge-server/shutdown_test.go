package main

import (
	"context"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestShutdownServesThroughItsDelayAndOutlastsNoStuckRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &settings{drainDelay: 10 * time.Second, drain: 30 * time.Second}
		s.registry.Logger, s.bridge.PublicURL = slog.New(slog.DiscardHandler), "https://bridge.example/team/"
		listener, dial := testkit.Listen()
		f := &front{listener: listener, prefix: s.prefix(), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stuck" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		})}
		f.server = &http.Server{Handler: f}
		go func() { _ = f.server.Serve(listener) }()
		client := &http.Client{Transport: &http.Transport{DialContext: dial}}
		statuses := func(paths ...string) (got []int) {
			for _, path := range paths {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://bridge.example"+path, nil)
				response, err := client.Do(request)
				testkit.Check(t, err)
				t.Cleanup(func() { _ = response.Body.Close() })
				got = append(got, response.StatusCode)
			}
			return got
		}
		testkit.Equal(t, statuses("/readyz", "/stuck"), []int{200, 200})

		began, done := time.Now(), make(chan error)
		go func() {
			done <- s.shutdown(t.Context(), f, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		}()
		synctest.Wait()
		testkit.Equal(t, statuses("/readyz", "/team/readyz", "/healthz"), []int{503, 503, 200})
		testkit.Check(t, <-done)
		testkit.Equal(t, time.Since(began), s.drainDelay+s.drain+flushWait)
	})
}
