package limits

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// refusal returns the status and body of a response that is not 200.
func refusal(s *testkit.Stream) string {
	return unless(s.Status() == http.StatusOK, "%d %s", s.Status(), s.Body())
}

// ordered tries to make a token from a body with these members. Only a 400 counts as a refusal.
func ordered(members func(n int) string) func(*testing.T, *testkit.Bridge, int) string {
	return func(t *testing.T, b *testkit.Bridge, n int) string {
		s := b.Request(http.MethodPost, "/api/tokens", "{"+members(n)+"}")
		if s.Status() != http.StatusOK {
			testkit.Equal(t, s.Status(), http.StatusBadRequest)
		}
		return refusal(s)
	}
}

// logged starts a bridge, and returns what counts the refusals in its log and what causes more.
func logged(t *testing.T) (lines func() int, refuse func(count int)) {
	var text bytes.Buffer
	b := testkit.Start(t, attach.Options{Logger: slog.New(slog.NewTextHandler(&text, nil))}, bridge.Options{})
	return func() int { wait(0); return strings.Count(text.String(), "refused") }, func(count int) {
		for range count {
			testkit.Equal(t, b.Request(http.MethodGet, "/api/hosts", "", "Origin", "https://other.example").Status(), http.StatusForbidden)
		}
	}
}

func TestTokens(t *testing.T) {
	edges := []edge{
		{name: "bytes of a scope", limit: 32 * kib, past: "32 KiB", try: ordered(func(n int) string {
			return `"scope":` + padded(`{"call":{"tools":[`+series(80, `"a_#`+xs(400)+`"`, ",")+`,"a_@"],"events":[]}}`, n)
		})},
		{
			name:  "a label",
			limit: 256,
			past:  "256 bytes",
			try:   ordered(func(n int) string { return `"scope":{"administer":true},"label":"` + xs(n) + `"` }),
		},
		{name: "a chain", limit: 8, past: "at most 8 long", fill: func(_ *testing.T, b *testkit.Bridge) func(int) string {
			maker := testkit.Token
			return func(int) string {
				s := b.Request(http.MethodPost, "/api/tokens", `{"scope":{"administer":true}}`, "Authorization", "Bearer "+maker)
				maker = wire.Raw(s.Body()).Get("token").Text()
				return refusal(s)
			}
		}},
		{name: "an embedder's subject", limit: 256, past: "503", unit: func(t *testing.T, n int) string {
			b := testkit.Start(t, attach.Options{}, bridge.Options{Authenticate: func(*http.Request) (*bridge.Identity, error) {
				return &bridge.Identity{Subject: xs(n)}, nil
			}})
			return refusal(b.Request(http.MethodGet, "/api/hosts", ""))
		}},
		{name: "log lines for refusals at once", limit: 20, past: "1 lost", unit: func(t *testing.T, n int) string {
			lines, refuse := logged(t)
			refuse(n)
			return lost(n, lines())
		}},
		{name: "time until the next such line", limit: int(time.Second), step: moment, past: "logged", unit: func(t *testing.T, n int) string {
			lines, refuse := logged(t)
			refuse(20)
			wait(n)
			refuse(1)
			return unless(lines() == 20, "logged")
		}},
	}
	for list, scope := range map[string]string{
		"attach.names":     `{"attach":{"names":[%s]}}`,
		"attach.locations": `{"attach":{"names":["a"],"locations":[%s]}}`,
		"attach.sessions":  `{"attach":{"names":["a"],"sessions":[%s]}}`,
		"attach.origins":   `{"attach":{"names":["a"],"sessions":["*"],"origins":[%s]}}`,
		"call.tools":       `{"call":{"tools":[%s]}}`,
		"call.events":      `{"call":{"events":[%s]}}`,
		"call.sessions":    `{"call":{"tools":["*"],"sessions":[%s]}}`,
	} {
		entry := `"a#*"`
		if list == "attach.origins" {
			entry = `"https://a#.example"`
		}
		edges = append(edges, edge{name: "entries in " + list, limit: 256, past: "limit of 256", try: ordered(func(n int) string {
			return `"scope":` + fmt.Sprintf(scope, series(n, entry, ","))
		})})
	}
	check(t, edges)
}
