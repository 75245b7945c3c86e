package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEndOfACredentialEndsAllThatItHasOpen(t *testing.T) {
	for _, how := range []string{"revoked", "expired", "parent revoked", "identity revoked", "identity expired"} {
		t.Run(how, func(t *testing.T) {
			var end time.Time
			var refused sync.Map
			options := bridge.Options{Token: testkit.Token, Authenticate: func(r *http.Request) (*bridge.Identity, error) {
				if _, out := refused.Load("ada"); out || r.Header.Get("Authorization") != "Bearer ada" {
					return nil, nil
				}
				return &bridge.Identity{Tenant: "acme", Subject: "ada", Scope: &bridge.Scope{Administer: true}, Expires: end}, nil
			}}
			synctest.Test(t, func(t *testing.T) {
				end = time.Now().Add(time.Minute)
				w := startTeam(t, attach.Options{}, options)
				w.receive()
				parent, token := w.admin("acme"), "ada"
				if !strings.HasPrefix(how, "identity") {
					token = w.order(parent, "", `{"ttl":"1m","scope":%s}`, administers)
				}
				source, slow, own := w.join(
					"acme",
					"name=app&tenant=acme",
				), w.Host(
					"name=slow&tenant=acme",
					"t",
				), w.Host(
					"name=own&instance=1&as="+token,
					"t",
				)
				stateful, stateless := w.Agent("/mcp?as="+token, `{}`), w.Stateless("/mcp?as="+token, `{}`)
				testkit.Check(t, w.do(stateless, "events/subscribe", "%s", hookOfTick).Err())
				standalone, inSession, unstreamed := stateful.Get(
					"",
				), stateful.Call(
					"slow_t",
				), stateful.Post(
					`{"jsonrpc":"2.0","id":"j","method":"tools/call","params":{"name":"slow_t"}}`,
					"Accept",
					"application/json",
				)
				answered := []*testkit.Stream{
					unstreamed, stateless.Call("slow_t"), stateless.Start("events/stream", `{"name":"app.tick"}`),
					stateless.Start("subscriptions/listen", `{"notifications":{"promptsListChanged":true}}`),
					stateless.Start(call, `{"name":"bridge_wait_for_event","arguments":{"name":"app.tock","timeoutMs":600000}}`),
				}
				w.settle()
				pass, code, child := w.pass(token), w.code(token), w.mint(token, callsAll)
				consoles := []*testkit.Socket{w.Open("/api/console", testkit.URL, pass), w.Open("/api/console/agent?name=app", testkit.URL, pass)}
				bystander := w.Agent("/mcp?tenant=acme", `{}`)
				synctest.Wait()
				testkit.Equal(t, len(slow.Drain()), 3)

				switch how {
				case "revoked":
					w.revoke(token)
				case "parent revoked":
					w.revoke(parent)
				case "identity revoked":
					refused.Store("ada", true)
					second, err := bridge.New(w.Registry, options)
					testkit.Check(t, errors.Join(err, second.Revoke(t.Context(), "acme", "ada")))
				default:
					time.Sleep(time.Until(end))
				}
				began := time.Now()
				testkit.Equal(t, []int{int(own.Closed().Code), int(consoles[0].Closed().Code), int(consoles[1].Closed().Code)}, []int{4401, 4401, 4401})
				testkit.Equal(t, bystander.Tools(), []string{"app_t", "app_only-acme", "slow_t"})
				for _, s := range answered {
					testkit.Contains(t, s.Body(), "the outcome is unknown")
				}
				standalone.Body()
				inSession.Body()
				if cancelled := len(slow.Drain()); how != "identity expired" { // whose session waits for a fresh credential
					testkit.Equal(t, cancelled, 3)
				}
				source.emit()
				stored, err := w.node().DB.Tenant("acme").Webhooks()
				testkit.Equal(t, []any{w.posts.Load(), len(stored), err, time.Since(began)}, []any{int64(0), 0, nil, time.Duration(0)})
				testkit.Equal(t, []any{w.status(token, "GET", "/api/hosts"), w.status(child, "GET", "/api/hosts"), w.redeem(code)}, []any{401, 401, ""})
			})
		})
	}
}

func TestEmbedderSaysWhoIsWho(t *testing.T) {
	var revokeMeanwhile func()
	options := bridge.Options{Authenticate: func(r *http.Request) (*bridge.Identity, error) {
		switch name := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); name {
		case "down":
			return nil, fmt.Errorf("s3cret: %w", bridge.ErrUnavailable)
		case "banned":
			return nil, errors.New("s3cret")
		case "broken":
			return &bridge.Identity{Scope: &bridge.Scope{}}, nil
		case "reader":
			return &bridge.Identity{Tenant: "a:b", Subject: "c", Scope: &bridge.Scope{Call: &bridge.CallScope{Tools: []string{"app_t"}}}}, nil
		case "late":
			revokeMeanwhile()
			return &bridge.Identity{Subject: "late"}, nil
		case testkit.Token:
			return nil, nil
		default:
			return &bridge.Identity{Tenant: name}, nil
		}
	}}
	runTeam(t, attach.Options{}, options, func(t *testing.T, w *team) {
		for name, want := range map[string]string{"down": "503 1013", "broken": "503 1013", "banned": "401 4401", "reader": "200 4403"} {
			status, body := w.api(name, "GET", "/api/hosts", "")
			testkit.Equal(
				t,
				[]any{fmt.Sprint(status, w.closeCode("name=app", "", name)), strings.Contains(string(body), "s3cret")},
				[]any{want, false},
			)
		}
		h := w.Host("name=app&as=a:b", "t", "u")
		testkit.Equal(t, h.Serve(w.Sessionless("/mcp?as=a:b").Call("app_u")).Meta.Get(wire.MetaCaller).Text(), "app:a%3Ab:")
		testkit.Equal(t, []any{w.Sessionless("/mcp?as=reader").Tools(), w.Sessionless("/mcp?as=a").Tools()}, []any{[]string{"app_t"}, []string{}})
		testkit.Equal(
			t,
			[]int{w.status("a", "GET", "/api/tokens"), w.status("a", "GET", "/metrics"), w.status(testkit.Token, "GET", "/metrics")},
			[]int{403, 403, 200},
		)

		second, err := bridge.New(w.Registry, options)
		testkit.Check(t, err)
		revokeMeanwhile = sync.OnceFunc(func() { testkit.Check(t, second.Revoke(t.Context(), "", "late")) })
		testkit.Equal(t, w.closeCode("name=app", "", "late"), wire.CloseUnauthorized)
		w.Host("name=app&as=late", "t")
	})
}

func TestEmbedderDecidesOnEachRequestThatTheScopeAllows(t *testing.T) {
	var mu sync.Mutex
	var asked []string
	settings := attach.Options{Authorize: func(_ context.Context, r attach.Request) error {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, strings.Join([]string{r.Tenant, r.Principal, r.Session, r.Host, r.Method, r.Name, string(r.Arguments)}, " "))
		if r.Host == "bridge" && r.Name != "use_host" {
			return nil
		}
		return errors.New("not today")
	}}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		h := w.join("acme", "name=app&tenant=acme")
		token := w.mint(w.admin("acme"), `{"call":{"tools":["app_*"],"events":["*"]}}`)
		for _, r := range [][3]string{
			{call, `{"name":"app_t","arguments":{"a":1}}`, `app tools/call t {"a":1}`},
			{"bridge_call_tool", `{"name":"app_t","arguments":{"a":2}}`, `app tools/call t {"a":2}`},
			{"bridge_use_host", `{"name":"app"}`, `bridge tools/call use_host {"name":"app"}`},
			{"prompts/get", `{"name":"app_p"}`, "app prompts/get p "},
			{"resources/read", `{"uri":"mcpbridge://app/a://r"}`, "app resources/read a://r "},
			{"resources/subscribe", `{"uri":"mcpbridge://app/a://r"}`, "app resources/subscribe a://r "},
			{"events/stream", `{"name":"app.tick"}`, "app events/stream tick "},
			{"events/subscribe", hookOfTick, "app events/subscribe tick "},
			{"bridge_wait_for_event", `{"name":"app.tick"}`, "app events/poll tick "},
			{"bridge_create_pattern", oneTick, "app events/subscribe tick "},
		} {
			testkit.Contains(t, string(w.try("/mcp?dispatch=1&session=s&as="+token, r[0], r[1]).Encode()), "not today")
			testkit.Contains(t, asked[len(asked)-1], "acme token:"+idOf(token)+" s "+r[2])
		}
		asked = nil
		testkit.Failed(t, w.try("/mcp?as="+token, call, `{"name":"other_t"}`), "forbidden", "no", "this credential")
		testkit.Equal(t, []any{asked, h.heard()}, []any{[]string(nil), []string(nil)})
	})
}

func TestNoCredentialOfAnAgentReachesAHost(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "default"}, func(t *testing.T, w *team, p *provider) {
		h := w.join("acme", "name=app")
		secrets := []string{"s3cret", w.pass(testkit.Token)}
		for _, token := range []string{testkit.Token, w.mint(testkit.Token, callsAll), p.sign(`{"email":"s3cret"}`)} {
			a := w.Agent("/mcp/app?access_token=s3cret&as="+token, testkit.Capable)
			secrets = append(secrets, token[len(token)-10:], a.Session)
			headers := []string{
				"Cookie",
				"s3cret",
				"Proxy-Authorization",
				"s3cret",
				"X-Api-Key",
				"s3cret",
				"Baggage",
				"s3cret",
				"Mcp-Param-A",
				"s3cret",
			}
			for i, body := range []string{
				`"id":1,"method":"tools/call","params":{"name":"t","_meta":{"mcpbridge/caller":"s3cret","MCPBridge/token":"s3cret"}}`,
				`"id":2,"method":"resources/read","params":{"uri":"a://r"}`, `"method":"notifications/vendor"`,
				`"id":3,"method":"tools/call","params":{"name":"t","arguments":{"ask":1}}`,
			} {
				a.Post(`{"jsonrpc":"2.0",`+body+`}`, headers...)
				w.settle()
				testkit.Equal(t, len(h.got) > i, true)
			}
			// The host is told of errors too: that its question has failed, and that the call is off.
			testkit.Equal(t, w.Request("DELETE", a.Path, "", "Mcp-Session-Id", a.Session).Status(), http.StatusNoContent)
			w.do(w.Stateless(a.Path, `{}`), "events/poll", `{"name":"tick"}`)
		}
		w.Open("/api/console/agent?name=app&instance="+w.Hosts()[0].Instance, testkit.URL, secrets[1]).
			Write(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`)
		w.settle()
		var all strings.Builder
		for _, m := range h.got {
			all.Write(m.Encode())
		}
		testkit.Contains(t, all.String(), `"error"`, canceled, `"oidc:default:ada"`, `"token:`, `"console"`)
		for _, secret := range secrets {
			if strings.Contains(all.String(), secret) {
				t.Errorf("%q is in %s", secret, &all)
			}
		}
	})
}

func TestLoggingOutEndsThePassAndATenantIsShownNoRequests(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		w.Open("/pair?name=app", site, "").Get("code")
		request, pass := w.Console().Get("requests").Items()[0], w.pass(w.admin("acme"))
		console := w.Open("/api/console", testkit.URL, pass)
		testkit.JSON(t, console.Get("requests"), `[]`)
		testkit.Contains(t, console.Command(`"do":"deny","target":%s`, request.Get("id")), "is over")
		testkit.Equal(
			t,
			[]int{w.status(pass, "DELETE", "/api/login"), int(console.Closed().Code), w.status(pass, "GET", "/api/console/patterns")},
			[]int{200, 4401, 401},
		)
	})
}

func TestClusterWithoutAuthRefusesPairingAndADrainingNodeHosts(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		open := testkit.StartOn(t, testkit.NewCluster(t, attach.Options{}).Add().Registry, bridge.Options{NoAuth: true})
		closed := open.Open("/pair?name=app", site, "").Closed()
		testkit.Contains(t, fmt.Sprint(int(closed.Code), closed.Reason), "4403", "no authentication")
		testkit.Check(t, w.node().Drain(t.Context()))
		testkit.Equal(t, w.Request("GET", "/attach?name=app", "", "Upgrade", "websocket").Status(), http.StatusServiceUnavailable)
	})
}

func TestCredentialEndsOnEveryNodeOfACluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		a, b := &team{Bridge: cluster.Add().Bridge, t: t}, &team{Bridge: cluster.Add().Bridge, t: t}
		a.Client.Transport, b.Client.Transport = actingAs{a.Client.Transport}, actingAs{b.Client.Transport}
		token := a.admin("acme")
		h, own := a.Host("name=app&tenant=acme", "t"), a.Host("name=own&as="+token, "t")
		agent, console := a.Agent("/mcp?as="+token, `{}`), b.Open("/api/console", testkit.URL, b.redeem(a.code(token)))
		forwarded := agent.Via(b.Bridge).
			Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`, "Accept", "application/json")
		h.Expect(call)
		testkit.Equal(t, testkit.Texts(console.Get("calls"), "tool"), []string{"t"})
		testkit.Failed(t, b.Sessionless("/mcp?tenant=bolt").Call("app_t").Next(), "not_connected", "no")

		began := time.Now()
		b.revoke(token)
		testkit.Failed(t, forwarded.Next(), "credential_ended", "unknown")
		h.Expect(canceled)
		testkit.Equal(t, []any{int(own.Closed().Code), int(console.Closed().Code), time.Since(began) <= auth.Poll}, []any{4401, 4401, true})
	})
}
