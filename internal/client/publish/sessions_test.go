package publish_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const resource = `{"uri":"file:///a"}`

// perSession returns the main server, and each session's as it is started.
func perSession(t *testing.T, b *testkit.Bridge) (*child, <-chan *child) {
	children := startOffering(t, b, publish.Server{Features: publish.Features{PerSession: true, Idle: time.Minute}},
		`{"tools":{},"logging":{},"resources":{"subscribe":true},"tasks":{"requests":{"tools":{"call":{}}}}}`)
	return <-children, children
}

// serve answers the next message, which must have this method.
func (c *child) serve(t *testing.T, method, result string) *wire.Message {
	t.Helper()
	select {
	case m := <-c.inbox:
		testkit.Equal(t, m.Method, method)
		c.send(`"id":%s,"result":%s`, m.ID, result)
		return m
	case <-time.After(time.Second):
		t.Fatalf("no %s came", method)
		return nil
	}
}

func (c *child) runsAfter(wait time.Duration) bool {
	select {
	case <-c.ended:
		return false
	case <-time.After(wait):
		return true
	}
}

func subscribe(t *testing.T, b *testkit.Bridge, children <-chan *child) (*testkit.Agent, *child) {
	a := b.Agent("/mcp/app", `{}`)
	s, c := a.Start(wire.MethodSubscribe, resource), <-children
	c.serve(t, wire.MethodSubscribe, `{}`)
	testkit.Check(t, s.Next().Err())
	return a, c
}

func TestEverySessionsServerGetsTheLogLevel(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		main, children := perSession(t, b)
		for _, a := range []*testkit.Agent{b.Agent("/mcp/app", `{}`), b.Agent("/mcp/app", `{}`)} {
			testkit.Check(t, a.Do(wire.MethodSetLevel, `{"level":"info"}`).Err())
			s, c := a.Call("t"), <-children
			c.serve(t, wire.MethodCallTool, `{}`)
			testkit.Check(t, s.Next().Err())
			testkit.Equal(t, <-c.levels, "debug")
		}
		testkit.Equal(t, <-main.levels, "debug")
	})
}

func TestSubscriptionKeepsASessionsServerWhoseUpdatesAreForThatSession(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		one, c1 := subscribe(t, b, children)
		two, c2 := subscribe(t, b, children)
		first, second := one.Get(""), two.Get("")
		testkit.Equal(t, c1.runsAfter(2*time.Minute), true)
		c1.send(`"method":%q,"params":{"uri":"file:///a","_meta":{%q:"a remote server's"}}`, wire.MethodUpdated, wire.MetaCall)
		testkit.JSON(t, first.Expect(wire.MethodUpdated).Payload(), resource)
		second.Quiet()

		testkit.Check(t, one.Do(wire.MethodUnsubscribe, resource).Err())
		two.Start(wire.MethodUnsubscribe, resource)
		c2.serve(t, wire.MethodUnsubscribe, `{}`)
		c1.serve(t, wire.MethodUnsubscribe, `{}`)
		testkit.Equal(t, []bool{c1.runsAfter(2 * time.Minute), c2.runsAfter(time.Minute)}, []bool{false, false})
	})
}

func TestSubscriptionThatIsRefusedOrCancelledKeepsNoServer(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		a := b.Agent("/mcp/app", `{}`)
		s, c := a.Start(wire.MethodSubscribe, resource), <-children
		c.send(`"id":%s,"error":{"code":-32002,"message":"no such resource"}`, (<-c.inbox).ID)
		testkit.Equal(t, s.Next().ErrorCode(), -32002)
		a.Start(wire.MethodSubscribe, resource)
		late := <-c.inbox
		a.Send(`"method":%q,"params":{"requestId":3}`, wire.MethodCancelled)
		testkit.Equal(t, (<-c.inbox).Method, wire.MethodCancelled)
		c.send(`"id":%s,"result":{}`, late.ID)
		testkit.Equal(t, c.runsAfter(2*time.Minute), false)
	})
}

func TestSessionsNextServerGetsItsSubscriptions(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		a, c := subscribe(t, b, children)
		_ = c.socket.Close(wire.CloseGoingAway, "crashed")
		synctest.Wait()
		s, c := a.Call("t"), <-children
		testkit.JSON(t, c.serve(t, wire.MethodSubscribe, `{}`).Body.Raw(), resource)
		c.serve(t, wire.MethodCallTool, `{}`)
		testkit.Check(t, s.Next().Err())
		testkit.Equal(t, c.runsAfter(2*time.Minute), true)
	})
}

func TestEqualTaskIDsOfTwoSessionsStayApart(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		const task = `{"taskId":"1","status":"working"}`
		agents, servers := []*testkit.Agent{b.Agent("/mcp/app", `{}`), b.Agent("/mcp/app", `{}`)}, []*child{}
		for _, a := range agents {
			s, c := a.Start(wire.MethodCallTool, `{"name":"t","task":{}}`), <-children
			c.serve(t, wire.MethodCallTool, `{"task":`+task+`}`)
			testkit.JSON(t, s.Next().Payload(), `{"task":`+task+`}`)
			servers = append(servers, c)
		}
		streams := []*testkit.Stream{agents[0].Get(""), agents[1].Get("")}
		for i, a := range agents {
			servers[i].send(`"method":"notifications/tasks/status","params":%s`, task)
			testkit.JSON(t, streams[i].Next().Payload(), task)
			s := a.Start("tasks/get", `{"taskId":"1"}`)
			servers[i].serve(t, "tasks/get", task)
			testkit.Check(t, s.Next().Err())
		}
		streams[0].Quiet()
	})
}

func TestSessionsServerThatCannotStartFailsOnlyItsCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		main, children := perSession(t, b)
		a := b.Agent("/mcp/app", `{}`)
		main.faults <- os.ErrNotExist
		testkit.Failed(t, a.Call("t").Next(), "not_connected", "no", os.ErrNotExist.Error())
		s := a.Call("t")
		(<-children).serve(t, wire.MethodCallTool, `{}`)
		testkit.Check(t, s.Next().Err())
	})
}

func TestSubscriptionIDsAreTheBridgesOwnOnEverySocket(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		var server publish.Server
		server.Protocol = wire.Stateless
		c := <-start(t, b, server)
		old := <-c.inbox
		b.CutAll()
		testkit.Equal(t, (<-c.inbox).Body.Get("requestId"), old.ID)
		listen, stream := <-c.inbox, b.Agent("/mcp/app", `{}`).Get("")
		synctest.Wait()
		const changed = `"method":"notifications/tools/list_changed","params":{"_meta":{%q:%s}}`
		c.send(changed, wire.MetaSubscription, listen.ID)
		stream.Expect("notifications/tools/list_changed")

		time.Sleep(time.Minute)
		c.send(`"id":%s,"result":{"_meta":{%q:%[1]s}}`, listen.ID, wire.MetaSubscription)
		testkit.Equal(t, (<-c.inbox).Method, wire.MethodListen)
	})
}

func TestServerOfASubscriberThatHasLeftIsStoppedThoughAnotherStays(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		one, c1 := subscribe(t, b, children)
		two, _ := subscribe(t, b, children)
		two.Get("")
		b.Request("DELETE", one.Path, "", "Mcp-Session-Id", one.Session).Status()
		testkit.Equal(t, c1.runsAfter(20*time.Minute), false)
	})
}

func TestEqualElicitationIDsStayApart(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		_, children := perSession(t, b)
		var streams []*testkit.Stream
		var servers []*child
		for range 2 {
			s, c := b.Agent("/mcp/app", testkit.Capable).Call("t"), <-children
			<-c.inbox
			c.send(`"id":"q","method":%q,"params":{"mode":"url","url":"https://a.example","message":"m","elicitationId":"1"}`, wire.MethodElicit)
			s.Expect(wire.MethodElicit)
			streams, servers = append(streams, s), append(servers, c)
		}
		servers[0].send(`"method":%q,"params":{"elicitationId":"1"}`, wire.MethodElicited)
		streams[1].Quiet()
		streams[0].Expect(wire.MethodElicited)
	})
}
