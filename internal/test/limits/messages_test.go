package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// posted tries a ping with these members.
func posted(members func(n int) string) func(*testing.T, *testkit.Bridge, int) string {
	return func(_ *testing.T, b *testkit.Bridge, n int) string {
		return failure(b.Sessionless("/mcp").Post(`{"jsonrpc":"2.0",` + members(n) + "}").Next())
	}
}

// queried tries a text in an agent's query.
func queried(key string) func(*testing.T, *testkit.Bridge, int) string {
	return func(_ *testing.T, b *testkit.Bridge, n int) string {
		return failure(b.Sessionless("/mcp?"+key+"="+xs(n)).Do(wire.MethodPing, `{}`))
	}
}

// declared tries a text in a host's query.
func declared(key string) func(*testing.T, *testkit.Bridge, int) string {
	return func(_ *testing.T, b *testkit.Bridge, n int) string { return dialled(b, "name=app&"+key+"="+xs(n)) }
}

func largeRequest(_ *testing.T, b *testkit.Bridge, n int) string {
	return failure(b.Sessionless("/mcp").Post(padded(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":"@"}}`, n)).Next())
}

func largeAnswer(_ *testing.T, b *testkit.Bridge, n int) string {
	h := b.Host("name=app", "t")
	s := b.Sessionless("/mcp").Call("app_t")
	h.Write(padded(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"x":"@"}}`, h.Expect(call).ID), n))
	return failure(s.Next())
}

func TestMessages(t *testing.T) {
	const ping = `"id":1,"method":"ping",`
	small := attach.Options{MaxMessage: 100 * kib}
	check(t, []edge{
		{name: "size", limit: 32 * mib, past: "32 MiB", try: largeRequest},
		{name: "size that was set", limit: 100 * kib, past: "too_large", try: largeRequest, settings: small},
		{name: "size of an answer that was set", limit: 100 * kib, past: "too_large", try: largeAnswer, settings: small},
		{name: "nesting", limit: 500, past: "too_deep", try: posted(func(n int) string {
			return ping + `"params":{"x":` + strings.Repeat("[", n-2) + strings.Repeat("]", n-2) + "}"
		})},
		{name: "keys in the envelope", limit: 1024, past: "1024", try: posted(func(n int) string { return ping + series(n-3, `"k#":0`, ",") })},
		{
			name:  "keys in the params",
			limit: 1024,
			past:  "1024",
			try:   posted(func(n int) string { return ping + `"params":{` + series(n, `"k#":0`, ",") + "}" }),
		},
		{
			name:  "keys in _meta",
			limit: 1024,
			past:  "1024",
			try:   posted(func(n int) string { return ping + `"params":{"_meta":{` + series(n, `"k#":0`, ",") + "}}" }),
		},
		{name: "keys in a result", limit: 1024, past: "1024", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			h := b.Host("name=app", "t")
			s := b.Sessionless("/mcp").Call("app_t")
			h.Reply(h.Expect(call), "{%s}", series(n, `"k#":0`, ","))
			return failure(s.Next())
		}},
		{
			name:  "an id, with its quotes",
			limit: 1024,
			past:  "1024",
			try:   posted(func(n int) string { return `"method":"ping","id":` + padded(`"@"`, n) }),
		},
		{name: "a method, with its quotes", limit: 1024, past: "1024", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			pipe(t, b, attach.Host{Name: "app"}, agree)
			return failure(b.Sessionless("/mcp/app").Do(xs(n-2), `{}`))
		}},
		{name: "a session ID in the query", limit: 256, past: "256", try: queried("session")},
		{name: "a session ID in the header", limit: 256, past: "256", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			return failure(b.Sessionless("/mcp").Post(`{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Mcpbridge-Session", xs(n)).Next())
		}},
		{name: "a session ID in _meta", limit: 256, past: "256", try: posted(func(n int) string {
			return ping + fmt.Sprintf(`"params":{"_meta":{%q:%q}}`, wire.MetaSession, xs(n))
		})},
		{name: "a claimed session ID", limit: 256, past: "4403", try: declared("session")},
		{name: "an instance", limit: 256, past: "4403", try: declared("instance")},
		{name: "a title", limit: 256, past: "4403", try: declared("title")},
		{
			name:  "a host's name",
			limit: 32,
			past:  "4403",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return dialled(b, "name="+xs(n)) },
		},
		{name: "a host's location", limit: 4096, past: "4403", try: declared("location")},
		{name: "an agent's location", limit: 4096, past: "4096", try: queried("location")},
		{name: "a token", limit: 16384, past: "16384", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			if _, err := bridge.New(b.Registry, bridge.Options{Token: xs(n)}); err != nil {
				return err.Error()
			}
			long := testkit.Start(t, attach.Options{}, bridge.Options{Token: xs(n)})
			return failure(long.Sessionless("/mcp").Post(`{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Authorization", "Bearer "+xs(n)).Next())
		}},
	})
}
