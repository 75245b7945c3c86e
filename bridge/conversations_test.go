package bridge_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// sessionSeen calls app_t with this _meta and these headers, and returns the session that the host is told.
func sessionSeen(h *testkit.ScriptedHost, a *testkit.Agent, meta string, headers ...string) string {
	s := a.Post(`{"jsonrpc":"2.0","id":"s","method":"tools/call","params":{"name":"app_t","_meta":`+meta+`}}`, headers...)
	return h.Serve(s).Meta.Get(wire.MetaSession).Text()
}

func TestAgentsOwnIDIsItsSessionUnlessOneIsNamed(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Sessionless("/mcp")
		for _, key := range []string{"sessionId", "threadId", "sessionID", "vscode.conversationId", "openai/session", "agent-session-id"} {
			testkit.Equal(t, sessionSeen(h, a, fmt.Sprintf(`{%q:"own"}`, key), mcphttp.AgentConversation, "stdio-1"), "own")
		}
		testkit.Equal(t, sessionSeen(h, a, `{"threadId":"subagent","sessionId":"own"}`), "own")
		testkit.Equal(t, sessionSeen(h, a, `{}`, mcphttp.AgentConversation, "stdio-1"), "stdio-1")
		testkit.Equal(t, sessionSeen(h, a, `{"sessionId":"own","ai.opencode/sessionID":"named"}`), "named")
		testkit.Equal(t, sessionSeen(h, a, `{"sessionId":"own"}`, mcphttp.AgentSession, "named"), "named")
		testkit.Equal(t, sessionSeen(h, b.Sessionless("/mcp?session=named"), `{"sessionId":"own"}`), "named")
		for _, unfit := range []string{`7`, `""`, `"a\nb"`, `"` + strings.Repeat("x", 257) + `"`} {
			testkit.Contains(t, sessionSeen(h, a, `{"sessionId":`+unfit+`}`), "credential-")
		}
	})
}

func TestAgentsOwnIDNeitherFailsNorEscapesATokensSessions(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		h := w.Host("name=app", "t")
		as := func(sessions string) *testkit.Agent {
			return w.Sessionless("/mcp?as=" + w.mint(testkit.Token, `{"call":{"tools":["*"],"sessions":`+sessions+`}}`))
		}
		testkit.Equal(t, sessionSeen(h, as(`["ada"]`), `{"sessionId":"bob"}`, mcphttp.AgentConversation, "stdio-1"), "ada")
		ada := as(`["ada/*"]`)
		testkit.Equal(t, sessionSeen(h, ada, `{"sessionId":"ada/1"}`), "ada/1")
		outside := sessionSeen(h, ada, `{"sessionId":"bob"}`)
		testkit.Contains(t, outside, "conversation-")
		testkit.Equal(t, sessionSeen(h, ada, `{}`, mcphttp.AgentConversation, "bob"), outside)
		testkit.Equal(t, sessionSeen(h, ada, `{"sessionId":"eve"}`) == outside, false)
		testkit.Equal(t, sessionSeen(h, as(`["ada/*"]`), `{"sessionId":"bob"}`) == outside, false)
	})
}

func TestAgentReachesTheHostOfItsProject(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		hosts := map[string]*testkit.ScriptedHost{}
		for _, location := range []string{"/src/shop/api", "/src/shop/", "file:///src/my%20blog", `C:\Src\Game`} {
			hosts[location] = b.Host("name=app&location="+url.QueryEscape(location), "t")
		}
		in := func(paths ...string) *testkit.Agent {
			return b.Agent("/mcp?"+url.Values{"project": paths}.Encode(), `{}`)
		}
		for project, location := range map[string]string{
			"/src/shop": "/src/shop/", "/src/shop/web/src": "/src/shop/", "/src/shop/api/v1": "/src/shop/api", "/src/shop/api2": "/src/shop/",
			"/src/my blog/posts": "file:///src/my%20blog", "c:/src/game/art": `C:\Src\Game`,
		} {
			testkit.Equal(t, hosts[location].Serve(in(project).Call("app_t")).Meta.Get(wire.MetaLocation).Text(), project)
		}
		hosts["/src/shop/"].Serve(in("/link/to/it", "/src/shop").Call("app_t"))
		hosts["/src/shop/api"].Serve(b.Agent("/mcp?project=/src/shop&location=/src/shop/api", `{}`).Call("app_t"))

		for _, project := range []string{"/src", "/src/shopping", "/src/shop/../other"} {
			testkit.Equal(t, in(project).Tools(), []string{})
			testkit.Failed(t, in(project).Call("app_t").Next(), "not_connected", "no", "only for other projects")
		}
		anywhere, staging := b.Host("name=app", "t"), b.Host("name=db&location=staging", "t")
		anywhere.Serve(in("/src").Call("app_t"))
		hosts["/src/shop/"].Serve(in("/src/shop").Call("app_t"))
		staging.Serve(in("/src/shop").Call("db_t"))
		testkit.Failed(t, b.Sessionless("/mcp?project=shop").Call("app_t").Next(), "bad_query", "no", "absolute path")
		testkit.Failed(t, b.Agent("/mcp", `{}`).Call("app_t").Next(), "ambiguous_location", "no")
	})
}

func TestPatternReadsFromTheHostOfItsProject(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		shop, blog := w.join("shop", "name=app&location=/src/shop"), w.join("blog", "name=app&location=/src/blog")
		a := w.Agent("/mcp?session=s&project=/src/shop/web", `{}`)
		w.own(a, "create_pattern", `{"name":"p","event":"app.tick"}`)
		w.settle()
		blog.emit()
		shop.emit()
		time.Sleep(time.Minute)
		w.settle()
		detail := w.own(a, "inspect_pattern", `{"name":"p"}`).Body.Get("structuredContent")
		testkit.Equal(t, []string{string(detail.Get("counts", "matched")), detail.Get("location").Text()}, []string{"1", "/src/shop/web"})
		testkit.Equal(t, strings.Contains(string(detail), "blog"), false)
	})
}

func startWait(w *team, agent string) *testkit.Stream {
	a := w.Stateless("/mcp", `{}`)
	s := a.Start(call, `{"name":"bridge_wait_for_event","arguments":{"name":"app.tick","timeoutMs":900000},"_meta":{%q:{"name":%q}}}`,
		wire.MetaClientInfo, agent)
	w.settle()
	return s
}

func TestWaitReturnsItsCursorBeforeItsAgentGivesUp(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		w.join("a", "name=app")
		for agent, seconds := range map[string]float64{"codex-mcp-client": 280, "gemini-cli-mcp-client": 580, "another": 900} {
			began := time.Now()
			result := startWait(w, agent).Next().Body.Get("structuredContent")
			testkit.Equal(t, time.Since(began).Round(10*time.Second).Seconds(), seconds)
			testkit.Equal(t, []bool{result.Get("timedOut").IsTrue(), result.Get("cursor").Text() != ""}, []bool{true, true})
		}
	})
}

func TestWaitThatAShutdownEndsHasNotTimedOut(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		w.join("a", "name=app")
		s := startWait(w, "another")
		testkit.Check(t, w.Shutdown(context.Background()))
		result := s.Next().Body.Get("structuredContent")
		testkit.Contains(t, string(result), `"timedOut":false`, `"interrupted":true`, "shutting down")
		testkit.Equal(t, result.Get("cursor").Text() != "", true)
	})
}

// liveSessions returns the rows of GET /api/sessions.
func liveSessions(w *team, token string) wire.Raw {
	synctest.Wait()
	status, list := w.api(token, "GET", "/api/sessions", "")
	testkit.Equal(w.t, status, http.StatusOK)
	return list.Get("sessions")
}

func listsLiveConversations(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		h, token := w.Host("name=app&instance=tab", "t"), w.mint(testkit.Token, callsAll)
		codex := w.Agent("/mcp?directory=/src/shop", `{}`)
		stream := codex.Get("")
		pin := `{"name":"bridge_use_host","arguments":{"name":"app","instance":"tab"},"_meta":{"sessionId":"chat"}}`
		testkit.Check(t, codex.Do(call, "%s", pin).Err())
		time.Sleep(time.Second)
		sessionSeen(h, codex, `{"sessionId":"chat"}`)
		row := liveSessions(w, testkit.Token).Items()[0]
		testkit.JSON(t, row.Object().Without("lastSeen").Raw(), fmt.Sprintf(`{"session":"chat","principal":"default","shared":false,
			"agent":"a","directory":"/src/shop","calls":2,"lastTool":"app_t","lastCall":%s,
			"pins":[{"host":"app","instance":"tab"}]}`, wire.Marshal(time.Now())))

		time.Sleep(time.Second)
		shared := sessionSeen(h, w.Sessionless("/mcp?as="+token), `{}`)
		testkit.Equal(t, testkit.Texts(liveSessions(w, testkit.Token), "session"), []string{shared, "chat"})
		testkit.Equal(t, testkit.Texts(liveSessions(w, token), "session"), []string{shared})
		testkit.Equal(t, liveSessions(w, token).Items()[0].Get("shared").IsTrue(), true)
		testkit.Equal(t, len(liveSessions(w, w.admin("acme")).Items()), 0)

		time.Sleep(conversation.Idle)
		testkit.Equal(t, testkit.Texts(liveSessions(w, testkit.Token), "session"), []string{"chat"})
		stream.Cut()
		testkit.Equal(t, len(liveSessions(w, testkit.Token).Items()), 0)
	})
}

func TestAPIListsTheLiveConversations(t *testing.T) { listsLiveConversations(t) }

func TestAPIListsTheLiveConversationsOfAllNodes(t *testing.T) {
	testkit.OnCluster(t)
	listsLiveConversations(t)
}
