package patternrun_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTheExampleInTheToolsDescriptionWorksAsWritten(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		var example string
		for _, tool := range w.agent.Do(wire.MethodListTools, `{}`).Body.Get("tools").Items() {
			if _, rest, ok := strings.Cut(tool.Get("description").Text(), "Example: "); ok && tool.Get("name").Text() == "bridge_create_pattern" {
				example, _, _ = strings.Cut(rest, ". ")
			}
		}
		example = strings.NewReplacer("ci.deploy.started", "app.a", "probe.health.ok", "app.b", "service", "n").Replace(example)
		wait := w.at(0).call("create_pattern", example).Get("wait")
		w.cursor = wait.Get("cursor").Text()
		w.emit("a", 0).emit("b", 10).heartbeat(306).gives("").heartbeat(307)
		testkit.Equal(t, brief(w.call("wait_for_event", string(wait)).Get("events").Items()), matched)
	})
}

func TestOutcomesAreAnEventTypeThatArgumentsFilter(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		testkit.Contains(t, string(w.agent.Do(wire.MethodListEvents, `{}`).Body.Get("events")), `"bridge.pattern"`)
		testkit.Contains(t, string(w.call("list_events", `{}`)), `"bridge.pattern"`)
		streams := map[string]*testkit.Stream{}
		for _, arguments := range []string{`{}`, `{"name":"p"}`, `{"name":"p","outcomes":["inconclusive"]}`, all} {
			streams[arguments] = w.agent.Start(wire.MethodStreamEvents, `{"name":"bridge.pattern","arguments":%s,"heartbeatMs":300000}`, arguments)
			streams[arguments].Expect(wire.MethodEventsActive)
		}
		w.create(exact+aThenNoB).create(`"name":"q","event":"app.a"`).emit("a", 0).gap("b", 20, 40).heartbeat(61)
		for arguments, want := range map[string]string{`{}`: matched, `{"name":"p"}`: "", `{"name":"p","outcomes":["inconclusive"]}`: inconclusive, all: matched + "; " + inconclusive} {
			var got []wire.Raw
			for _, m := range streams[arguments].Drain() {
				if m.Method == wire.MethodEvent {
					got = append(got, m.Body.Get("data"))
				}
			}
			testkit.Equal(t, brief(got), want)
		}
		testkit.Failed(
			t,
			w.agent.Do(wire.MethodPollEvents, `{"name":"bridge.pattern","arguments":{"outcomes":["match"]}}`),
			"invalid_params",
			"no",
			"outcomes",
		)
		testkit.Failed(t, w.agent.Do(wire.MethodPollEvents, `{"name":"bridge.other"}`), "unknown_event", "no")
	})
}

func TestAPatternSeesAndWakesOnlyWhomItMay(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		other := w.Stateless("/mcp?session=other", `{}`)
		outcomes := func(a *testkit.Agent, cursor string) string {
			return brief(
				w.callAs(a, "wait_for_event", fmt.Sprintf(`{"name":"bridge.pattern","cursor":%q,"timeoutMs":0}`, cursor)).Get("events").Items(),
			)
		}
		w.create(`"name":"p","event":"app.a"`)
		forOther := w.call("create_pattern", `{"name":"q","event":"app.b","session":"other"}`).Get("cursor").Text()
		for second, session := range []string{"other", "s"} {
			w.at(second).host.Send(`"method":"notifications/events/event","params":{%s,"cursor":"c","_meta":{%q:%s,%q:%q}}`,
				w.occurrence("a", second), wire.MetaSubscription, w.streams["a"], wire.MetaSession, session)
		}
		w.emit("b", 2)
		testkit.Equal(
			t,
			[]string{outcomes(other, w.cursor), outcomes(other, forOther), outcomes(w.agent, forOther)},
			[]string{"", "matched b2", ""},
		)
		w.gives("matched a1")
		testkit.JSON(t, w.callAs(other, "list_patterns", `{}`), `{"patterns":[]}`)
		w.refused(other, "inspect_pattern", `{"name":"p"}`, "this session has no pattern")
		w.refused(other, "delete_pattern", `{"name":"q"}`, "this session has no pattern")
		testkit.Equal(
			t,
			brief(w.callAs(other, "dry_run_pattern", `{"pattern":{"name":"p","event":"app.a"}}`).Get("outcomes").Items()),
			"matched a0",
		)

		w.leave()
		w.attach("&session=s&location=/here")
		w.refused(other, "create_pattern", `{"name":"p","event":"app.c"}`, "event: ")
		elsewhere := w.Stateless("/mcp?session=s&location=/there", `{}`)
		w.callAs(elsewhere, "create_pattern", `{"name":"r","event":"app.c"}`)
		w.at(10)
		testkit.JSON(t, w.callAs(elsewhere, "inspect_pattern", `{"name":"r"}`).Get("waitingFor"), `["app.c"]`)
		testkit.Equal(t, w.streams["c"], nil)
	})
}

func TestAConnectionWithNoSessionHandsItsPatternOnByItsID(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		wait := w.callAs(w.Agent("/mcp", `{}`), "create_pattern", `{"name":"p","event":"app.a"}`).Get("wait")
		w.emit("a", 0).crash()
		later := w.Agent("/mcp", `{}`)
		w.refused(later, "inspect_pattern", `{"name":"p"}`, "this session has no pattern")
		events := w.callAs(later, "wait_for_event", string(wait)).Get("events")
		testkit.Equal(t, brief(events.Items()), matched)
		id := wait.Get("arguments", "name")
		testkit.Equal(t, strings.Contains(string(events), id.Text()), false)
		w.callAs(later, "delete_pattern", `{"name":`+string(id)+`}`)
	})
}

func TestABadPatternIsRefusedWithThePathOfItsMistake(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		for fields, want := range map[string]string{
			`"anyOf":["app.a","app.nope"]`:                     `anyOf[1].event: `,
			`"absence":{"of":"app.nope","within":"1s"}`:        `absence.of.event: `,
			`"event":"plain"`:                                  `event: there is no event type "plain"`,
			`"event":"bridge.pattern"`:                         `event: a pattern cannot follow the outcomes`,
			`"event":"app.a","where":"1 +"`:                    `where: CEL error`,
			`"event":"app.a","expires":"1999-01-01T00:00:00Z"`: `expires: must be within the next 366 days`,
			`"followedBy":{}`:                                  `there is no operator "followedBy"`,
		} {
			w.refused(w.agent, "create_pattern", `{"name":"p",`+fields+`}`, want)
		}
		testkit.JSON(t, w.call("list_patterns", `{}`), `{"patterns":[]}`)
		w.create(`"name":"p","event":"app.a"`).emit("a", 0).create(`"name": "p", "event": "app.a"`).gives(matched)
		w.refused(w.agent, "create_pattern", `{"name":"p","event":"app.b"}`, "name: another pattern of this name is active")
	})
}

func TestOnceExpiryAndDeletion(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		states := func() []string { return testkit.Texts(w.call("list_patterns", `{}`).Get("patterns"), "state") }
		w.create(`"name":"once","once":true,"event":"app.a"`).
			create(`"name":"p","expires":"150s","event":"app.b"`).
			create(`"name":"q","event":"app.c"`)
		w.call("delete_pattern", `{"name":"q"}`)
		w.emit("a", 0).
			emit("a", 1).
			emit("b", 2).
			emit("b", 3).
			emit("c", 4).
			emit("b", 51).
			at(60).
			gives("matched a0; matched b2; matched b3").
			crash()
		w.attach("")
		w.emit("a", 61).emit("b", 62).gives("")
		testkit.Equal(t, states(), []string{"matched", "expired"})
		testkit.Equal(t, brief(w.inspect().Get("outcomes").Items()), "matched b3; matched b2")
		w.create(`"name":"once","once":true,"event":"app.a"`).emit("a", 63).gives("matched a63").Close()
		time.Sleep(patternrun.KeepEnded + time.Second)
		w.boot()
		synctest.Wait()
		testkit.Equal(t, states(), []string{})
	})
}

func TestAnOwnerHasALimitOfPatterns(t *testing.T) {
	play(t, "push", func(_ *testing.T, w *world) {
		for i := range patternrun.MaxPerOwner {
			w.create(fmt.Sprintf(`"name":"p%d","once":true,"event":"app.%c"`, i, 'a'+min(i, 1)))
		}
		w.refused(w.agent, "create_pattern", `{"name":"more","event":"app.a"}`, "the limit of 1000 patterns")
		w.emit("a", 0).gives(matched).create(`"name":"more","event":"app.a"`)
	})
}

func TestADeadlineThatPassedWhileTheBridgeWasDownIsJudgedByCoverage(t *testing.T) {
	for replayed, want := range map[bool]string{true: "", false: matched} {
		play(t, "push", func(t *testing.T, w *world) {
			w.create(exact+aThenNoB).emit("a", 0).Close()
			time.Sleep(3 * time.Hour)
			w.boot()
			w.attach("")
			w.at(11_000).gives("")
			if replayed {
				w.emit("b", 30)
			}
			testkit.Equal(t, string(w.heartbeat(11_001).gives(want).inspect().Get("open")), "0")
		})
	}
}

func TestAHostThatCanBePolledIsAskedAtTheDeadline(t *testing.T) {
	play(t, `push","poll`, func(_ *testing.T, w *world) {
		w.create(exact+aThenNoB).emit("a", 0).emit("a", 10).emit("a", 20).at(60).gives("").at(61).gives(matched)
		w.lost["b"] = true
		w.at(71).gives("").heartbeat(72).gives("matched a10")
		w.missed["b"] = []string{"{" + w.occurrence("b", 79) + "}"}
		w.at(81).gives("").emit("b", 79).heartbeat(90).gives("")
	})
}

func TestAPartialMatchOutlivesItsEventsInTheLog(t *testing.T) {
	play(t, "push", func(_ *testing.T, w *world) {
		w.create(exact+`"sequence":["app.a","app.b"],"within":"20d"`).emit("a", 0).at(20).Close()
		time.Sleep(10 * 24 * time.Hour)
		w.boot()
		w.attach("")
		w.emit("b", 864_000).gives("matched a0 b864000")
	})
}

func TestAnotherHostTakingTheSessionIsAGap(t *testing.T) {
	play(t, "push", func(_ *testing.T, w *world) {
		w.create(exact+aThenNoB).emit("a", 0).heartbeat(20).at(30).attach("&session=s")
		w.heartbeat(61).gives("inconclusive a0 rerouted not_subscribed")
	})
}

func TestLookingBackUsesTheLogAndKnowsWhereThatBegins(t *testing.T) {
	play(t, "push", func(_ *testing.T, w *world) {
		const unannounced = exact + `"notPresent":{"first":"app.a","before":"app.b","within":"60s"}`
		w.create(unannounced).emit("a", -90).heartbeat(-89).gives("inconclusive a-90 not_subscribed").emit("b", -10)
		w.call("delete_pattern", `{"name":"p"}`)
		w.at(-5).create(unannounced).emit("a", 0).emit("a", 55).heartbeat(56).gives("matched a55")
	})
}

func TestRepair(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		w.create(exact+aThenNoB).emit("a", 0).emit("a", 35).gap("b", 36, 40).heartbeat(100).gives(inconclusive + "; inconclusive a35 truncated")
		subscriber := w.agent.Start(wire.MethodStreamEvents, `{"name":"app.b"}`)
		subscriber.Expect(wire.MethodEventsActive)
		id, revision := w.lastGap()
		testkit.Contains(t, w.Request("GET", "/api/gaps/"+id, "").Body(), `"event":"app.b"`, `"completenessRevision":2`, `"repaired":false`)
		testkit.Equal(t, w.Request("POST", "/api/gaps/"+id+"/repair", "{}", "Authorization", "").Status(), http.StatusUnauthorized)
		expect := func(id string, revision wire.Raw, events string, status int, parts ...string) {
			t.Helper()
			got, body := w.repair(id, revision, events)
			testkit.Contains(t, body, parts...)
			testkit.Equal(t, got, status)
		}
		missed := "{" + w.occurrence("b", 30) + "}"
		expect(id+"0", revision, "", http.StatusNotFound, "unknown_gap")
		expect(id, wire.Null, "", http.StatusBadRequest, "expectedCompletenessRevision")
		expect(id, revision, missed+","+strings.Replace(missed, `"n":30`, `"n":"x"`, 1), http.StatusBadRequest, "events[1]", "payloadSchema")
		w.gives("")
		expect(id, revision, missed, http.StatusOK, `"completenessRevision":3`, `"repaired":true`)
		w.gives("matched a35")
		expect(id, wire.Int(3), "", http.StatusConflict, "repaired already")
		testkit.Equal(t, subscriber.Expect(wire.MethodEvent).Body.Get("eventId").Text(), "b30")
		subscriber.Quiet()

		w.attach("&session=s")
		id, revision = w.at(110).lastGap()
		expect(id, revision, "", http.StatusNotFound, "unknown_gap")
		testkit.Equal(t, w.Request("GET", "/api/gaps/"+id+"?session=s", "").Status(), http.StatusOK)
	})
}

func TestADryRunReadsTheLogAndWakesNobody(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		dry := func(since string) wire.Raw {
			return w.call("dry_run_pattern", `{"since":"`+since+`","pattern":{`+exact+aThenNoB+`}}`)
		}
		testkit.Equal(t, len(dry("").Get("warnings").Items()), 2)
		testkit.Equal(t, len(w.streams), 0)
		w.create(`"name":"keep","anyOf":["app.a","app.b"],"session":"nobody"`)
		w.cursor = w.call("wait_for_event", `{"name":"bridge.pattern","timeoutMs":0}`).Get("cursor").Text()
		w.emit("a", 0).emit("a", 100).emit("b", 110).emit("a", 200).gap("b", 210, 220).emit("a", 300).heartbeat(310).leave()
		found := w.at(400).gives("").call("dry_run_pattern", `{"pattern":{`+exact+aThenNoB+`}}`)
		testkit.Equal(t, brief(found.Get("outcomes").Items()), matched+"; inconclusive a200 truncated")
		testkit.Equal(t, brief(found.Get("pending").Items()), "pending a300 not_covered")
		testkit.JSON(t, found.Get("eventsRead"), "5")
		testkit.Equal(t, brief(dry("250s").Get("outcomes").Items()), "inconclusive a200 truncated")
		w.gives("").refused(w.agent, "dry_run_pattern", `{"since":"yesterday","pattern":{"name":"p","event":"app.a"}}`, "since: must be a span")
		testkit.Equal(t, testkit.Texts(w.call("list_patterns", `{}`).Get("patterns"), "name"), []string{"keep"})
	})
}

func TestTheConsoleNeedsItsPass(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		w.create(exact+aThenNoB).emit("a", 0)
		const path = "/api/console/patterns"
		pass := "Bearer " + w.Pass()
		id := wire.Raw(w.Request("GET", path, "", "Authorization", pass).Body()).Items()[0].Get("id").Text()
		testkit.Contains(t, w.Request("GET", path+"/"+id, "", "Authorization", pass).Body(), `"timeline":[{"eventId":"a0"`)
		for method, route := range map[string]string{"GET": path, "POST": path, "DELETE": path + "/" + id} {
			testkit.Equal(t, w.Request(method, route, "", "Authorization", "").Status(), http.StatusUnauthorized)
			testkit.Equal(t, w.Request(method, route, "", "Authorization", pass, "Origin", "https://site.example").Status(), http.StatusForbidden)
		}
		w.refused(w.Stateless("/mcp", `{}`), "delete_pattern", `{"name":"`+id+`"}`, "this session has no pattern")
	})
}
