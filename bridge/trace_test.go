package bridge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	traceID     = "0123456789abcdef0123456789abcdef"
	traceParent = "00-" + traceID + "-00000000000000a1-01"
)

// traceOf returns the keys of _meta that MCP keeps for the W3C's trace context.
func traceOf(meta wire.Object) string {
	return strings.TrimSpace(meta.Get("traceparent").Text() + " " + meta.Get("tracestate").Text() + " " + meta.Get("baggage").Text())
}

func TestTraceContextPassesBothWaysBetweenAnyRevisions(t *testing.T) {
	span := func(n int) (members, want string) {
		parent := fmt.Sprintf("00-%s-%016x-01", traceID, n)
		return fmt.Sprintf(`"traceparent":%q,"tracestate":"v=%d","baggage":"k=%[2]d"`, parent, n), fmt.Sprintf("%s v=%d k=%[2]d", parent, n)
	}
	request, requested := span(1)
	note, noted := span(2)
	question, asked := span(3)
	answer, answered := span(4)
	result, returned := span(5)
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		audited(t, attach.Limits{}, func(t *testing.T, b *testkit.Bridge, records func() []attach.Record) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision, Lists: map[string][]string{"tools": {"t"}}})
			for _, a := range []*testkit.Agent{b.Agent("/mcp", testkit.Capable), b.Stateless("/mcp", testkit.Capable)} {
				s, m := a.Start(call, `{"name":"app_t","_meta":{"progressToken":1,%s}}`, request), h.Expect(call)
				testkit.Equal(t, traceOf(m.Meta), requested)
				h.Send(`"method":%q,"params":{"progressToken":%s,"progress":1,"_meta":{%s}}`, progress, m.Meta.Get("progressToken"), note)
				testkit.Equal(t, traceOf(s.Expect(progress).Meta), noted)

				if revision == wire.Stateful {
					h.Send(`"id":"q","method":"roots/list","params":{"_meta":{%s}}`, question)
				} else {
					h.Reply(m, `{"resultType":"input_required","inputRequests":{"q":{"method":"roots/list","params":{"_meta":{%s}}}}}`, question)
				}
				roots := fmt.Sprintf(`{"roots":[],"_meta":{%s}}`, answer)
				if q := s.Next(); q.IsRequest() {
					testkit.Equal(t, traceOf(q.Meta), asked)
					a.Reply(q, roots)
				} else {
					input := q.Body.Get("inputRequests").Object()[0]
					testkit.Equal(t, traceOf(input.Value.Get("params", "_meta").Object()), asked)
					s = a.Start(
						call,
						`{"name":"app_t","requestState":%s,"inputResponses":{%q:%s},"_meta":{%s}}`,
						q.Body.Get("requestState"),
						input.Key,
						roots,
						request,
					)
				}
				if got := h.Next(); revision == wire.Stateful {
					testkit.Equal(t, traceOf(got.Meta), answered)
				} else {
					m = got
					testkit.Equal(
						t,
						[]string{traceOf(m.Meta), traceOf(m.Body.Get("inputResponses", "q", "_meta").Object())},
						[]string{requested, answered},
					)
				}

				h.Reply(m, `{"content":[],"_meta":{%s}}`, result)
				testkit.Equal(t, traceOf(s.Next().Meta), returned)
				all := records()
				testkit.Equal(t, []string{all[0].Trace, all[len(all)-1].Trace}, []string{traceID, traceID})
			}
		})
	}
}

func TestValidTraceHeadersFillInForAMetaWithNone(t *testing.T) {
	audited(t, attach.Limits{}, func(t *testing.T, b *testkit.Bridge, records func() []attach.Record) {
		h, own := b.Host("name=app", "t"), strings.Replace(traceParent, "a1", "b2", 1)
		for _, c := range []struct{ meta, parent, state, want string }{
			{"", traceParent, "a=1,b=2", traceParent + " a=1,b=2"},
			{"", traceParent, "", traceParent},
			{"", "01" + traceParent[2:] + "-more", "", "01" + traceParent[2:] + "-more"},
			{`"traceparent":"` + own + `"`, traceParent, "a=1", own},
			{"", "", "a=1", ""},
			{"", traceParent[1:], "a=1", ""},
			{"", strings.ToUpper(traceParent), "a=1", ""},
		} {
			body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t","_meta":{%s}}}`, c.meta)
			m := h.Serve(b.Sessionless("/mcp").Post(body, "Traceparent", c.parent, "Tracestate", c.state))
			testkit.Equal(t, traceOf(m.Meta), c.want)
			testkit.Equal(t, m.Meta.Get("tracestate") != nil, strings.Contains(c.want, " "))
			testkit.Equal(t, records()[0].Trace == traceID, c.want != "")
		}
	})
}
