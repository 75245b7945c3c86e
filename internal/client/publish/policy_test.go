package publish_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// runLong keeps the two ends' pings apart: on an in-memory pipe, two pongs at once block each other.
func runLong(t *testing.T, test func(*testing.T, *testkit.Bridge)) {
	testkit.RunWith(t, attach.Options{Keepalive: 15*time.Second + time.Millisecond}, bridge.Options{}, test)
}

// guarded returns a server whose every call waits for a verdict.
func guarded(verdicts <-chan error) publish.Server {
	always := func(string) bool { return true }
	return publish.Server{Policy: publish.Policy{Guards: always, Approve: func(ctx context.Context, _ *wire.Message) error {
		select {
		case verdict := <-verdicts:
			return verdict
		case <-ctx.Done():
			return ctx.Err()
		}
	}}}
}

func TestForbiddenToolIsNeitherListedNorCalled(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		c := <-start(t, b, publish.Server{Policy: publish.Policy{Allows: func(tool string) bool { return tool == "other" }}})
		a := b.Agent("/mcp/app", `{}`)
		testkit.Equal(t, a.Tools(), []string{})
		for _, params := range []string{`{"name":"t"}`, `{"name":"\u0074"}`, `{"name":"other","Name":"t"}`, `{"name":"other","name":"t"}`} {
			testkit.Equal(t, a.Do(wire.MethodCallTool, "%s", params).Error != nil, true)
		}
		testkit.Failed(t, a.Call("t").Next(), "tool_denied", "no", `"t"`)
		a.Send(`"method":"tools/call","params":{"name":"t"}`)
		synctest.Wait()
		testkit.Equal(t, len(c.inbox), 0)
	})
}

func TestCallWaitsForAPersonBeyondTheBridgesTimeout(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		verdicts := make(chan error)
		c, a := <-start(t, b, guarded(verdicts)), b.Agent("/mcp", `{}`)
		s := a.Call("app_t")
		time.Sleep(3 * hostconn.DefaultCallTimeout)
		s.Quiet()
		testkit.Equal(t, len(c.inbox), 0)
		verdicts <- nil
		c.send(`"id":%s,"result":{}`, (<-c.inbox).ID)
		testkit.Check(t, s.Next().Err())

		s = a.Call("app_t")
		verdicts <- errors.New("denied by the user")
		testkit.Failed(t, s.Next(), "denied", "no", "the call was denied by the user")
		testkit.Equal(t, len(c.inbox), 0)
	})
}

func TestAgentIsToldOfTheWaitAndTheClockRunsAgainAfterAYes(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		verdicts := make(chan error)
		<-start(t, b, guarded(verdicts))
		s := b.Agent("/mcp", `{}`).Start(wire.MethodCallTool, `{"name":"app_t","_meta":{"progressToken":1}}`)
		testkit.Contains(t, s.Expect(wire.MethodProgress).Body.Get("message").Text(), "Waiting for the user")
		verdicts <- nil
		testkit.Failed(t, s.Next(), "timeout", "unknown")
	})
}

func TestServerThatAsksTheUserOrReportsProgressWithNoTokenOutlastsTheTimeout(t *testing.T) {
	for _, asks := range [][]string{{"t"}, nil} {
		runLong(t, func(t *testing.T, b *testkit.Bridge) {
			c := <-start(t, b, publish.Server{Policy: publish.Policy{Asks: asks}})
			s, call := b.Agent("/mcp", `{}`).Call("app_t"), <-c.inbox
			for i := range 4 {
				time.Sleep(hostconn.DefaultCallTimeout / 2)
				if asks == nil {
					c.send(
						`"method":%q,"params":{"progressToken":null,"progress":%d,"_meta":{%q:%s}}`,
						wire.MethodProgress,
						i,
						wire.MetaCall,
						call.Meta.Get(wire.MetaCall),
					)
				}
			}
			c.send(`"id":%s,"result":{}`, call.ID)
			testkit.Check(t, s.Next().Err())
		})
	}
}

func TestHeldCallNeverRunsOnceItsAgentOrSocketIsGone(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		verdicts := make(chan error, 2)
		c, a := <-start(t, b, guarded(verdicts)), b.Agent("/mcp", `{}`)
		a.Call("app_t")
		a.Call("app_t")
		synctest.Wait()
		a.Send(`"method":%q,"params":{"requestId":2}`, wire.MethodCancelled)
		synctest.Wait()
		b.CutAll()
		verdicts <- nil
		verdicts <- nil
		time.Sleep(time.Minute)
		testkit.Equal(t, []int{len(verdicts), len(c.inbox)}, []int{2, 0})
	})
}

func TestEntrysTimeoutAnswersOnceAndCancels(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		c, a := <-start(t, b, publish.Server{Timeouts: publish.Timeouts{CallTimeout: 3 * time.Second}}), b.Agent("/mcp", `{}`)
		s, call := a.Call("app_t"), <-c.inbox
		testkit.Failed(t, s.Next(), "timeout", "unknown", "3s")
		testkit.Equal(t, (<-c.inbox).Method, wire.MethodCancelled)
		c.send(`"id":%s,"result":{}`, call.ID)
		time.Sleep(time.Minute)
	})
}

func TestServerThatStopsReadingIsRestartedOnceNoCallMayExplainIt(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		var mu sync.Mutex
		var states []publish.State
		children := start(t, b, publish.Server{Observer: publish.Observer{OnState: func(state publish.State, _ error) {
			mu.Lock()
			defer mu.Unlock()
			if len(states) == 0 || states[len(states)-1] != state {
				states = append(states, state)
			}
		}}})
		c, a := <-children, b.Agent("/mcp", `{}`)
		time.Sleep(time.Hour + time.Second)
		for range cap(c.inbox) {
			c.inbox <- nil // the next call blocks its reader
		}
		s := a.Call("app_t")
		time.Sleep(hostconn.DefaultCallTimeout - time.Second)
		testkit.Equal(t, len(children), 0)
		testkit.Failed(t, s.Next(), "timeout", "unknown")
		<-children
		<-c.inbox
		time.Sleep(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		up := []publish.State{publish.Starting, publish.Connecting, publish.Attached}
		testkit.Equal(t, states, append(append(up[:3:3], publish.Unresponsive, publish.Down), up...))
	})
}
