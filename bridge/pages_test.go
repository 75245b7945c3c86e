package bridge_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// tabOf attaches a host named app with a token for one user's sessions.
func (w *team) tabOf(user, query string) *testkit.ScriptedHost {
	token := w.order(testkit.Token, "", `{"scope":{"attach":{"names":["app*"],"sessions":[%q,"%[1]s/*"]}}}`, user)
	return w.Host("name=app&as="+token+query, "t")
}

func (w *team) callAs(session string) *testkit.Stream {
	return w.Sessionless("/mcp?session=" + session).Call("app_t")
}

func sendClaim(h *testkit.ScriptedHost, params string) {
	h.Send(`"method":%q,"params":%s`, wire.MethodClaim, params)
	synctest.Wait()
}

func TestClaimWithAWildcardRanksBetweenAnExactOneAndNone(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		exact, wildcard, open := w.tabOf("ada", "&session=ada/1"), w.tabOf("ada", "&session=ada/*"), w.Host("name=app", "t")
		exact.Serve(w.callAs("ada/1"))
		wildcard.Serve(w.callAs("ada/2"))
		open.Serve(w.callAs("adam"))
		exact.Leave()
		wildcard.Serve(w.callAs("ada/1"))

		for _, outside := range []string{"*", "ada*", "*/1"} {
			tab := w.tabOf("ada", "")
			sendClaim(tab, `{"sessions":["`+outside+`"]}`)
			testkit.Equal(t, int(tab.Closed().Code), wire.CloseForbidden)
		}
	})
}

func TestClaimCanKeepTheSessionsThatTheTokenImplies(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		tab := w.tabOf("ada", "")
		sendClaim(tab, `{"sessions":["ada/1"],"keepImplied":true}`)
		tab.Serve(w.callAs("ada"))
		tab.Serve(w.callAs("ada/1"))
		sendClaim(tab, `{"sessions":["ada/1"]}`)
		testkit.Failed(t, w.callAs("ada").Next(), "not_claimed", "no")
	})
}

func TestErrorOfAUserWithNoTabDoesNotTellWhoElseIsOnline(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		alone := w.callAs("ada").Next()
		testkit.Failed(t, alone, "not_connected", "no")
		w.tabOf("bob", "")
		testkit.JSON(t, w.callAs("ada").Next().Error, string(alone.Error))

		// Here it is the agent's token that keeps the users apart.
		w.Host("name=app&session=eve", "t")
		agent := w.mint(testkit.Token, `{"call":{"tools":["*"],"sessions":["ada"]}}`)
		testkit.JSON(t, w.Sessionless("/mcp?as="+agent).Call("app_t").Next().Error, string(alone.Error))
	})
}

func TestCallThatWaitsForTheUserIsCancelledOnceItsAgentIsGone(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		stream := agent.Call("app_t")
		waitForUser(h, h.Expect(call), true)
		time.Sleep(time.Minute)

		stream.Cut()
		time.Sleep(relay.AgentGoneAfter - time.Second)
		resumed := agent.Get(stream.LastID())
		time.Sleep(time.Minute)
		h.Quiet()
		resumed.Quiet()

		resumed.Cut()
		cut := time.Now()
		testkit.Contains(t, h.Expect(canceled).Body.Get("reason").Text(), "the agent left")
		testkit.Equal(t, time.Since(cut) <= relay.AgentGoneAfter, true)
	})
}

func TestCallThatTheUserHasAllowedOutlivesItsAgentsConnection(t *testing.T) {
	testkit.Run(t, func(_ *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		stream := b.Agent("/mcp", `{}`).Call("app_t")
		m := h.Expect(call)
		waitForUser(h, m, true)
		waitForUser(h, m, false)
		stream.Cut()
		time.Sleep(2 * relay.AgentGoneAfter)
		h.Quiet()
	})
}

func TestHostCanAskForNoNoticesAndForTheAgentsName(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		// The tool with no name would be withheld, and the host told so.
		script := testkit.Script{Lists: map[string][]string{"tools": {"t", `{"inputSchema":{}}`}}}
		h := b.Dial("name=app&notices=none&meta=agent", script, testkit.From("", testkit.Token))
		time.Sleep(time.Second)
		h.Quiet()

		const params = `{"name":"app_t","_meta":{"mcpbridge/agent":"forged"}}`
		testkit.Equal(t, h.Serve(b.Agent("/mcp", `{}`).Start(call, params)).Meta.Get(wire.MetaAgent).Text(), "a")
		testkit.Equal(t, h.Serve(b.Sessionless("/mcp").Start(call, params)).Meta.Get(wire.MetaAgent).Exists(), false)

		for _, query := range []string{"notices=all", "meta=all"} {
			closed := b.Dial("name=app&"+query, script, testkit.From("", testkit.Token)).Closed()
			testkit.Equal(t, int(closed.Code), wire.CloseForbidden)
		}
	})
}

func TestEmbedderCanLeaveOutTheConsole(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{NoConsole: true}, func(t *testing.T, w *team) {
		for _, route := range [][2]string{
			{"GET", "/"}, {"GET", "/console/main.js"}, {"POST", "/api/login-link"}, {"POST", "/api/login"}, {"GET", "/api/console"},
		} {
			testkit.Equal(t, []any{route, w.status(testkit.Token, route[0], route[1])}, []any{route, http.StatusNotFound})
		}
		testkit.Equal(t, w.status("", "GET", "/mcpbridge.js"), http.StatusOK)
		w.Host("name=app", "t").Serve(w.callAs("ada"))
	})
}

func TestAgentThatNamesAnInstanceReachesOnlyThatTabAndOnlyItsOwn(t *testing.T) {
	var audited atomic.Value
	settings := attach.Options{Audit: func(r attach.Record) { audited.Store(r.Principal) }}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		older, newer := w.tabOf("ada", "&instance=older"), w.tabOf("ada", "&instance=newer")
		newer.Serve(w.callAs("ada"))
		older.Serve(w.callAs("ada&instance=older"))
		testkit.Failed(t, w.callAs("bob&instance=older").Next(), "not_connected", "no")

		transport := w.Transport(attach.Agent{Session: "ada", Instance: "older", Subject: "ada"})
		session, err := mcp.NewClient(&mcp.Implementation{Name: "loop"}, nil).Connect(t.Context(), transport, nil)
		testkit.Check(t, err)
		defer session.Close()
		go func() { older.Reply(older.Expect(call), `{"content":[]}`) }()
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "app_t"})
		testkit.Check(t, err)
		testkit.Equal(t, audited.Load(), any("app:default:ada"))
	})
}
