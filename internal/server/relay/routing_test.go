package relay_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const named = `{"name":%q,"_meta":{"ai.opencode/sessionID":%q}}`

func TestSessionComesFromMetaThenHeaderThenQueryThenIsDerived(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		session := func(s *testkit.Stream) string { return h.Serve(s).Meta.Get(wire.MetaSession).Text() }
		const plain = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`
		a := b.Agent("/mcp?session=query", `{}`)
		testkit.Equal(t, session(a.Start(call, named, "app_t", "meta")), "meta")
		testkit.Equal(t, session(a.Post(plain, "Mcpbridge-Session", "header")), "header")
		testkit.Equal(t, session(a.Post(plain)), "query")

		one, other := b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		derived := session(one.Call("app_t"))
		testkit.Equal(t, session(one.Call("app_t")), derived)
		byCredential := session(b.Stateless("/mcp", `{}`).Call("app_t"))
		testkit.Equal(t, session(b.Sessionless("/mcp").Call("app_t")), byCredential)
		if derived == session(other.Call("app_t")) || strings.Contains(derived, one.Session) || strings.Contains(byCredential, testkit.Token) {
			t.Fatalf("the derived sessions %q and %q are shared or give a secret away", derived, byCredential)
		}
		testkit.Failed(t, a.Do(call, `{"name":"app_t","_meta":{"ai.opencode/sessionID":7}}`), "invalid_params", "no", "string")
		testkit.Failed(t, a.Do(call, named, "app_t", strings.Repeat("s", 257)), "invalid_params", "no", "256")
	})
}

func TestBridgeWritesItsOwnMetaAndPassesTheRest(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		m := h.Serve(b.Stateless("/mcp?location=/w&session=s", `{}`).Start(call,
			`{"name":"app_t","_meta":{"mcpbridge/caller":"root","MCPBridge/location":"/etc","mcpbridge/x":1,"traceparent":"00-1"}}`))
		testkit.JSON(t, m.Meta.Without(wire.MetaCall).Raw(),
			`{"ai.opencode/sessionID":"s","mcpbridge/caller":"default","mcpbridge/location":"/w","traceparent":"00-1"}`)
	})
}

func TestNewestHostServesAndThePreviousTakesOver(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		older, newer := b.Host("name=app", "t", "old"), b.Host("name=app", "t", "new")
		a := b.Agent("/mcp", `{}`)
		changes := a.Get("")
		testkit.Equal(t, a.Tools(), []string{"app_t", "app_new"})
		newer.Serve(a.Call("app_t"))
		newer.Leave()
		changes.Expect(toolsChanged)
		testkit.Equal(t, a.Tools(), []string{"app_t", "app_old"})
		older.Serve(a.Call("app_t"))
		older.Cut()
		synctest.Wait()
		testkit.Equal(t, a.Tools(), []string{})
		testkit.Failed(t, a.Call("app_t").Next(), "not_connected", "no", `"app"`)
	})
}

func TestClaimingHostGetsOnlyItsSessions(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		one, two := b.Host("name=app&session=1", "t", "mine"), b.Host("name=app&session=2&session=3", "t")
		none := b.Host("name=app&session=", "t")
		a := b.Agent("/mcp", `{}`)
		one.Serve(a.Start(call, named, "app_t", "1"))
		two.Serve(a.Start(call, named, "app_t", "3"))
		testkit.Failed(t, a.Do(call, named, "app_t", "4"), "not_claimed", "no")
		testkit.Equal(t, a.Tools(), []string{"app_t", "app_mine"})
		testkit.Equal(t, b.Agent("/mcp?session=2", `{}`).Tools(), []string{"app_t"})
		testkit.Equal(t, b.Agent("/mcp?session=4", `{}`).Tools(), []string{})

		open := b.Host("name=app", "t")
		open.Serve(a.Start(call, named, "app_t", "4"))
		one.Serve(a.Start(call, named, "app_t", "1"))

		none.Send(`"method":%q,"params":{"sessions":["1"]}`, wire.MethodClaim)
		synctest.Wait()
		none.Serve(a.Start(call, named, "app_t", "1"))
		one.Send(`"method":%q,"params":{"focused":true}`, wire.MethodClaim)
		synctest.Wait()
		one.Serve(a.Start(call, named, "app_t", "1"))

		open.Send(`"method":%q,"params":{"sessions":[]}`, wire.MethodClaim)
		synctest.Wait()
		testkit.Failed(t, a.Do(call, named, "app_t", "4"), "not_claimed", "no")
		two.Send(`"method":%q,"params":{"sessions":"2"}`, wire.MethodClaim)
		testkit.Equal(t, two.Closed().Code, 4403)
	})
}

func TestLocationsLimitTheViewAndAmbiguityIsAnError(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		x, anywhere := b.Host("name=app&location=/x", "t"), b.Host("name=app", "t")
		b.Host("name=other&location=/y", "t")
		testkit.Equal(t, b.Agent("/mcp?location=/x", `{}`).Tools(), []string{"app_t"})
		x.Serve(b.Agent("/mcp?location=/x", `{}`).Call("app_t"))
		anywhere.Serve(b.Agent("/mcp?location=/x/", `{}`).Call("app_t"))
		testkit.Failed(t, b.Agent("/mcp?location=/x", `{}`).Call("other_t").Next(), "not_connected", "no")

		b.Host("name=app&location=/y", "t")
		everywhere := b.Agent("/mcp", `{}`)
		testkit.Equal(t, everywhere.Tools(), []string{"app_t", "other_t"})
		testkit.Failed(t, everywhere.Call("app_t").Next(), "ambiguous_location", "no", "/x, /y")
	})
}

func TestPinnedSessionNeverFallsBack(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		first, second := b.Host("name=app&instance=1&title=First", "t"), b.Host("name=app&instance=2", "t")
		b.Host("name=app&instance=3&session=theirs", "t")
		a, other := b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		use := func(arguments string) wire.Object {
			return a.Do(call, `{"name":"bridge_use_host","arguments":%s}`, arguments).Body
		}
		testkit.JSON(t, use(`{"name":"app","instance":"1"}`).Get("structuredContent", "hosts"), `[
			{"name":"app","instance":"2","state":"ready","serves":false,"pinned":false,"tools":["app_t"],"instructions":"be brief"},
			{"name":"app","instance":"1","title":"First","state":"ready","serves":true,"pinned":true,"tools":["app_t"],"instructions":"be brief"}]`)
		first.Serve(a.Call("app_t"))
		second.Serve(other.Call("app_t"))
		for _, wrong := range []string{`{"name":"app","instance":"3"}`, `{"name":"app","instance":1}`, `{"name":"app","id":"1"}`, `{}`} {
			testkit.JSON(t, use(wrong).Get("isError"), `true`)
		}
		first.Leave()
		synctest.Wait()
		testkit.Failed(t, a.Call("app_t").Next(), "pinned_host_gone", "no", "bridge_use_host")
		use(`{"name":"app"}`)
		second.Serve(a.Call("app_t"))
	})
}

func TestCallsWaitForAReloadingHostButNotForEver(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		fallback, h := b.Host("name=app", "t"), b.Host("name=app&instance=tab", "t")
		a := b.Agent("/mcp", `{}`)
		h.Cut()
		synctest.Wait()
		testkit.Equal(t, b.Hosts()[0].State, "reloading")
		waiting := a.Call("app_t")
		time.Sleep(routing.ReloadWait - time.Second)
		fallback.Quiet()
		h = b.Host("name=app&instance=tab", "t")
		h.Serve(waiting)

		again := b.Host("name=app&instance=tab", "t")
		testkit.Equal(t, h.Closed().Code, 4409)
		again.Cut()
		synctest.Wait()
		began := time.Now()
		fallback.Serve(a.Call("app_t"))
		testkit.Equal(t, time.Since(began), routing.ReloadWait)

		b.Host("name=app&instance=tab", "t").Leave()
		synctest.Wait()
		testkit.Equal(t, len(b.Hosts()), 1)
	})
}

func TestFilterHoldsForListsCallsAndDispatch(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?tools=fs_read*,*_ping&dispatch=1", `{}`)
		testkit.Equal(t, a.Tools(), []string{})
		h := b.Host("name=fs", "read_file", "write_file", "ping")
		b.Host("name=shell", "run")
		testkit.Equal(t, a.Tools(), []string{"fs_read_file", "fs_ping"})
		testkit.Equal(t, testkit.Texts(a.Call("bridge_list_tools").Next().Body.Get("structuredContent", "tools"), "name"), a.Tools())
		hosts := a.Call("bridge_list_hosts").Next().Body.Get("structuredContent", "hosts")
		testkit.Equal(t, testkit.Texts(hosts, "name"), []string{"fs"})
		testkit.Equal(t, testkit.Texts(hosts.Items()[0].Get("tools")), a.Tools())

		const dispatch = `{"name":"bridge_call_tool","arguments":{"name":%q,"arguments":{"n":9007199254740993}}}`
		testkit.JSON(t, h.Serve(a.Start(call, dispatch, "fs_read_file")).Body.Raw(), `{"name":"read_file","arguments":{"n":9007199254740993}}`)
		testkit.Failed(t, a.Do(call, dispatch, "fs_write_file"), "unknown_tool", "no", "filter")
		testkit.Failed(t, a.Call("fs_write_file").Next(), "unknown_tool", "no", "filter")
		testkit.Failed(t, b.Agent("/mcp", `{}`).Do(call, dispatch, "fs_read_file"), "unknown_tool", "no", "dispatch=1")

		testkit.Equal(t, testkit.Texts(a.Do("tools/list", `{}`).Body.Get("tools"), "name"),
			[]string{"bridge_list_hosts", "bridge_use_host", "bridge_list_tools", "bridge_call_tool", "fs_read_file", "fs_ping"})
		testkit.Failed(t, a.Do(call, dispatch, "bridge_list_events"), "unknown_tool", "no", "filter")
		testkit.Check(t, b.Agent("/mcp?tools=bridge_*", `{}`).Call("bridge_list_events").Next().Err())

		direct := b.Agent("/mcp/fs?tools=read*", `{}`)
		testkit.Equal(t, direct.Tools(), []string{"read_file"})
		testkit.Failed(t, direct.Call("write_file").Next(), "unknown_tool", "no")
		direct.Send(`"method":"tools/call","params":{"name":"write_file"}`)
		h.Quiet()
		for _, query := range []string{"dispatch=maybe", "session=a&session=b", "tools=a;b", "location=%zz"} {
			testkit.Failed(t, b.Sessionless("/mcp?"+query).Call("fs_ping").Next(), "bad_query", "no")
		}
	})
}

func TestAPIListsTheHosts(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		testkit.JSON(t, []byte(b.Request("GET", "/api/hosts", "").Body()), `{"hosts":[]}`)
		b.Host("name=app&location=/w&session=s&instance=i&title=%3Cb%3E", "t", `{"name":"bad"}`)
		host := wire.Raw(b.Request("GET", "/api/hosts", "").Body()).Get("hosts").Items()[0]
		testkit.JSON(
			t,
			host.Object().Without("since").Raw(),
			`{"name":"app","location":"/w","instance":"i","title":"<b>","claims":true,"sessions":["s"],
			"state":"ready","protocol":"2025-11-25","tools":["t"],"withheld":{"bad":"its inputSchema must have \"type\":\"object\""}}`,
		)
	})
}
