package eventlog_test

import (
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestSubscriberThatNamesAnInstanceGetsOnlyItsEvents(t *testing.T) {
	for name, c := range map[string]struct{ host, agent string }{
		"plain":                 {"", ""},
		"at a location":         {"&location=/work", "&location=/work"},
		"that claims a session": {"&session=chat", "&session=chat"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
				older := attachSource(b, "&instance=older"+c.host, "push")
				newer := attachSource(b, "&instance=newer"+c.host, "push")
				anyone := b.Stateless("/mcp?"+c.agent, `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
				newer.accept(t, "null", `"cursor":"c0"`)
				chooser := b.Stateless("/mcp/app?instance=older"+c.agent, `{}`).Start(wire.MethodStreamEvents, `{"name":"tick"}`)
				older.accept(t, "null", `"cursor":"c0"`)
				testkit.Equal(t, story(chooser)+" "+story(anyone), "active active")
				older.emit(1)
				newer.emit(2)
				testkit.Equal(t, story(chooser), "1")
				testkit.Equal(t, story(anyone), "2")

				older.Leave()
				synctest.Wait()
				newer.emit(3)
				testkit.Equal(t, story(chooser), "")
				testkit.Equal(t, story(anyone), "3")
			})
		})
	}
}

func TestCursorOfAnotherInstanceLeavesAGapAndNoneOfItsEvents(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		first := attachSource(b, "&instance=first", "push")
		second := attachSource(b, "&instance=second", "push")
		ofFirst := startPoller(t, b.Stateless("/mcp?instance=first", `{}`), func() { first.accept(t, "null", `"cursor":"c0"`) })
		ofSecond := startPoller(t, b.Stateless("/mcp?instance=second", `{}`), func() { second.accept(t, "null", `"cursor":"c0"`) })
		first.emit(1)
		ofSecond.cursor = ofFirst.cursor
		testkit.Equal(t, ofSecond.story(""), "gap:rerouted")
		second.emit(2)
		testkit.Equal(t, ofSecond.story(""), "2")
		testkit.Equal(t, ofFirst.story(""), "1")
	})
}

func TestNamedInstanceOutranksAPin(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		named := attachSource(b, "&instance=named&session=chat", "push")
		attachSource(b, "&instance=pinned&session=chat", "push")
		pin := b.Stateless("/mcp?session=chat", `{}`).
			Do(wire.MethodCallTool, `{"name":"bridge_use_host","arguments":{"name":"app","instance":"pinned"}}`)
		testkit.Check(t, pin.Err())
		testkit.Equal(t, pin.Body.Get("isError").IsTrue(), false)
		s := b.Stateless("/mcp?session=chat&instance=named", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
		named.accept(t, "null", `"cursor":"c0"`)
		testkit.Equal(t, story(s), "active")
		named.emit(1)
		testkit.Equal(t, story(s), "1")
	})
}

func TestWebhookKeepsTheInstanceThatItsSubscriberNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startReceiver(t)
		b := r.bridge("")
		older := attachSource(b, "&instance=older", "push")
		newer, _ := subscribed(t, b, "&instance=newer")
		const request = `{"name":"app.tick","delivery":{"mode":"webhook","url":%q,"secret":%q}}`
		s := b.Stateless("/mcp?instance=older", `{}`).Start(wire.MethodSubscribeHook, request, hookURL, secret)
		older.accept(t, "null", `"cursor":"c0"`)
		testkit.Check(t, s.Next().Err())
		newer.emit(1)
		older.emit(2)
		testkit.Equal(t, r.story(), "2")
	})
}
