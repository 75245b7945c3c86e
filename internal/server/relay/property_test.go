package relay_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// randomValue writes JSON as peers might: with odd numbers, escapes, spacing, repeated keys, and
// keys that mean something to the bridge elsewhere.
func randomValue(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	text := func() string {
		return `"` + pick(
			"name",
			"uri",
			"_meta",
			"id",
			"taskId",
			"mcpbridge/call",
			"",
			`n\u0061me`,
			"é😀",
			`\ud800`,
			`\"\\\/\n`,
			"<&>\u2028",
			"data: x",
		) + `"`
	}
	var parts []string
	switch kind := r.IntN(6); {
	case kind < 3 && depth > 0:
		for range r.IntN(5) {
			parts = append(parts, map[bool]string{true: text() + pick(":", " : ")}[kind > 0]+randomValue(r, depth-1))
		}
		brackets := map[bool]string{true: "{}", false: "[]"}[kind > 0]
		return brackets[:1] + strings.Join(parts, pick(",", ", ", ",\t")) + brackets[1:]
	case kind%2 == 0:
		return text()
	}
	return pick(
		"null",
		"true",
		"false",
		"-0",
		"1.50",
		"1E400",
		"9007199254740993",
		"123456789012345678901234567890",
		fmt.Sprint(r.NormFloat64()),
	)
}

func TestWhatArrivesIsByteForByteWhatWasSent(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			r := rand.New(rand.NewPCG(1, 2))
			h := b.Scripted("name=app", testkit.Script{Revision: revision, Lists: map[string][]string{"tools": {"t"}}})
			agents := []*testkit.Agent{b.Agent("/mcp", `{}`), b.Stateless("/mcp", `{}`), b.Agent("/mcp/app", `{}`), b.Stateless("/mcp/app", `{}`)}
			for i, a := range agents {
				name := []string{"app_t", "t"}[i/2]
				for range 150 {
					value := func() string { return `{"v":` + randomValue(r, 4) + `}` }
					arguments, extra, meta := value(), value(), value()
					s := a.Start(call, `{"name":%q,"arguments":%s,"extra":%s,"_meta":{"own":%s}}`, name, arguments, extra, meta)
					m := h.Expect(call)
					testkit.Equal(t, string(m.Body.Raw()), fmt.Sprintf(`{"name":"t","arguments":%s,"extra":%s}`, arguments, extra))
					testkit.Equal(
						t,
						string(
							m.Meta.Without(wire.MetaSession, wire.MetaCall, wire.MetaCaller, wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo).Raw(),
						),
						`{"own":`+meta+`}`,
					)

					result := fmt.Sprintf(`{"content":[%s],"structuredContent":%s,"extra":%s}`, value(), value(), value())
					h.Reply(m, `%s,"_meta":{"own":%s}}`, result[:len(result)-1], meta)
					got := s.Next()
					testkit.Equal(t, string(got.Body.Without("resultType").Raw()), result)
					testkit.Equal(t, string(got.Meta.Without(wire.MetaServerInfo).Raw()), `{"own":`+meta+`}`)
				}
			}
		})
	}
}
