package eventlog_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestSubscribersShareOneUpstreamSubscriptionWhichDeduplicates(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := attachSource(b, "", "push")
		first := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick","arguments":{"a":1,"b":2}}`)
		h.accept(t, "null", `"cursor":"c0"`)
		second := b.Stateless("/mcp/app?session=other", `{}`).Start(wire.MethodStreamEvents, `{"name":"tick","arguments":{"b":2, "a":1}}`)
		testkit.Equal(t, story(first)+" "+story(second), "active active")
		h.Quiet()
		h.Send(
			`"method":%q,"params":{"eventId":"x","name":"tick","timestamp":"2026-01-02T03:04:05","data":{"big":9007199254740993},"type":"gap",`+
				`"_meta":{"own":1,"mcpbridge/gap":{},%q:%s}}`,
			wire.MethodEvent,
			wire.MetaSubscription,
			h.stream.ID,
		)
		for s, name := range map[*testkit.Stream]string{first: "app.tick", second: "tick"} {
			m := s.Expect(wire.MethodEvent)
			m.Body = m.Body.Without("cursor")
			testkit.JSON(t, m.Payload(), `{"eventId":"x","name":"`+name+`","timestamp":"2026-01-02T03:04:05","data":{"big":9007199254740993},
				"_meta":{"own":1,"io.modelcontextprotocol/subscriptionId":1}}`)
		}
		h.emit(1, 2, 1, 3)
		h.emit(2)
		testkit.Equal(t, story(first), "1 2 3")
	})
}

func TestSubscriptionComesBackFromItsCommittedCursor(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "&instance=i")
		h.emit(1)
		h.Reply(h.stream, `{}`)
		h.accept(t, `"c1"`, `"cursor":"c9"`) // it has not replayed up to there yet
		h.Reply(h.stream, `{}`)              // and it ends right after its start, which is no failure
		h.accept(t, `"c1"`, `"cursor":"c1","heartbeatMs":2000`)
		h.push("heartbeat", `"cursor":"c5"`)
		began := time.Now()
		h.Expect(wire.MethodCancelled)
		testkit.Equal(t, time.Since(began), 6*time.Second)
		h.accept(t, `"c5"`, `"cursor":"c5"`)
		h.emit(6)
		h.Cut()
		time.Sleep(time.Hour)
		h = attachSource(b, "&instance=i", "push")
		h.accept(t, `"c6"`, `"cursor":"c6"`)
		h.emit(6, 7)
		testkit.Equal(t, story(s), "1 error-32603 6 7")
	})
}

func TestEveryWayToLoseEventsLeavesAGap(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		h.emit(1)
		h.push("active", `"cursor":"c4","truncated":true`)
		h.emit(5)
		testkit.Equal(t, story(s), "1 gap:truncated 5")

		h.Leave()
		h = attachSource(b, "", "push") // hosts with no instance count as one
		h.accept(t, `"c5"`, `"cursor":"c7","truncated":true`)
		testkit.Equal(t, story(s), "gap:truncated")

		newer := attachSource(b, "&instance=other", "push")
		h.Expect(wire.MethodCancelled)
		newer.accept(t, "null", `"truncated":true`)
		newer.push("event", occurrence(8))
		newer.push("active", `"truncated":true`) // with no cursor that means nothing
		testkit.Equal(t, story(s), "gap:instance_changed 8")
		newer.Reply(newer.stream, `{}`)
		newer.accept(t, "null", `"cursor":null`)
		testkit.Equal(t, story(s), "gap:no_replay")

		for _, bad := range []string{
			`"data":{"n":"nine"}`, `"data":[]`, `"data":{"x":"` + strings.Repeat("x", wire.MaxEvent) + `"}`,
			`"timestamp":"noon"`, `"eventId":9`, `"name":"tock"`,
		} {
			change := wire.Raw("{" + bad + "}").Object()[0]
			fields := wire.Raw("{"+occurrence(9)+"}").Object().With(change.Key, change.Value).Raw()
			newer.push("event", string(fields[1:len(fields)-1]))
			testkit.Equal(t, story(s), "gap:event_refused")
		}
		newer.emit(9)
		testkit.Equal(t, story(s), "9")
	})
}

func TestGapStartsAtTheLastProof(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		time.Sleep(10 * time.Second)
		h.push("heartbeat", `"cursor":"c0"`)
		time.Sleep(10 * time.Second)
		h.push("active", `"cursor":"c9","truncated":true`)
		testkit.JSON(t, s.Next().Meta.Get(wire.MetaGap), `{"cause":"truncated","from":"2000-01-01T00:00:10Z","to":"2000-01-01T00:00:20Z"}`)
	})
}

func TestPollingKeepsItsFloorAndItsBounds(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := attachSource(b, "", "poll")
		s := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
		last := time.Now()
		answer := func(cursor, result string) time.Duration {
			t.Helper()
			m := h.asked(t, wire.MethodPollEvents, cursor)
			waited := time.Since(last)
			h.Reply(m, "{%s}", result)
			synctest.Wait()
			last = time.Now()
			return waited
		}
		answer("null", `"cursor":"a","nextPollMs":10`)
		testkit.Equal(t, answer(`"a"`, `"cursor":"b","nextPollMs":90000,"events":[{`+occurrence(1)+`}]`), time.Second)
		testkit.Equal(t, answer(`"b"`, `"cursor":"c","hasMore":true,"truncated":true,"events":[{`+occurrence(2)+`}]`), 90*time.Second)
		for range eventlog.MaxPages - 1 {
			testkit.Equal(t, answer(`"c"`, `"cursor":"c","hasMore":true`), 0)
		}
		testkit.Equal(t, answer(`"c"`, `"cursor":"c"`), time.Second)
		testkit.Equal(t, story(s), "active 1 gap:truncated 2")

		for _, bad := range []string{`"hasMore":true`, `"cursor":7`} {
			answer(`"c"`, bad+`,"events":[{`+occurrence(3)+`}]`)
			answer(`"c"`, `"cursor":"c"`)
			testkit.Equal(t, story(s), "error-32603")
		}
		answer(`"c"`, `"events":[{`+occurrence(3)+`}]`)
		answer("null", `"cursor":"d"`)
		testkit.Equal(t, story(s), "3 gap:no_replay")
	})
}

func TestHostsErrorsAreRetriedQuarantinedOrFinalAndNeverQuoted(t *testing.T) {
	fail := func(code int) string {
		return fmt.Sprintf(`"error":{"code":%d,"message":"host text","data":{"kind":"event","x":"host text"}}`, code)
	}
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		for code, told := range map[int]string{-32025: "error-32025", -32013: "error-32025", 12345: "error-32603"} {
			h.push("terminated", fail(code))
			testkit.Equal(t, story(s), told)
			h.accept(t, `"c0"`, `"cursor":"c0"`)
			synctest.Wait()
		}
		h.push("error", fail(-32026))
		testkit.Equal(t, story(s), "error-32026")

		h.emit(1)
		h.push("terminated", fail(-32023))
		testkit.Equal(t, story(s), "1 terminated-32023 end")
		testkit.Contains(t, s.Text(), `"kind":"event"`)
		testkit.Equal(t, strings.Contains(s.Text(), "host text"), false)
		h.Expect(wire.MethodCancelled)
		time.Sleep(time.Minute)
		h.Quiet()
		h.Change(catalog.Events, tick("push"))
		h.accept(t, `"c1"`, `"cursor":"c1"`)

		a := b.Stateless("/mcp", `{}`)
		one := a.Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
		testkit.Equal(t, story(one), "active")
		other := a.Start(wire.MethodStreamEvents, `{"name":"app.tick","arguments":{"a":1}}`)
		h.Send(`"id":%s,%s`, h.Expect(wire.MethodStreamEvents).ID, fail(-32024))
		testkit.Equal(t, story(other)+", "+story(one), "end-32024, terminated-32024 end")
		h.Expect(wire.MethodCancelled)
		time.Sleep(time.Minute)
		h.Quiet()
		h.Serve(a.Call("app_t"))
		attachSource(b, "", "push").accept(t, `"c1"`, `"cursor":"c1"`)
	})
}

func TestRemovedTypeEndsItsSubscriptionsAndAGrownOneDoesNot(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		h.Change(catalog.Events, strings.Replace(tick("push"), `"n":{"type":"integer"}`, `"n":{"type":"number"}`, 1))
		h.push("event", strings.Replace(occurrence(1), `"n":1`, `"n":1.5`, 1))
		time.Sleep(time.Second)
		testkit.Equal(t, story(s), "1.5")
		h.Change(catalog.Events)
		time.Sleep(time.Minute)
		testkit.Equal(t, story(s), "terminated-32023 end")
	})
}

func TestUpstreamSubscriptionOutlivesItsLastSubscriberForAStatedTime(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := attachSource(b, "", "push")
		p := startPoller(t, b.Stateless("/mcp", `{}`), func() { h.accept(t, "null", `"cursor":"c0","heartbeatMs":3600000`) })
		time.Sleep(eventlog.Linger - time.Second)
		h.emit(1)
		testkit.Equal(t, p.story(""), "1")
		began := time.Now()
		h.Expect(wire.MethodCancelled)
		testkit.Equal(t, time.Since(began), eventlog.Linger)

		testkit.Equal(t, p.story(""), "")
		h.accept(t, `"c1"`, `"cursor":"c1","heartbeatMs":3600000`)
		h.emit(2)
		testkit.Equal(t, p.story(""), "2")
		h.Expect(wire.MethodCancelled)
		startPoller(t, p.agent, func() { h.accept(t, "null", `"cursor":"c8"`) }) // who starts from now gets no history
		testkit.Equal(t, p.story(""), "gap:not_subscribed")
	})
}

func TestLockedDatabaseAdvancesNoCursorAndToolsGoOn(t *testing.T) {
	dir := t.TempDir()
	testkit.RunWith(t, attach.Options{Data: dir}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		h.emit(1)
		db, err := sql.Open("sqlite", filepath.Join(dir, store.File))
		testkit.Check(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		_, err = db.ExecContext(t.Context(), "BEGIN EXCLUSIVE")
		testkit.Check(t, err)
		h.emit(2)
		h.accept(t, `"c1"`, `"cursor":"c1"`)
		h.Serve(b.Agent("/mcp", `{}`).Call("app_t"))
		testkit.Equal(t, story(s), "1 error-32603")
		testkit.Equal(t, strings.Contains(s.Text(), dir), false)
		_, err = db.ExecContext(t.Context(), "ROLLBACK")
		testkit.Check(t, err)
		h.emit(2)
		testkit.Equal(t, story(s), "2")
	})
}
