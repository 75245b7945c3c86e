package bridge_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// user makes a token that can attach and call as a user.
func (w *team) user(name string) string {
	w.t.Helper()
	token := w.order(testkit.Token, "", `{"user":%q}`, name)
	time.Sleep(time.Second) // Every node now knows it, so no request waits while the hosts are answered.
	return token
}

// from returns the mark of the host that answers a call, or else the reason for which none does.
func (w *team) from(a *testkit.Agent, tool string) string {
	w.t.Helper()
	m := w.do(a, call, `{"name":%q}`, tool)
	if m.Error != nil {
		return m.Error.Get("data", "reason").Text()
	}
	if from := m.Body.Get("from").Text(); from != "" {
		return from
	}
	return "refused"
}

func (w *team) in(token, session string) *testkit.Agent {
	return w.Stateless("/mcp?as="+token+"&session="+url.QueryEscape(session), "{}")
}

func (h *member) lastMeta(key string) string { return h.got[len(h.got)-1].Meta.Get(key).Text() }

func TestUsersOnCluster(t *testing.T) {
	testkit.RunOnCluster(t, TestEachUserHasALaptop, TestSharedHostKeepsUsersApart, TestPersonalHostUsesPlainSessions,
		TestPatternsAndGapsAreEachUsersOwn, TestUsersConsole, TestUserPairsAPage, TestNoMessageReachesAnotherUser)
}

func TestEachUserHasALaptop(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada, star := w.user("ada"), w.user("*")
		mine := w.join("adas", "name=laptop&instance=i&as="+ada)
		w.join("stars", "name=laptop&instance=i&as="+star)
		testkit.Equal(t, w.from(w.in(ada, "c"), "laptop_t"), "adas")
		testkit.Equal(t, w.from(w.Sessionless("/mcp?as="+ada), "laptop_t"), "adas")
		testkit.Equal(t, w.from(w.in(star, "c"), "laptop_t"), "stars")
		testkit.Equal(t, len(w.in(testkit.Token, "c").Tools()), 0)
		testkit.Equal(t, len(w.in(testkit.Token, ident.SessionKey("ada", "c")).Tools()), 0)
		_, listed := w.api(ada, "GET", "/api/hosts", "")
		testkit.Equal(t, fmt.Sprint(testkit.Texts(listed.Get("hosts"), "user")), "[ada]")

		// The user's own host wins, even over a newer shared one.
		w.join("shared", "name=laptop")
		testkit.Equal(t, w.from(w.in(ada, "c"), "laptop_t"), "adas")
		testkit.Equal(t, w.from(w.in(testkit.Token, "c"), "laptop_t"), "shared")
		mine.Leave()
		synctest.Wait()
		testkit.Equal(t, w.from(w.in(ada, "c"), "laptop_t"), "shared")
	})
}

func TestPersonalHostCannotTakeAnOwnedName(t *testing.T) {
	runTeam(t, attach.Options{Reserved: []string{"held"}}, bridge.Options{}, func(t *testing.T, w *team) {
		spelt := `{"user":%q,"scope":{"attach":{"names":["laptop"]}}}`
		ada := w.order(testkit.Token, "", spelt, "ada")
		w.order(testkit.Token, "", spelt, "bob")
		h := w.join("adas", "name=laptop&as="+ada)
		w.mint(testkit.Token, `{"attach":{"names":["laptop"]}}`)
		testkit.Equal(t, int(h.Closed().Code), wire.CloseConflict)
		testkit.Equal(t, w.closeCode("name=laptop", "", ada), wire.CloseConflict)
		testkit.Equal(t, w.closeCode("name=held", "", w.user("ada")), wire.CloseConflict)
	})
}

func TestSharedHostKeepsUsersApart(t *testing.T) {
	records := make(chan attach.Record, 100)
	settings := attach.Options{Audit: func(r attach.Record) { records <- r }}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		ada, bob := w.in(w.user("a/da"), "c"), w.in(w.user("bob"), "c")
		first := w.join("first", "name=app&instance=1")
		second := w.join("second", "name=app&instance=2")
		w.do(ada, call, `{"name":"app_t","_meta":{"mcpbridge/user":"bob"}}`)
		testkit.Equal(t, second.lastMeta(wire.MetaUser), "a/da")
		testkit.Equal(t, second.lastMeta(wire.MetaSession), "@user/a%2Fda/c")
		record := <-records
		testkit.Equal(t, record.User+" "+record.Session, "a/da c")
		w.from(w.in(testkit.Token, "@user/a%2Fda/c"), "app_t")
		testkit.Equal(t, second.lastMeta(wire.MetaUser), "")
		testkit.Equal(t, second.lastMeta(wire.MetaSession), "@user//@user/a%2Fda/c")

		w.own(ada, "use_host", `{"name":"app","instance":"1"}`)
		testkit.Equal(t, w.from(ada, "app_t"), first.mark)
		testkit.Equal(t, w.from(bob, "app_t"), second.mark)

		// A token that is bound to sessions serves no user, whatever text was put into it.
		w.join("bound", "name=tab&as="+w.mint(testkit.Token, `{"attach":{"names":["tab"],"sessions":["@user/bob/c","c"]}}`))
		testkit.Equal(t, slices.Contains(bob.Tools(), "tab_t"), false)
	})
}

// nextEvents returns the marks in the events that have come for an agent since a cursor, and the next cursor.
func (w *team) nextEvents(a *testkit.Agent, cursor wire.Raw) ([]string, wire.Raw) {
	w.t.Helper()
	m := w.do(a, wire.MethodPollEvents, `{"name":"app.tick","cursor":%s}`, cursor)
	testkit.Check(w.t, m.Err())
	return testkit.Texts(m.Body.Get("events"), "data", "from"), m.Body.Get("cursor")
}

func (h *member) emitTo(session string) {
	h.events++
	h.Send(`"method":%q,"params":{"eventId":"e%d","name":"tick","timestamp":%q,"data":{"from":%q},"cursor":"c%[2]d",`+
		`"_meta":{%[5]q:%s,%q:%q}}`, wire.MethodEvent, h.events, time.Now().Format(time.RFC3339), h.mark,
		wire.MetaSubscription, h.stream, wire.MetaSession, session)
	synctest.Wait()
}

func TestPersonalHostUsesPlainSessions(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada := w.user("ada")
		one, two := w.in(ada, "one"), w.in(ada, "two")
		general := w.join("general", "name=app&as="+ada)
		_, start := w.nextEvents(one, wire.Raw("null"))
		general.emit()
		general.emitTo("one")
		got, _ := w.nextEvents(one, start)
		testkit.Equal(t, len(got), 2)
		got, _ = w.nextEvents(two, start) // The cursor is good in any of her conversations.
		testkit.Equal(t, len(got), 1)

		agent := w.Agent("/mcp?session=two&as="+ada, "{}")
		changes := agent.Get("")
		changes.Drain()
		claiming := w.join("claiming", "name=app&session=two&as="+ada)
		changes.Expect(toolsChanged)
		testkit.Equal(t, w.from(one, "app_t"), "general")
		testkit.Equal(t, w.from(two, "app_t"), "claiming")
		testkit.Equal(t, claiming.lastMeta(wire.MetaSession)+" "+claiming.lastMeta(wire.MetaUser), "two ada")
		_, start = w.nextEvents(two, wire.Raw("null"))
		testkit.Equal(t, claiming.lastMeta(wire.MetaSession), "two")
		claiming.emitTo("two")
		got, _ = w.nextEvents(two, start)
		testkit.Equal(t, fmt.Sprint(got), "[claiming]")
	})
}

func TestPatternsAndGapsAreEachUsersOwn(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada, bob := w.user("ada"), w.user("bob")
		h := w.join("adas", "name=app&as="+ada)
		w.join("bobs", "name=app&as="+bob)
		_, gap, revision := w.gapOf(h, w.Agent("/mcp?as="+ada, "{}"))
		_, own := w.api(w.pass(ada), "GET", "/api/console/patterns", "")
		id := own.Items()[0].Get("id").Text()
		testkit.Equal(t, w.own(w.in(ada, "c"), "inspect_pattern", `{"name":%q}`, id).Body.Get("isError").IsTrue(), false)
		for _, other := range []string{bob, testkit.Token} {
			testkit.Equal(t, w.own(w.in(other, "c"), "inspect_pattern", `{"name":%q}`, id).Body.Get("isError").IsTrue(), true)
			testkit.Equal(t, w.status(other, "GET", "/api/gaps/"+gap+"?session=@user/ada/"), http.StatusNotFound)
		}
		status, _ := w.api(ada, "POST", "/api/gaps/"+gap+"/repair", `{"expectedCompletenessRevision":%s,"events":[]}`, revision)
		testkit.Equal(t, status, http.StatusOK)

		bobsPass := w.pass(bob)
		_, list := w.api(bobsPass, "GET", "/api/console/patterns", "")
		testkit.JSON(t, list, `[]`)
		testkit.Equal(t, w.status(bobsPass, "GET", "/api/console/patterns/"+id), http.StatusNotFound)
		testkit.Equal(t, w.status(bobsPass, "DELETE", "/api/console/patterns/"+id), http.StatusNotFound)
		testkit.Equal(t, w.status(w.pass(ada), "DELETE", "/api/console/patterns/"+id), http.StatusOK)

		narrow := w.pass(w.order(testkit.Token, "", `{"user":"ada","scope":{"call":{"events":["bridge.pattern"]}}}`))
		status, _ = w.api(narrow, "POST", "/api/console/patterns", `{"text":"{name: p, event: app.tick}"}`)
		testkit.Equal(t, status, http.StatusForbidden)
	})
}

func TestTokensOfAUser(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		maker := w.order(testkit.Token, "", `{"user":"ada","scope":{"mint":true}}`)
		child, bob := w.mint(maker, callsAll), w.user("bob")
		_, own := w.api(maker, "GET", "/api/tokens", "")
		testkit.Equal(t, fmt.Sprint(testkit.Texts(own.Get("tokens"), "user")), "[ada ada]")
		testkit.Equal(t, w.status(bob, "DELETE", "/api/tokens/"+idOf(child)), http.StatusNotFound)

		backend := w.mint(testkit.Token, `{"mint":true,"attach":{"names":["*"]},"call":{"tools":["*"],"events":["*"]}}`)
		for _, c := range []struct {
			by, body string
			want     int
		}{
			{maker, `{"user":"bob"}`, http.StatusForbidden},
			{backend, `{"user":"bob"}`, http.StatusForbidden},
			{bob, `{"user":"bob"}`, http.StatusForbidden},
			{testkit.Token, `{"user":"","scope":` + callsAll + `}`, http.StatusBadRequest},
			{testkit.Token, `{"user":"a\nb"}`, http.StatusBadRequest},
			{testkit.Token, `{"user":"` + strings.Repeat("a", ident.MaxUser+1) + `"}`, http.StatusBadRequest},
			{testkit.Token, `{"user":"ada","scope":{"metrics":true}}`, http.StatusBadRequest},
			{maker, `{"scope":{"attach":{"names":["app"],"origins":["https://app.example"]}}}`, http.StatusOK},
		} {
			if status, body := w.api(c.by, "POST", "/api/tokens", "%s", c.body); status != c.want {
				t.Errorf("%s: got %d %s", c.body, status, body)
			}
		}
		page := w.order(testkit.Token, "", `{"user":"ada","scope":{"attach":{"names":["app"]}}}`)
		testkit.Equal(t, w.status(page, "POST", "/api/login-link"), http.StatusForbidden)
		testkit.Equal(t, w.status(bob, "DELETE", "/api/tokens/"+idOf(bob)), http.StatusOK)
	})
}

func TestEmbeddersUsersShareNoMCPSession(t *testing.T) {
	options := bridge.Options{Authenticate: func(r *http.Request) (*bridge.Identity, error) {
		return &bridge.Identity{Subject: "web", User: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}, nil
	}}
	runTeam(t, attach.Options{}, options, func(t *testing.T, w *team) {
		w.join("adas", "name=app&as=ada")
		ada := w.Agent("/mcp?as=ada", "{}")
		testkit.Equal(t, w.from(ada, "app_t"), "adas")
		other := w.Sessionless("/mcp?as=*")
		testkit.Equal(t, len(other.Tools()), 0)
		other.Session = ada.Session
		testkit.Equal(t, other.Call("app_t").Status(), http.StatusNotFound)
	})
}

func TestUsersConsole(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada, bob := w.user("ada"), w.user("bob")
		w.join("adas", "name=laptop&instance=i&as="+ada)
		w.join("bobs", "name=laptop&instance=i&as="+bob)
		w.join("shared", "name=wiki")
		console := w.Open("/api/console", testkit.URL, w.pass(ada))
		first := console.Next("hosts")
		testkit.Equal(t, fmt.Sprint(testkit.Texts(first.Get("hosts"), "title")), "[adas shared]")
		testkit.Equal(t, strings.Contains(string(first), "bob"), false)
		testkit.Equal(t, len(w.Console().Get("hosts").Items()), 3)

		w.from(w.in(bob, "c"), "wiki_t")
		w.from(w.in(testkit.Token, "c"), "wiki_t")
		w.closeCode("name=bridge", "", bob)
		time.Sleep(time.Second)
		w.from(w.in(ada, "c"), "wiki_t")
		testkit.Equal(t, fmt.Sprint(testkit.Texts(console.Get("calls"), "user")), "[ada]")
		w.closeCode("name=bridge", "", ada)
		testkit.Equal(t, fmt.Sprint(testkit.Texts(console.Get("refusals"), "user")), "[ada]")

		// A console has no more than the token that it was opened with.
		narrow := w.pass(w.order(testkit.Token, "", `{"user":"ada","scope":{"call":{"tools":["laptop_t"]}}}`))
		first = w.Open("/api/console", testkit.URL, narrow).Next("hosts")
		testkit.Equal(t, fmt.Sprint(testkit.Texts(first.Get("hosts"), "title")), "[adas]")
		testkit.Equal(t, strings.Contains(string(first), "only-adas") || strings.Contains(string(first), "wiki"), false)
		agent := w.Open("/api/console/agent?name=laptop&instance=i", testkit.URL, narrow)
		agent.Write(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"only-adas"}}`)
		testkit.Contains(t, string(agent.Next("id")), "forbidden")
		agent.Write(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"t"}}`)
		w.settle()
		testkit.Equal(t, agent.Get("result").Get("from").Text(), "adas")
	})
}

func TestUserPairsAPage(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		const origin = "https://app.example"
		w.mint(testkit.Token, `{"attach":{"names":["app"]}}`) // It owns the name only in the default tenant.
		ada, bob := w.order(testkit.Token, "?tenant=acme", `{"user":"ada"}`), w.order(testkit.Token, "?tenant=acme", `{"user":"bob"}`)
		adas, bobs := w.Open("/api/console", testkit.URL, w.pass(ada)), w.Open("/api/console", testkit.URL, w.pass(bob))
		for range 2 { // On a cluster, the page waits once on each of two nodes.
			page := w.Open("/pair?name=app", origin, "")
			code := page.Get("code").Text()
			adas.Write(`{"id":1,"do":"find","code":%q}`, strings.ToLower(code))
			id := adas.Next("answer").Get("requests").Items()[0].Get("id")
			testkit.Contains(t, bobs.Command(`"do":"approve","target":%s,"code":%q`, id, code), "over")
			testkit.Contains(t, bobs.Command(`"do":"deny","target":%s`, id), "over")
			adas.Write(`{"id":1,"do":"approve","target":%s,"code":%q}`, id, code)
			pairing := adas.Next("answer").Get("pairings").Items()[0].Get("id")
			token := page.Get("token").Text()

			h := &member{mark: "page", ScriptedHost: w.Dial("name=app", testkit.Script{
				Lists: map[string][]string{"tools": {"t"}},
			}, testkit.From(origin, token))}
			w.hosts = []*member{h}
			time.Sleep(time.Second)
			testkit.Equal(t, w.from(w.in(ada, "c"), "app_t"), "page")
			testkit.Equal(t, len(w.in(bob, "c").Tools()), 0)
			testkit.Equal(t, w.closeCode("name=other", origin, token), wire.CloseForbidden)
			testkit.Equal(t, w.closeCode("name=app", "https://other.example", token), wire.CloseForbidden)
			testkit.Contains(t, bobs.Command(`"do":"revoke","target":%s`, pairing), "no such pairing")
			testkit.Equal(t, adas.Command(`"do":"revoke","target":%s`, pairing), "")
			testkit.Equal(t, int(h.Closed().Code), wire.CloseUnauthorized)
			w.status(ada, "GET", "/healthz") // This moves the turn of the nodes on.
		}
		var refusal string
		for range 21 {
			refusal = bobs.Command(`"do":"find","code":"AAA-AAA"`)
		}
		testkit.Contains(t, refusal, "at most 20 codes")
	})
}

// TestNoMessageReachesAnotherUser lets users, and agents of no user, do random things under the same names, instances
// and session IDs. All that a party's hosts and agents say has its mark, which must show up at no other party.
func TestNoMessageReachesAnotherUser(t *testing.T) {
	for seed := range uint64(3) {
		runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
			crowd := crowd{team: w, random: rand.New(rand.NewPCG(seed, 1))}
			for i, name := range []string{"ada", "ada/c", "*", ""} {
				p := &party{mark: fmt.Sprintf("party%d", i), user: name, token: testkit.Token}
				if name != "" {
					p.token = w.user(name)
				}
				crowd.parties = append(crowd.parties, p)
			}
			for range 120 {
				crowd.act(pickOf(crowd.random, crowd.parties...))
			}
			crowd.check(t, seed)
		})
	}
}

type crowd struct {
	*team
	random  *rand.Rand
	parties []*party
	// cursor is the latest that anyone was given. The others try it too.
	cursor wire.Raw
}

// party is a user, or all who are none. The hosts of the latter are shared.
type party struct {
	mark, user, token string
	hosts             []*member
	streams           []*testkit.Stream
	received          []*wire.Message
}

func pickOf[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (c *crowd) act(p *party) {
	session := pickOf(c.random, "c", "c/c", "@user/ada/c", "@user/ada/")
	instance := pickOf(c.random, "1", "2")
	agent := c.in(p.token, session)
	var answer *wire.Message
	switch c.random.IntN(10) {
	case 0:
		claim := pickOf(c.random, "", "", "&session=*", "&session="+url.QueryEscape(session))
		for _, old := range p.hosts { // A scripted host cannot answer once its socket has been replaced.
			if strings.HasSuffix(old.mark, "-"+instance) {
				c.leave(old)
			}
		}
		p.hosts = append(p.hosts, c.join(p.mark+"-"+instance, "name=app&instance="+instance+claim+"&as="+p.token))
	case 1:
		answer = c.own(agent, "use_host", `{"name":"app","instance":%q}`, pickOf(c.random, instance, ""))
	case 2:
		answer = c.own(agent, "list_hosts", `{}`)
	case 3:
		p.streams = append(p.streams, agent.Start(wire.MethodStreamEvents, `{"name":"app.tick"}`))
	case 4:
		answer = c.do(agent, wire.MethodPollEvents, `{"name":"app.tick","cursor":%s}`, wire.Marshal(c.cursor))
		if c.cursor == nil || c.random.IntN(3) == 0 {
			c.cursor = answer.Body.Get("cursor")
		}
	case 5:
		for _, h := range p.hosts {
			if h.stream != nil && slices.Contains(c.hosts, h) {
				h.emit()
				h.emitTo(session)
			}
		}
	case 6:
		c.own(agent, "create_pattern", `{"name":"p","description":%q,"event":"app.tick","session":"c"}`, "by-"+p.mark)
		answer = c.own(agent, "list_patterns", `{}`)
	case 7:
		p.streams = append(p.streams, agent.Start(wire.MethodStreamEvents, `{"name":"bridge.pattern"}`))
		answer = c.do(agent, wire.MethodListTools, `{}`)
	default:
		answer = c.do(agent, call, `{"name":"app_t","arguments":{"text":%q}}`, "by-"+p.mark)
	}
	c.settle()
	if answer != nil {
		p.received = append(p.received, answer)
	}
}

func (c *crowd) leave(h *member) {
	if slices.Contains(c.hosts, h) {
		h.Leave()
		c.hosts = slices.DeleteFunc(c.hosts, func(other *member) bool { return other == h })
		synctest.Wait()
	}
}

func (c *crowd) check(t *testing.T, seed uint64) {
	served := 0
	for _, p := range c.parties {
		var heard strings.Builder
		for _, s := range p.streams {
			p.received = append(p.received, s.Drain()...)
		}
		for _, m := range p.received {
			heard.Write(m.Encode())
		}
		served += strings.Count(heard.String(), `"from":"`+p.mark)
		for _, h := range p.hosts {
			for _, m := range h.got {
				if p.user != "" { // A shared host serves everyone.
					heard.Write(m.Encode())
				}
			}
		}
		for _, other := range c.parties {
			secret := other.mark
			if other.user == "" { // Only what its agents say is its own.
				secret = "by-" + other.mark
			}
			if at := strings.Index(heard.String(), secret); other != p && at >= 0 {
				t.Fatalf("seed %d: %q got something of %q: %.400s", seed, p.user, other.user, heard.String()[max(0, at-200):])
			}
		}
	}
	if served < 5 {
		t.Fatalf("seed %d: only %d results and events reached their own party, which proves little", seed, served)
	}
}

func TestClaimNamesTheUserOfAJWT(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "acme", User: "email", Names: []string{"*"}}, func(t *testing.T, w *team, p *provider) {
		w.join("adas", "name=laptop&as="+p.sign(`{"email":"ada@example.com","scope":"mcpbridge:attach"}`))
		testkit.Equal(t, w.from(w.in(p.sign(`{"email":"ada@example.com"}`), "c"), "laptop_t"), "adas")
		testkit.Equal(t, len(w.in(p.sign(`{"sub":"bob","email":"*"}`), "c").Tools()), 0)
		for _, claims := range []string{`{}`, `{"email":["a","b"]}`, `{"email":"a\n"}`} {
			testkit.Equal(t, w.status(p.sign("%s", claims), "GET", "/api/hosts"), http.StatusUnauthorized)
		}
	})
}
