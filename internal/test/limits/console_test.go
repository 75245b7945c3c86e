package limits

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func redeemed(b *testkit.Bridge, code string) string {
	s := b.Request(http.MethodPost, "/api/login", fmt.Sprintf(`{"code":%q}`, code), "Authorization", "")
	return unless(s.Status() == http.StatusOK, "%d", s.Status())
}

func TestConsoleIsUpdatedFiveTimesASecond(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		console, began := b.Console(), time.Now()
		console.Next("hosts")
		for range 5 {
			b.Sessionless("/mcp").Call("gone_t").Next()
			console.Next("calls")
		}
		testkit.Equal(t, time.Since(began), time.Second)
	})
}

func TestConsole(t *testing.T) {
	check(t, []edge{
		{name: "hosts", limit: 500, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			for i := range n {
				pipe(t, b, attach.Host{Name: fmt.Sprint("h", i)}, agree)
			}
			update := b.Console().Next("hosts")
			testkit.Equal(t, string(update.Get("totalHosts")), fmt.Sprint(n))
			return lost(n, len(update.Get("hosts").Items()))
		}},
		{name: "calls", limit: 200, past: "1 lost", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			for range n {
				b.Sessionless("/mcp").Call("gone_t").Next()
			}
			return lost(n, len(b.Console().Get("calls").Items()))
		}},
		{name: "refusals", limit: 50, past: "1 lost", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			for i := range n {
				b.Request(http.MethodGet, fmt.Sprint("/mcp/", i), "", "Authorization", "").Status()
			}
			return lost(n, len(b.Console().Get("refusals").Items()))
		}},
		{name: "recorded arguments", limit: 4096, past: "cut", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			console, arguments := b.Console(), padded(`{"x":"@"}`, n)
			console.Command(`"do":"arguments","on":true`)
			b.Sessionless("/mcp").Do(call, `{"name":"gone_t","arguments":%s}`, arguments)
			return unless(testkit.Texts(console.Get("calls"), "arguments")[0] == arguments, "cut")
		}},
		{name: "age of a login link", limit: int(day), step: moment, past: "401", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			code := b.LoginCode()
			wait(n)
			return redeemed(b, code)
		}},
		{
			name:  "age of a request to pair",
			limit: int(5 * time.Minute),
			step:  moment,
			past:  "1 lost",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				b.Open("/pair?name=app", "https://site.example", "").Get("code")
				wait(n)
				return lost(1, len(b.Console().Get("requests").Items()))
			},
		},
	})
}
