package relay_test

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTaskBelongsToItsCaller(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		script := testkit.Script{Capabilities: `{"tools":{},"resources":{},"tasks":{"list":{}}}`, Lists: map[string][]string{"tools": {"t"}}}
		h, a, other := b.Scripted("name=app", script), b.Agent("/mcp?session=a", testkit.Capable), b.Agent("/mcp", testkit.Capable)
		theirs := other.Get("")
		s := a.Start(call, `{"name":"app_t","task":{}}`)
		h.Reply(h.Expect(call), `{"task":{"taskId":"1","status":"working"}}`)
		testkit.JSON(t, s.Next().Payload(), `{"task":{"taskId":"app_1","status":"working"}}`)

		for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel"} {
			testkit.Failed(t, other.Do(method, `{"taskId":"app_1"}`), "unknown_task", "no")
			testkit.Failed(t, b.Agent("/mcp/app", `{}`).Do(method, `{"taskId":"1"}`), "unknown_task", "no")
		}
		testkit.Failed(t, other.Do(call, `{"name":"app_t","_meta":{%q:{"taskId":"app_1"}}}`, wire.MetaTask), "unknown_task", "no")
		testkit.JSON(t, other.Do("tasks/list", `{}`).Payload(), `{"tasks":[]}`)

		b.Scripted("name=app", script) // a newer host does not get the task
		a = b.Agent("/mcp?session=a", testkit.Capable)
		s = a.Start("tasks/list", `{}`)
		h.Reply(h.Expect("tasks/list"), `{"tasks":[{"taskId":"2"}],"nextCursor":"2"}`)
		h.Reply(h.Expect("tasks/list"), `{"tasks":[{"taskId":"1"}]}`)
		testkit.JSON(t, s.Next().Payload(), `{"tasks":[{"taskId":"app_1"}]}`)

		s = a.Start("tasks/result", `{"taskId":"app_1"}`)
		m := h.Expect("tasks/result")
		time.Sleep(20 * time.Minute)
		h.Send(`"method":"notifications/tasks/status","params":{"taskId":"1"}`)
		testkit.JSON(t, s.Next().Payload(), `{"taskId":"app_1"}`)
		h.Send(`"id":1,"method":%q,"params":{"_meta":{%q:{"taskId":"1"}}}`, elicit, wire.MetaTask)
		question := s.Expect(elicit)
		a.Reply(question, string(question.Payload()))
		testkit.Equal(
			t,
			[]string{question.Meta.Get(wire.MetaTask, "taskId").Text(), h.Next().Meta.Get(wire.MetaTask, "taskId").Text()},
			[]string{"app_1", "1"},
		)
		h.Reply(m, `{"content":[{"type":"resource_link","uri":"a://b"}]}`)
		testkit.JSON(t, s.Next().Payload(), `{"content":[{"type":"resource_link","uri":"mcpbridge://app/a://b"}]}`)
		for _, m := range theirs.Drain() {
			testkit.Equal(t, wire.IsListChange(m.Method), true)
		}
	})
}

func TestStatelessTaskCanBePolledAndListenedToByItsCallerAlone(t *testing.T) {
	const extension = `{"tools":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Scripted("name=app", testkit.Script{Revision: wire.Stateless, Capabilities: extension, Lists: map[string][]string{"tools": {"t"}}})
		a, other := b.Stateless("/mcp?session=a", extension), b.Stateless("/mcp?session=o", extension)
		s := a.Call("app_t")
		h.Reply(h.Expect(call), `{"resultType":"task","taskId":"1"}`)
		testkit.Equal(t, s.Next().Body.Get("taskId").Text(), "app_1")
		s = a.Start("tasks/get", `{"taskId":"app_1"}`)
		m := h.Expect("tasks/get")
		h.Reply(m, `{"resultType":"complete","taskId":%s}`, m.Body.Get("taskId"))
		testkit.Equal(t, s.Next().Body.Get("taskId").Text(), "app_1")
		testkit.Failed(t, other.Do("tasks/update", `{"taskId":"app_1"}`), "unknown_task", "no")
		testkit.Failed(t, b.Agent("/mcp/app?session=a", `{}`).Do("tasks/get", `{"taskId":"1"}`), "unknown_method", "no")

		const listen = `{"notifications":{"taskIds":["app_1"]}}`
		testkit.JSON(t, other.Do("subscriptions/listen", listen).Body.Raw(), `{"notifications":{}}`)
		s, m = a.Start("subscriptions/listen", listen), h.Expect("subscriptions/listen")
		h.Send(
			`"method":%q,"params":{"notifications":%s,"_meta":{%q:%s}}`,
			wire.MethodAcknowledged,
			m.Body.Get("notifications"),
			wire.MetaSubscription,
			m.ID,
		)
		testkit.JSON(t, s.Next().Body.Raw(), listen)
		h.Send(`"method":"notifications/tasks","params":{"taskId":"1","_meta":{%q:%s}}`, wire.MetaSubscription, m.ID)
		testkit.JSON(t, s.Next().Payload(), `{"taskId":"app_1","_meta":{"io.modelcontextprotocol/subscriptionId":3}}`)
	})
}

func TestTaskOutlivesAReloadAndItsResultsLinksCanBeReadBack(t *testing.T) {
	const extension = `{"tools":{},"resources":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	script := testkit.Script{Revision: wire.Stateless, Capabilities: extension, Lists: map[string][]string{"tools": {"t"}}}
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Scripted("name=app&instance=i", script), b.Stateless("/mcp?session=a", extension)
		s := a.Call("app_t")
		h.Reply(h.Expect(call), `{"resultType":"task","taskId":"1"}`)
		testkit.Check(t, s.Next().Err())
		h.Cut()
		time.Sleep(time.Second)
		s = a.Start("tasks/get", `{"taskId":"app_1"}`)
		s.Quiet()
		h = b.Scripted("name=app&instance=i", script)
		h.Reply(h.Expect("tasks/get"), `{"resultType":"complete","taskId":"1","result":{"content":[{"type":"resource_link","uri":"a://b"}]}}`)
		testkit.JSON(t, s.Next().Body.Get("result"), `{"content":[{"type":"resource_link","uri":"mcpbridge://app/a://b"}]}`)
	})
}
