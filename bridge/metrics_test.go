package bridge_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func scrape(b *testkit.Bridge) string {
	return b.Request("GET", "/metrics", "", "Accept", "text/plain").Body()
}

func TestMetricsCountWhatHappens(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		testkit.Equal(t, b.Request("GET", "/metrics", "", "Authorization", "").Status(), http.StatusUnauthorized)
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s, m := a.Call("app_t"), h.Expect(call)
		testkit.Contains(t, scrape(b), "mcpbridge_hosts 1\n", "mcpbridge_sessions 1\n", "mcpbridge_calls 1\n", "mcpbridge_tenants 1\n",
			`mcpbridge_limit_refusals_total{limit="calls"} 0`) // or the first refusal would show as no rise
		time.Sleep(2 * time.Second)
		h.Reply(m, `{"content":[],"isError":true}`)
		s.Next()
		h.Leave()
		a.Call("app_t").Next()
		synctest.Wait()
		testkit.Contains(
			t,
			scrape(b),
			"mcpbridge_hosts 0\n",
			"mcpbridge_calls 0\n",
			`mcpbridge_request_duration_seconds_sum{method="tools/call"} 2`+"\n",
			`mcpbridge_requests_total{method="tools/call",outcome="tool_error"} 1`,
			`mcpbridge_requests_total{method="tools/call",outcome="not_connected"} 1`,
		)
	})
}

func TestNoPeerChoosesALabel(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		series := func(round int) int {
			odd := fmt.Sprint("odd", round)
			h, a := b.Host("name="+odd+"&location="+odd, odd), b.Sessionless("/mcp/"+odd+"?session="+odd)
			server, _ := counting()
			testkit.Check(t, b.Tenant(odd+"\"} 1").Mount(t.Context(), odd, server))
			for _, method := range []string{call, odd + "/größe\"\n", "tools/" + odd} {
				s := a.Start(method, `{"name":%q}`, odd)
				h.Send(`"id":%s,"error":{"code":1,"message":%q,"data":{"reason":%[2]q,"ran":"no"}}`, h.Next().ID, odd)
				s.Next()
			}
			a.Do(wire.MethodPollEvents, `{"name":%q}`, odd)
			text := scrape(b)
			testkit.Equal(t, strings.Contains(text, "odd"), false)
			return strings.Count(text, "\nmcpbridge_")
		}
		first := series(0)
		for round := range 5 {
			testkit.Equal(t, series(1+round), first)
		}
	})
}

func TestMetricsAreWellFormedAndAreThoseOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/operating.md")
	testkit.Check(t, err)
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Agent("/mcp", `{}`).Tools()
		text := scrape(b)
		problems, err := promlint.New(strings.NewReader(text)).Lint()
		testkit.Check(t, err)
		testkit.Equal(t, fmt.Sprint(problems), "[]")

		served, listed := map[string]string{}, map[string]string{}
		for _, name := range regexp.MustCompile(`# TYPE (mcpbridge_\w+)`).FindAllStringSubmatch(text, -1) {
			sample := regexp.MustCompile(`\n` + name[1] + `(?:_count)?[{ ].*`).FindString(text)
			served[name[1]] = strings.ReplaceAll(strings.Join(regexp.MustCompile(`\w+=`).FindAllString(sample, -1), ", "), "=", "")
		}
		for _, row := range regexp.MustCompile("\\| `(mcpbridge_\\w+)` \\|(.*?)\\|(.*)").FindAllStringSubmatch(string(manual), -1) {
			if !strings.Contains(row[3], "nly with `--") {
				listed[row[1]] = strings.TrimSpace(strings.ReplaceAll(row[2], "`", ""))
			}
		}
		testkit.Equal(t, slices.Sorted(maps.Keys(served)), slices.Sorted(maps.Keys(listed)))
		testkit.Equal(t, served, listed)
	})
}
