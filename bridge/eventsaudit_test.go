package bridge_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestSendersAreAuditedWithoutTheirData(t *testing.T) {
	audited(t, attach.Limits{}, func(t *testing.T, b *testkit.Bridge, records func() []attach.Record) {
		const trace = "0123456789abcdef0123456789abcdef"
		w := &team{Bridge: b, t: t}
		w.send(testkit.Token, "POST", "ci.deploy.done?session=s", `{"x":"private"}`, "",
			"Idempotency-Key", "private", "Traceparent", "00-"+trace+"-0123456789abcdef-01")
		testkit.Equal(t, records(), []attach.Record{{
			Time: time.Now(), Tenant: "default", Principal: "default", Session: "s",
			Host: "ci", Method: "events/send", Name: "deploy.done", Outcome: "ok", Trace: trace,
		}})

		ada := w.order(testkit.Token, "", `{"user":"ada","scope":{"send":{"names":["job"]}}}`)
		w.send(ada, "PUT", "job.done", `{"payloadSchema":{"required":["id"]}}`, "")
		w.send(ada, "POST", "job.done", `{}`, "bad_event")
		w.send(ada, "POST", "job.done", `[]`, "bad_request")
		w.send(ada, "POST", "ci.done", `{}`, "forbidden")
		w.sentTypes(ada)
		w.send(ada, "DELETE", "job.done", "", "")
		got := records()
		testkit.Equal(t, brief(got), "events/declare job done ok; events/send job done bad_event; events/send job done bad_request; "+
			"events/send ci done forbidden; events/remove job done ok")
		testkit.Equal(t, got[0].User, "ada")

		w.send(ada, "POST", "job."+strings.Repeat("x", 5000), `{}`, "bad_event_type")
		testkit.Equal(t, len(records()[0].Name), 1024)

		source := inspectPattern(t, createPattern(t, w.in(testkit.Token, "s"), `"event":"ci.deploy.done"`)).Get("sources").Items()[0]
		path := "/api/gaps/" + source.Get("gaps").Items()[0].Get("id").Text() + "/repair"
		records()
		for _, revision := range []string{"7", "1"} {
			w.api(testkit.Token, "POST", path, `{"events":[],"expectedCompletenessRevision":%s}`, revision)
		}
		testkit.Equal(t, brief(records()), "events/repair ci deploy.done stale_revision; events/repair ci deploy.done ok")
	})
}

func TestAuthorizeIsNotAskedAboutSendersAndAnIdentityNeedsTheScope(t *testing.T) {
	settings := attach.Options{Authorize: func(context.Context, attach.Request) error { return errors.New("no") }}
	options := bridge.Options{Token: testkit.Token, Authenticate: func(r *http.Request) (*bridge.Identity, error) {
		if r.Header.Get("Authorization") != "Bearer cookie" {
			return nil, nil
		}
		return &bridge.Identity{Subject: "ada"}, nil
	}}
	runTeam(t, settings, options, func(_ *testing.T, w *team) {
		w.send(testkit.Token, "POST", "ci.done", `{}`, "")
		w.send("cookie", "POST", "ci.done", `{}`, "forbidden")
	})
}
