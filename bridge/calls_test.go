package bridge_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// callsShown returns the calls that a new console lists when it has switched errors on.
func callsShown(b *testkit.Bridge, pass string) wire.Raw {
	console := b.Open("/api/console", testkit.URL, pass)
	defer console.Cut()
	time.Sleep(2 * time.Second) // It has now heard from every node.
	console.Write(`{"do":"errors","on":true}`)
	return console.Next("answer").Get("calls")
}

func lastCall(b *testkit.Bridge) wire.Raw {
	calls := callsShown(b, b.Pass()).Items()
	return calls[len(calls)-1]
}

func TestCallsOnCluster(t *testing.T) {
	testkit.RunOnCluster(t, TestUserSeesOnlyTheirOwnErrors)
}

func TestErrorIsKeptBoundedAndSentOnlyToAConsoleThatAsks(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Sessionless("/mcp")
		text := func(s string) string { return fmt.Sprintf(`{"type":"text","text":%q}`, s) }
		long := strings.Repeat("é", activity.MaxError)
		for _, c := range []struct{ response, want string }{
			{`"result":{"isError":true,"content":[{"type":"image"},` + text("s3cret") + `,` + text("more") + `]}`, "s3cret\nmore"},
			{`"result":{"isError":true,"content":[],"structuredContent":{"s3cret":1.50}}`, `{"s3cret":1.50}`},
			{`"result":{"isError":true,"content":[` + text(long) + `,` + text(long) + `]}`, long[:activity.MaxError] + "…"},
			{`"result":{"content":[` + text("s3cret") + `]}`, ""},
			{`"error":{"code":-32602,"message":"s3cret","data":{"field":"path"}}`, "s3cret\n" + `{"field":"path"}`},
		} {
			s := agent.Call("app_t")
			h.Send(`"id":%s,%s`, h.Expect(call).ID, c.response)
			s.Next()
			testkit.Equal(t, lastCall(b).Get("hostError").Text(), c.want)
		}
		testkit.JSON(t, lastCall(b).Get("code"), "-32602")

		asking, other := b.Console(), b.Console()
		asking.Command(`"do":"errors","on":true`)
		other.Write(`{"do":"arguments","on":true}`)
		asking.Write(`{"do":"errors","on":false}`)
		for _, console := range []*testkit.Socket{other, asking} {
			testkit.Equal(t, testkit.Texts(console.Next("answer").Get("calls"), "hostError"), make([]string, 5))
		}
	})
}

func TestUserSeesOnlyTheirOwnErrors(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		tokens := map[string]string{"ada": w.user("ada"), "bob": w.user("bob"), "nobody": testkit.Token}
		h := w.Host("name=wiki", "t")
		for name, token := range tokens {
			s := w.in(token, "same").Call("wiki_t")
			h.Reply(h.Expect(call), `{"isError":true,"content":[{"type":"text","text":%q}]}`, name)
			s.Next()
		}
		for _, name := range []string{"ada", "bob"} {
			testkit.Equal(t, testkit.Texts(callsShown(w.Bridge, w.pass(tokens[name])), "hostError"), []string{name})
		}
		testkit.Equal(t, len(callsShown(w.Bridge, w.Pass()).Items()), 3)
		testkit.Equal(t, len(callsShown(w.Bridge, w.pass(w.admin("acme"))).Items()), 0)
	})
}

func TestOnlyALaptopsBridgeIsLocal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		isLocal := func(b *testkit.Bridge) bool { return b.Console().Get("local").IsTrue() }
		testkit.Equal(t, isLocal(testkit.Start(t, attach.Options{}, bridge.Options{})), true)
		testkit.Equal(t, isLocal(testkit.Start(t, attach.Options{}, bridge.Options{PublicURL: publicURL})), false)
		testkit.Equal(t, isLocal(testkit.NewCluster(t, attach.Options{}).Add().Bridge), false)
	})
}

func TestCallSaysWhyItsHostWasChosen(t *testing.T) {
	for _, c := range []struct {
		hosts       []string // the first is the one to be chosen
		agent, tool string
		pins        bool
		why         string
	}{
		{hosts: []string{""}, why: "It is the only host of this name that the conversation can use."},
		{hosts: []string{"", ""}, why: "Of several that fit equally, it was the last to attach or to get the focus."},
		{hosts: []string{"", ""}, pins: true, why: "The conversation is pinned to it."},
		{hosts: []string{"&session=s", "&session=*", ""}, why: "It claims this conversation."},
		{hosts: []string{"&session=*", ""}, why: "It claims this conversation with a wildcard."},
		{hosts: []string{"&location=x", ""}, agent: "/mcp?location=x&", why: "It is at the agent's location."},
		{
			hosts: []string{"&location=/a/b", "&location=/a"}, agent: "/mcp?project=/a/b/c&",
			why: "Its directory is the nearest around the agent's project.",
		},
		{
			hosts: []string{"&session=s", "&session=s"},
			why:   "It claims this conversation. Of several that fit equally, it was the last to attach or to get the focus.",
		},
		{hosts: []string{"", ""}, agent: "/mcp/app?instance=0&", tool: "t", why: "The caller named this instance."},
		{hosts: []string{"&as=USER", ""}, agent: "/mcp?as=USER&", why: "It is the user's own host."},
	} {
		runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
			asUser := strings.NewReplacer("USER", w.user("ada")).Replace
			for i, query := range slices.Backward(c.hosts) {
				w.join(fmt.Sprint("tab", i), asUser(fmt.Sprintf("name=app&instance=%d%s", i, query)))
			}
			agent := w.Sessionless(asUser(cmp.Or(c.agent, "/mcp?")) + "session=s")
			if c.pins {
				w.do(agent, call, `{"name":"bridge_use_host","arguments":{"name":"app","instance":"0"}}`)
			}
			testkit.Equal(t, w.from(agent, cmp.Or(c.tool, "app_t")), "tab0")
			shown := lastCall(w.Bridge)
			testkit.Equal(t, shown.Get("why").Text(), c.why)
			testkit.Equal(t, []string{shown.Get("instance", "id").Text(), shown.Get("instance", "title").Text()}, []string{"0", "tab0"})
		})
	}
}

func TestCallSaysWhereItsTimeWentEvenWhileItRuns(t *testing.T) {
	slowHook := func(context.Context, attach.Request) error {
		time.Sleep(time.Second)
		return nil
	}
	testkit.RunWith(t, attach.Options{Authorize: slowHook}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		agent, console := b.Agent("/mcp", `{"elicitation":{}}`), b.Console()
		b.Host("name=app&instance=tab", "t").Cut()
		synctest.Wait()
		s := agent.Call("app_t")
		testkit.Equal(t, console.Get("calls").Items()[0].Get("instance").Exists(), false)

		time.Sleep(1800 * time.Millisecond) // That makes 2 seconds with the console's first look.
		h := b.Host("name=app&instance=tab", "t")
		request := h.Expect(call)
		running := lastCall(b)
		testkit.Equal(t, []string{running.Get("outcome").Text(), running.Get("instance", "id").Text()}, []string{"running", "tab"})

		h.Send(`"id":1,"method":%q,"params":{"message":"Sure?","requestedSchema":{}}`, elicit)
		agent.Reply(s.Expect(elicit), `{"action":"decline"}`)
		h.Next()
		h.Reply(request, `{"content":[]}`)
		s.Next()
		ended := lastCall(b)
		for field, want := range map[string]string{"routedMillis": "2000", "sentMillis": "3000", "millis": "5000", "questions": "1"} {
			testkit.Equal(t, field+" "+string(ended.Get(field)), field+" "+want)
		}
	})
}

func TestCallThatIsNotAdmittedIsListed(t *testing.T) {
	testkit.RunWith(t, attach.Options{Limits: attach.Limits{Calls: 1}}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Sessionless("/mcp")
		first := agent.Call("app_t")
		synctest.Wait()
		agent.Call("app_t").Status()
		h.Serve(first)
		agent.Start(call, `{"name":"app_t","_meta":{%q:1}}`, wire.MetaSession).Status()
		calls := callsShown(b, b.Pass())
		testkit.Equal(t, testkit.Texts(calls, "outcome")[:2], []string{"ok", "busy"})
		testkit.Contains(t, testkit.Texts(calls, "message")[2], "must be a string")
	})
}

func TestCallAcrossNodesIsExplainedOnAThird(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		hosts, agents, consoles := cluster.Add(), cluster.Add(), cluster.Add()
		h := hosts.Host("name=app&instance=tab", "t")
		s := agents.Sessionless("/mcp").Call("app_t")
		h.Reply(h.Expect(call), `{"isError":true,"content":[{"type":"text","text":"no such file"}]}`)
		s.Next()
		shown := lastCall(consoles.Bridge)
		testkit.Equal(t, []string{shown.Get("hostError").Text(), shown.Get("instance", "id").Text()}, []string{"no such file", "tab"})
		testkit.Contains(t, shown.Get("why").Text(), "only host")
		testkit.Equal(t, shown.Get("node").Text(), node.Of(agents.Registry).ID)
		testkit.Equal(t, shown.Get("instance", "node").Text(), node.Of(hosts.Registry).ID)
	})
}
