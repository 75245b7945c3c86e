package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestResourcesOfTwoHostsDoNotCollideAndLinksReadBack(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		script := testkit.Script{Lists: map[string][]string{
			"tools":             {`{"name":"t","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://view/main"}}}`},
			"prompts":           {`{"name":"p"}`},
			"resources":         {`{"name":"r","uri":"file:///a"}`},
			"resourceTemplates": {`{"name":"r","uriTemplate":"file:///{path}"}`},
		}}
		b.Scripted("name=one", script)
		h, a := b.Scripted("name=two", script), b.Agent("/mcp", `{}`)
		testkit.Equal(
			t,
			testkit.Texts(a.Do("resources/list", `{}`).Body.Get("resources"), "uri"),
			[]string{"mcpbridge://one/file:///a", "mcpbridge://two/file:///a"},
		)
		readBack := func(uri wire.Raw, want string) {
			t.Helper()
			s, m := a.Start("resources/read", `{"uri":%s}`, uri), h.Expect("resources/read")
			testkit.Equal(t, m.Body.Get("uri").Text(), want)
			h.Reply(m, `{"contents":[{"uri":%q,"text":"x"}]}`, want)
			testkit.Equal(t, s.Next().Body.Get("contents").Items()[0].Get("uri"), uri)
		}
		app := ofHosts(a.Do("tools/list", `{}`).Body.Get("tools")).Items()[1].Get("_meta", "ui", "resourceUri")
		testkit.Equal(t, app.Text(), "ui://two/view/main")
		readBack(app, "ui://view/main")

		s := a.Call("two_t")
		h.Reply(h.Expect(call), `{"content":[{"type":"resource_link","uri":"a://b?c#d"},{"type":"resource","resource":{"uri":"e://f"}}]}`)
		blocks := s.Next().Body.Get("content").Items()
		readBack(blocks[0].Get("uri"), "a://b?c#d")
		readBack(blocks[1].Get("resource", "uri"), "e://f")
		s = a.Start("prompts/get", `{"name":"two_p"}`)
		h.Reply(h.Expect("prompts/get"), `{"messages":[{"content":{"type":"resource_link","uri":"g://h"}}]}`)
		readBack(s.Next().Body.Get("messages").Items()[0].Get("content", "uri"), "g://h")

		template := a.Do("resources/templates/list", `{}`).Body.Get("resourceTemplates").Items()[1].Get("uriTemplate")
		readBack(wire.String(strings.Replace(template.Text(), "{path}", "x/y", 1)), "file:///x/y")
		a.Start("completion/complete", `{"ref":{"type":"ref/resource","uri":%s}}`, template)
		testkit.Equal(t, h.Expect("completion/complete").Body.Get("ref", "uri").Text(), "file:///{path}")
		testkit.Failed(t, a.Do("resources/read", `{"uri":"file:///a"}`), "unknown_resource", "no", "mcpbridge://<host>/<uri>")
	})
}

func TestMissingResourceHasTheCodeOfTheAgentsRevision(t *testing.T) {
	for revision, code := range map[string]int{wire.Stateful: -32002, wire.Stateless: -32602} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision})
			for a, want := range map[*testkit.Agent]int{b.Agent("/mcp", `{}`): -32002, b.Stateless("/mcp", `{}`): -32602} {
				s := a.Start("resources/read", `{"uri":"mcpbridge://app/a://b"}`)
				h.Send(`"id":%s,"error":{"code":%d,"message":"no","data":{"uri":"a://b"}}`, h.Expect("resources/read").ID, code)
				testkit.JSON(t, s.Next().Error, fmt.Sprintf(`{"code":%d,"message":"no","data":{"uri":"mcpbridge://app/a://b"}}`, want))
			}
		})
	}
}

func TestSubscriptionIsSharedAndMovesToTheNextHost(t *testing.T) {
	const uri = `{"uri":"mcpbridge://app/a://b"}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, one, two := b.Host("name=app"), b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		first, second, bystander := one.Get(""), two.Get(""), b.Agent("/mcp", `{}`).Get("")
		for _, a := range []*testkit.Agent{one, two} {
			s := a.Start("resources/subscribe", uri)
			h.Reply(h.Expect("resources/subscribe"), `{}`)
			testkit.Check(t, s.Next().Err())
		}
		update := func(h *testkit.ScriptedHost) { h.Send(`"method":%q,"params":{"uri":"a://b"}`, updated) }
		update(h)
		testkit.JSON(t, first.Expect(updated).Payload(), uri)
		second.Expect(updated)
		bystander.Quiet()

		testkit.Check(t, one.Do("resources/unsubscribe", uri).Err())
		testkit.JSON(t, h.Expect(wire.MethodUnsubscribed).Body.Raw(), `{"uri":"a://b"}`)
		h.Quiet()
		update(h)
		second.Expect(updated)
		first.Quiet()

		h.Leave()
		h = b.Host("name=app")
		h.Reply(h.Expect("resources/subscribe"), `{}`)
		notices := second.Drain()
		testkit.JSON(t, notices[len(notices)-1].Payload(), uri) // it may have changed in between
		update(h)
		second.Expect(updated)
		b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", two.Session)
		h.Expect("resources/unsubscribe")
	})
}

func TestListenGetsOnlyWhatItAskedFor(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision})
			s := b.Stateless("/mcp", `{}`).Start("subscriptions/listen",
				`{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["mcpbridge://app/a://b","mcpbridge://gone/x"],"odd":true}}`)
			if revision == wire.Stateful {
				h.Reply(h.Expect("resources/subscribe"), `{}`)
			}
			const tagged = `"_meta":{"io.modelcontextprotocol/subscriptionId":1}}`
			testkit.JSON(
				t,
				s.Expect(wire.MethodAcknowledged).Payload(),
				`{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["mcpbridge://app/a://b"]},`+tagged,
			)
			h.Change(catalog.Prompts, `{"name":"p"}`)
			h.Change(catalog.Tools, "t")
			testkit.JSON(t, s.Expect(toolsChanged).Payload(), `{`+tagged)
			h.Send(`"method":%q,"params":{"uri":"a://other"}`, updated)
			h.Send(`"method":%q,"params":{"uri":"a://b"}`, updated)
			testkit.JSON(t, s.Expect(updated).Payload(), `{"uri":"mcpbridge://app/a://b",`+tagged)
			time.Sleep(time.Hour)
			s.Quiet()
			s.Cut()
			h.Expect(map[string]string{wire.Stateful: "resources/unsubscribe", wire.Stateless: canceled}[revision])
		})
	}
}
