package bridge_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const sendsAsCI = `{"send":{"names":["ci"]}}`

// send makes a request about a sent type. It checks the reason of the refusal, which is empty for none.
func (w *team) send(token, method, name, body, reason string, headers ...string) wire.Raw {
	w.t.Helper()
	s := w.Request(method, "/api/events/"+name, body, append(headers, "Authorization", "Bearer "+token)...)
	answer := wire.Raw(strings.TrimSpace(s.Body()))
	if answer.Get("error", "data", "reason").Text() != reason || (s.Status() == http.StatusOK) != (reason == "") {
		w.t.Fatalf("%s %s: got %d %s, want %q", method, name, s.Status(), answer, reason)
	}
	return answer
}

func (w *team) sentTypes(token string) string {
	_, list := w.api(token, "GET", "/api/events", "")
	return strings.Join(testkit.Texts(list.Get("types"), "name"), " ")
}

// pollSent subscribes from now. Each call of the result returns the gap and the events' data since the last.
func pollSent(t *testing.T, a *testkit.Agent, name, arguments string) func() string {
	t.Helper()
	cursor := wire.Null
	next := func() string {
		t.Helper()
		m := a.Do(wire.MethodPollEvents, `{"name":%q,"arguments":%s,"cursor":%s}`, name, arguments, cursor)
		if m.Error != nil {
			return m.Error.Get("data", "reason").Text()
		}
		cursor = m.Body.Get("cursor")
		got := m.Meta.Get(wire.MetaGap).Get("cause").Text()
		for _, e := range m.Body.Get("events").Items() {
			got += string(e.Get("data"))
		}
		return got
	}
	testkit.Equal(t, next(), "")
	return next
}

func listedEvents(a *testkit.Agent) string {
	return strings.Join(testkit.Texts(a.Do(wire.MethodListEvents, `{}`).Body.Get("events"), "name"), " ")
}

func TestSentEventsReachThoseWhoseArgumentsAndSessionFit(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ci, one, two := w.mint(testkit.Token, sendsAsCI), w.in(testkit.Token, "one"), w.in(testkit.Token, "two")
		w.send(ci, "PUT", "ci.done", `{"description":"Done.","payloadSchema":{"required":["id"]}}`, "")
		testkit.Equal(t, listedEvents(one), "bridge.pattern ci.done")
		all, sevens := pollSent(t, one, "ci.done", `{}`), pollSent(t, two, "ci.done", `{"id":7}`)
		w.send(ci, "POST", "ci.done", "\ufeff{\r\n \"id\": 7\r\n}\r\n", "")
		w.send(ci, "POST", "ci.done", `{"id":8}`, "")
		w.send(ci, "POST", "ci.done?session=one", `{"id":7,"for":1}`, "")
		testkit.Equal(t, strings.Join(strings.Fields(all()), ""), `{"id":7}{"id":8}{"id":7,"for":1}`)
		testkit.Equal(t, strings.Join(strings.Fields(sevens()), ""), `{"id":7}`)

		first := w.send(ci, "POST", "ci.done", `{"id":9}`, "", "Idempotency-Key", "k")
		time.Sleep(time.Second)
		again := w.send(ci, "POST", "ci.done", `{"id": 9}`, "", "Idempotency-Key", "k")
		testkit.JSON(t, first, fmt.Sprintf(`{"eventId":"k","timestamp":%s,"duplicate":false}`, again.Get("timestamp")))
		testkit.Equal(t, again.Get("duplicate").IsTrue(), true)
		w.send(ci, "POST", "ci.done", `{"id":10}`, "key_reused", "Idempotency-Key", "k")
		w.send(ci, "POST", "ci.done?session=one", `{"id":9}`, "key_reused", "Idempotency-Key", "k")

		w.send(ci, "POST", "ci.done", `{"id":1}`, "bad_request", "Idempotency-Key", strings.Repeat("k", eventlog.MaxKey+1))
		w.send(ci, "POST", "ci.done", `{}`, "bad_event")
		w.send(ci, "POST", "ci.done", `[1]`, "bad_request")
		w.send(ci, "POST", "ci.done?session=", `{"id":1}`, "bad_request")
		w.send(ci, "POST", "ci.done?sesion=one", `{"id":1}`, "bad_request")
		w.send(ci, "POST", "ci.done", `{"id":"`+strings.Repeat("x", eventlog.MaxSentData)+`"}`, "too_large")
		w.send(ci, "POST", "ci", `{}`, "bad_event_type")
		w.send(ci, "PUT", "ci.done", `{"schema":{}}`, "bad_event_type")
		w.send(ci, "PUT", "ci.done", `{"payloadSchema":{"type":7}}`, "bad_event_type")

		w.send(ci, "POST", "ci.made", `{}`, "")
		testkit.Equal(t, w.sentTypes(ci), "ci.done ci.made")
		w.send(ci, "DELETE", "ci.done", "", "")
		w.send(ci, "DELETE", "ci.done", "", "unknown_event")
		testkit.Equal(t, []string{all(), all(), w.sentTypes(ci)}, []string{`{"id":9}`, "unknown_event", "ci.made"})
		w.send(ci, "POST", "ci.done", `{"again":true}`, "")
		testkit.Equal(t, all(), `not_subscribed{"again":true}`)
	})
}

func TestASentTypeBringsTheToolsForEventsUnderOwnAuto(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		a := w.Agent("/mcp?own=auto", "{}")
		canWait := func() bool {
			return strings.Contains(string(a.Do(wire.MethodListTools, `{}`).Encode()), "bridge_wait_for_event")
		}
		notices := a.Get("")
		testkit.Equal(t, canWait(), false)
		w.send(testkit.Token, "POST", "ci.done", `{}`, "")
		notices.Expect("notifications/tools/list_changed")
		testkit.Equal(t, canWait(), true)
	})
}

func TestSendersAndHostsCannotPoseAsEachOther(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ci, anySender := w.mint(testkit.Token, sendsAsCI), w.mint(testkit.Token, `{"send":{"names":["*"]}}`)
		host := w.mint(testkit.Token, `{"attach":{"names":["github"]}}`)
		w.send(ci, "POST", "probe.ok", `{}`, "forbidden")
		w.send(host, "POST", "github.push", `{}`, "forbidden")
		for _, name := range []string{"ci.done", "github.push", "bridge.pattern"} {
			w.send(anySender, "POST", name, `{}`, "name_owned")
		}
		testkit.Equal(t, w.closeCode("name=ci", "", ci), wire.CloseForbidden)
		testkit.Equal(t, w.closeCode("name=ci", "", testkit.Token), wire.CloseConflict)
		w.refusedOrder(testkit.Token, `{"scope":{"attach":{"names":["ci"]}}}`, http.StatusConflict, "owned")
		w.refusedOrder(w.mint(testkit.Token, `{"mint":true,"send":{"names":["a-*"]}}`), `{"scope":{"send":{"names":["b"]}}}`,
			http.StatusForbidden, "send.names")

		script := testkit.Script{
			Capabilities: `{"extensions":{"io.modelcontextprotocol/events":{}}}`,
			Lists:        map[string][]string{"events": {`{"name":"ok","delivery":["push"]}`, `{"name":"other","delivery":["push"]}`}},
		}
		w.Scripted("name=app", script)
		w.send(anySender, "POST", "app.ok", `{}`, "name_owned")

		a := w.in(testkit.Token, "s")
		w.send(anySender, "POST", "probe.ok", `{}`, "")
		createPattern(t, a, `"event":"probe.other"`)
		late := w.Scripted("name=probe&session=s", script)
		testkit.Equal(t, listedEvents(a), "bridge.pattern app.ok app.other probe.ok")
		testkit.Contains(t, string(a.Do(wire.MethodPollEvents, `{"name":"probe.other"}`).Error), "unknown_event")
		late.Quiet()

		gap := inspectPattern(t, createPattern(t, w.in(testkit.Token, "gaps"), `"event":"probe.ok"`)).Get("sources").Items()[0].Get("gaps")
		repair := func(token string) int {
			path := "/api/gaps/" + gap.Items()[0].Get("id").Text() + "/repair"
			status, _ := w.api(token, "POST", path, `{"expectedCompletenessRevision":1,"events":[]}`)
			return status
		}
		anyHost := w.mint(testkit.Token, `{"attach":{"names":["*"]}}`)
		testkit.Equal(t, []int{repair(anyHost), repair(ci), repair(anySender)}, []int{404, 404, 200})
	})
}

func TestSentEventsOfAUserAreOnlyTheirs(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		sender := func(user string) string {
			return w.order(testkit.Token, "", `{"user":%q,"scope":{"send":{"names":["*"]}}}`, user)
		}
		adaSends, bobSends := sender("ada"), sender("bob")
		ada, bob, nobody := w.in(w.user("ada"), "s"), w.in(w.user("bob"), "s"), w.in(testkit.Token, "s")
		testkit.Equal(t, w.status(adaSends, "GET", "/api/hosts"), http.StatusForbidden)
		w.send(adaSends, "PUT", "ci.done", `{}`, "")
		testkit.Equal(t, []string{listedEvents(ada), listedEvents(bob), listedEvents(nobody), w.sentTypes(bobSends)},
			[]string{"bridge.pattern ci.done", "bridge.pattern", "bridge.pattern", ""})
		adasCursor := ada.Do(wire.MethodPollEvents, `{"name":"ci.done"}`).Body.Get("cursor")
		adaGets := pollSent(t, ada, "ci.done", `{}`)
		w.send(adaSends, "POST", "ci.done?session=s", `{"by":"ada"}`, "")
		w.send(adaSends, "POST", "ci.done", `{"by":"ada"}`, "")
		for _, other := range []*testkit.Agent{bob, nobody} {
			testkit.Contains(t, string(other.Do(wire.MethodPollEvents, `{"name":"ci.done","cursor":%s}`, adasCursor).Error), "unknown_event")
		}
		w.send(bobSends, "DELETE", "ci.done", "", "unknown_event")
		w.send(bobSends, "DELETE", "ci.done?user=ada", "", "forbidden")
		w.send(bobSends, "POST", "ci.done?session=s&user=ada", `{}`, "forbidden")
		w.send(bobSends, "POST", "ci.done?session=@user/ada/s", `{"by":"bob"}`, "")
		w.send(bobSends, "POST", "ci.done", `{"by":"bob"}`, "")
		testkit.Equal(t, adaGets(), `{"by":"ada"}{"by":"ada"}`)

		w.send(testkit.Token, "PUT", "team.news", `{}`, "")
		adaGets, bobGets := pollSent(t, ada, "team.news", `{}`), pollSent(t, bob, "team.news", `{}`)
		w.send(bobSends, "POST", "team.news", `{}`, "name_owned")
		w.send(testkit.Token, "POST", "team.news", `{"for":"all"}`, "")
		w.send(testkit.Token, "POST", "team.news?session=s&user=ada", `{"for":"ada"}`, "")
		testkit.Equal(t, []string{adaGets(), bobGets()}, []string{`{"for":"all"}{"for":"ada"}`, `{"for":"all"}`})
		w.send(testkit.Token, "DELETE", "ci.done?user=ada", "", "")
		testkit.Equal(t, []string{w.sentTypes(adaSends), w.sentTypes(bobSends)}, []string{"", "ci.done"})
	})
}

func TestSendersHaveLimitsAndARefusalForRateIsAGap(t *testing.T) {
	runTeam(t, attach.Options{Limits: attach.Limits{RequestRate: 5}}, bridge.Options{}, func(t *testing.T, w *team) {
		for i := range eventlog.MaxTypesPerSender {
			w.send(testkit.Token, "PUT", fmt.Sprint("ci.t", i), `{}`, "")
		}
		w.send(testkit.Token, "POST", "ci.more", `{}`, "busy")
		w.send(testkit.Token, "PUT", "probe.ok", `{}`, "")
		next := pollSent(t, w.in(testkit.Token, "s"), "probe.ok", `{}`)
		time.Sleep(time.Second)
		for range 5 {
			w.send(testkit.Token, "POST", "probe.ok", `{}`, "")
		}
		w.send(testkit.Token, "POST", "probe.ok", `{}`, "rate_limited")
		time.Sleep(5 * time.Second)
		testkit.Equal(t, []string{next(), next()}, []string{"{}{}{}{}{}", "unavailable"})
	})
}

const noCheckPasses = `"notFollowedBy":{"first":"ci.started","then":{"event":"probe.ok","arguments":{"up":true}},"within":"60s"}`

func callOwn(t *testing.T, a *testkit.Agent, tool, arguments string) wire.Raw {
	t.Helper()
	m := a.Do(wire.MethodCallTool, `{"name":%q,"arguments":%s}`, tool, arguments)
	if m.Body.Get("structuredContent") == nil {
		t.Fatalf("got %s", m.Encode())
	}
	return m.Body.Get("structuredContent")
}

func createPattern(t *testing.T, a *testkit.Agent, fields string) *testkit.Agent {
	t.Helper()
	callOwn(t, a, "bridge_create_pattern", `{"name":"p",`+fields+`}`)
	return a
}

func inspectPattern(t *testing.T, a *testkit.Agent) wire.Raw {
	t.Helper()
	synctest.Wait()
	return callOwn(t, a, "bridge_inspect_pattern", `{"name":"p"}`)
}

// outcomesAfter lets time pass, and returns the kinds and causes of the pattern's outcomes, the newest first.
func outcomesAfter(t *testing.T, wait time.Duration, a *testkit.Agent) string {
	t.Helper()
	time.Sleep(wait)
	var words []string
	for _, o := range inspectPattern(t, a).Get("outcomes").Items() {
		words = append(append(words, o.Get("outcome").Text()), testkit.Texts(o.Get("doubts"), "cause")...)
	}
	return strings.Join(words, " ")
}

func TestAnAbsenceOfSentEventsIsAMatchUnlessTheBridgeWasAway(t *testing.T) {
	settings := attach.Options{Data: t.TempDir()}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		w.send(testkit.Token, "PUT", "probe.ok", `{"payloadSchema":{"required":["up"]}}`, "")
		a := createPattern(t, w.in(testkit.Token, "s"), noCheckPasses)
		testkit.JSON(t, inspectPattern(t, a).Get("waitingFor"), `["ci.started"]`)
		time.Sleep(time.Second)
		w.send(testkit.Token, "POST", "ci.started", `{}`, "") // the event that makes the type counts
		time.Sleep(time.Second)
		w.send(testkit.Token, "POST", "probe.ok", `{"up":false}`, "")
		testkit.Equal(t, []string{outcomesAfter(t, 64*time.Second, a), outcomesAfter(t, 2*time.Second, a)}, []string{"", "matched"})
		testkit.Equal(t, inspectPattern(t, a).Get("waitingFor").Exists(), false)

		w.send(testkit.Token, "POST", "ci.started", `{}`, "")
		time.Sleep(time.Second)
		w.send(testkit.Token, "POST", "probe.ok", `{"up":true}`, "")
		testkit.Equal(t, outcomesAfter(t, 2*time.Minute, a), "matched")
		found := callOwn(t, a, "bridge_dry_run_pattern", `{"pattern":{"name":"q",`+noCheckPasses+`}}`)
		testkit.Equal(t, testkit.Texts(found.Get("outcomes"), "outcome"), []string{"matched"})

		w.send(testkit.Token, "POST", "ci.started", `{}`, "")
		time.Sleep(20 * time.Second)
		w.Close()
		time.Sleep(time.Second)
		w = startTeam(t, settings, bridge.Options{})
		testkit.Equal(t, outcomesAfter(t, time.Minute, w.in(testkit.Token, "s")), "inconclusive unavailable matched")
		w.send(testkit.Token, "POST", "probe.ok", `{}`, "bad_event")
	})
}

func TestAPatternCanBeMadeBeforeItsHostAttaches(t *testing.T) {
	settings := attach.Options{Data: t.TempDir()}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		createPattern(t, w.in(testkit.Token, "s"), `"event":"app.saved"`)
		silence := createPattern(t, w.in(testkit.Token, "quiet"), `"patience":"1m","absence":{"of":"probe.ok","within":"1m"}`)
		testkit.Equal(t, strings.Contains(outcomesAfter(t, 10*time.Minute, silence), "matched"), false)
		w.Close()
		w = startTeam(t, settings, bridge.Options{})
		a := w.in(testkit.Token, "s")
		testkit.JSON(t, inspectPattern(t, a).Get("waitingFor"), `["app.saved"]`)
		host := w.Scripted("name=app&location=/work", testkit.Script{
			Capabilities: `{"extensions":{"io.modelcontextprotocol/events":{}}}`,
			Lists:        map[string][]string{"events": {`{"name":"saved","delivery":["push"]}`}},
		})
		stream := host.Expect(wire.MethodStreamEvents).ID
		const push = `"method":"notifications/events/%s","params":{%s"cursor":"c","_meta":{%q:%s}}`
		host.Send(push, "active", "", wire.MetaSubscription, stream)
		time.Sleep(time.Second)
		event := fmt.Sprintf(`"eventId":"1","name":"saved","timestamp":%s,"data":{},`, wire.Marshal(time.Now()))
		host.Send(push, "event", event, wire.MetaSubscription, stream)
		testkit.Equal(t, outcomesAfter(t, time.Second, a), "matched")
	})
}

func TestAnyNodeTakesSentEventsAndAMoveIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		first, second := &team{Bridge: cluster.Add().Bridge, t: t}, &team{Bridge: cluster.Add().Bridge, t: t}
		time.Sleep(2 * time.Second)
		first.send(testkit.Token, "PUT", "ci.done", `{}`, "")
		second.send(testkit.Token, "PUT", "ci.done", `{"payloadSchema":{"required":["n"]}}`, "")
		a := second.Stateless("/mcp", "{}")
		testkit.Equal(t, listedEvents(a), "bridge.pattern ci.done")
		next := pollSent(t, a, "ci.done", `{}`)
		second.send(testkit.Token, "POST", "ci.done", `{"n":1}`, "", "Idempotency-Key", "k")
		first.send(testkit.Token, "POST", "ci.done", `{"n":1}`, "", "Idempotency-Key", "k")
		second.send(testkit.Token, "POST", "ci.done", `{}`, "bad_event")
		testkit.Equal(t, next(), `{"n":1}`)
		first.Close()
		time.Sleep(10 * time.Second)
		second.send(testkit.Token, "POST", "ci.done", `{"n":2}`, "")
		testkit.Equal(t, next(), `unavailable{"n":2}`)
	})
}

func TestAnAllowedOriginCanDeclareATypeAndRetry(t *testing.T) {
	const origin = "https://app.example"
	runTeam(t, attach.Options{}, bridge.Options{AllowOrigins: []string{origin}}, func(t *testing.T, w *team) {
		for _, method := range []string{"POST", "PUT", "DELETE"} {
			allowed := w.Request("OPTIONS", "/api/events/ci.done", "", "Origin", origin, "Authorization", "",
				"Access-Control-Request-Method", method, "Access-Control-Request-Headers", "authorization,idempotency-key").Header()
			testkit.Contains(t, allowed.Get("Access-Control-Allow-Methods"), method)
			testkit.Contains(t, allowed.Get("Access-Control-Allow-Headers"), "idempotency-key")
		}
		declared := w.Request("PUT", "/api/events/ci.done", `{}`, "Origin", origin)
		testkit.Equal(t, declared.Status(), http.StatusOK)
		testkit.Contains(t, declared.Header().Get("Access-Control-Expose-Headers"), "Retry-After")
		w.send(testkit.Token, "PUT", "ci.done", `{}`, "bad_origin", "Origin", "https://other.example")
	})
}
