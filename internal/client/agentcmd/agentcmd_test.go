package agentcmd

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const limit = 1 << 20

func connect(b *testkit.Bridge) wire.Socket {
	address, _ := url.Parse(testkit.URL + "/mcp/app")
	return httpconn.New(httpconn.Options{
		URL: address, Limit: limit, Log: slog.New(slog.DiscardHandler), Transport: b.Client.Transport.(*http.Transport).Clone(),
		Header: func() (http.Header, error) { return http.Header{"Authorization": {"Bearer " + testkit.Token}}, nil },
	})
}

func TestCallPrintsTextOrJSONAndNothingThatActsOnATerminal(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		call := func(p Printer, result string) (string, error) {
			var out, aside strings.Builder
			p.Out, p.Err = &out, &aside
			done := make(chan error)
			go func() { done <- p.Call(t.Context(), connect(b), limit, "t", wire.Raw(`{}`)) }()
			m := h.Expect(wire.MethodCallTool)
			for i := range 2 {
				h.Send(
					`"method":%q,"params":{"progressToken":%s,"progress":%d,"message":"waiting"}`,
					wire.MethodProgress,
					m.Meta.Get(wire.MetaProgressToken),
					i,
				)
			}
			h.Reply(m, "%s", result)
			err := <-done
			testkit.Equal(t, aside.String(), "waiting\n")
			return out.String(), err
		}
		const content = `[{"type":"text","text":"a` + "\u009b" + `"},{"type":"image","mimeType":"image/png"}]`
		const mixed = `{"content":` + content + `,"n":9007199254740993,"isError":true}`
		out, err := call(Printer{JSON: true, Terminal: true}, mixed)
		testkit.JSON(t, []byte(out), mixed)
		testkit.Equal(t, []bool{err != nil, strings.Contains(out, "\u009b")}, []bool{true, false})
		out, _ = call(Printer{}, mixed)
		testkit.Equal(t, out, "a\u009b\n[image image/png; --json shows it]\n")
		out, err = call(Printer{}, `{"content":[],"structuredContent":{"n":1}}`)
		testkit.Check(t, err)
		testkit.JSON(t, []byte(out), `{"n":1}`)
	})
}

func TestListAsJSONHasEveryPageWithItsSchemas(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Scripted("name=app", testkit.Script{Lists: map[string][]string{"tools": {"a", "b"}}, PageSize: 1})
		var out strings.Builder
		testkit.Check(t, Printer{Out: &out, JSON: true}.List(t.Context(), connect(b), limit))
		testkit.JSON(
			t,
			[]byte(out.String()),
			`{"tools":[{"name":"a","inputSchema":{"type":"object"}},{"name":"b","inputSchema":{"type":"object"}}]}`,
		)
	})
}
