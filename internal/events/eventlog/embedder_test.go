package eventlog_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEmbeddersSubscriptionIsAuthorisedAuditedAndToldOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var audited []string
		b := testkit.Start(t, attach.Options{
			Authorize: func(_ context.Context, r attach.Request) error {
				if r.Session != "ada" {
					return errors.New("only for Ada")
				}
				return nil
			},
			Audit: func(r attach.Record) {
				audited = append(audited, fmt.Sprintln(r.Principal, r.Session, r.Host, r.Method, r.Name, r.Outcome))
			},
		}, bridge.Options{})
		h := attachSource(b, "", "push")

		_, err := b.Subscribe(t.Context(), attach.Subscription{Agent: attach.Agent{Session: "bo"}, Name: "app.tick"}, nil)
		testkit.Contains(t, fmt.Sprint(err), "only for Ada")
		h.Quiet()

		failures := make(chan error, 1)
		ended := make(chan error)
		enough := errors.New("enough")
		go func() {
			sub := attach.Subscription{Agent: attach.Agent{Session: "ada"}, Name: "app.tick", OnError: func(err error) { failures <- err }}
			_, err := b.Subscribe(t.Context(), sub, func(attach.Event) error { return enough })
			ended <- err
		}()
		h.accept(t, "null", `"cursor":"c0"`)
		synctest.Wait()
		h.push("error", `"error":{"code":-32026,"message":"the upstream is down"}`)
		testkit.Contains(t, (<-failures).Error(), "host")
		h.emit(1)
		testkit.Equal(t, <-ended, enough)
		testkit.Equal(t, audited, []string{"embedder bo app events/stream tick forbidden\n", "embedder ada app events/stream tick ok\n"})
	})
}
