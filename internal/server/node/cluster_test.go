package node_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const call = wire.MethodCallTool

func three(t *testing.T, test func(t *testing.T, cluster *testkit.Cluster, a, b, c *testkit.Node)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		test(t, cluster, cluster.Add(), cluster.Add(), cluster.Add())
	})
}

func inner(n *testkit.Node) *node.Node { return node.Of(n.Registry) }

// kill has a node vanish with no word to the others.
func kill(n *testkit.Node) {
	n.Bus.Lose(func([]byte) bool { return true })
	n.CutAll()
}

// routingSeenBy is all that an agent can learn of which instance gets its calls.
func routingSeenBy(n *testkit.Node, query string) string {
	m := n.Sessionless("/mcp?"+query).Do(call, `{"name":"bridge_list_hosts"}`)
	var words []string
	for _, h := range m.Body.Get("structuredContent", "hosts").Items() {
		words = append(
			words,
			fmt.Sprintf("%s@%s serves=%s pinned=%s", h.Get("instance").Text(), h.Get("location").Text(), h.Get("serves"), h.Get("pinned")),
		)
	}
	return strings.Join(words, ", ")
}

// The same story is played on one node, and spread over three. A fourth joins at the end.
func TestEveryNodeRoutesAsOneNodeWould(t *testing.T) {
	queries := []string{"session=s1", "session=s2", "session=s1&location=/x"}
	for seed := range uint64(3) {
		three(t, func(t *testing.T, cluster *testkit.Cluster, a, b, c *testkit.Node) {
			random, nodes := rand.New(rand.NewPCG(seed, 0)), []*testkit.Node{a, b, c}
			alone := testkit.NewCluster(t, attach.Options{}).Add()
			tabs := map[int][]*testkit.ScriptedHost{}
			var story []string
			for range 25 {
				i, at, session := random.IntN(4), nodes[random.IntN(3)], fmt.Sprint("s", 1+random.IntN(2))
				both, step := []*testkit.Node{alone, at}, random.IntN(7)
				story = append(story, fmt.Sprint(step, " of ", i))
				switch {
				case step <= 1 || tabs[i] == nil: // a new tab, or one that takes over its own instance
					query := fmt.Sprintf("name=app&instance=%d&location=%s", i, []string{"", "/x"}[i%2])
					tabs[i] = []*testkit.ScriptedHost{alone.Host(query, "t"), at.Host(query, "t")}
				case step == 6:
					for _, n := range both {
						instance := []string{"", fmt.Sprint(i), fmt.Sprint(i)}[len(story)%3]
						n.Sessionless("/mcp?session="+session).Do(call, `{"name":"bridge_use_host","arguments":{"name":"app","instance":"%s"}}`, instance)
					}
				default:
					for _, h := range tabs[i] {
						[]func(){
							h.Cut, h.Leave,
							func() { h.Send(`"method":%q,"params":{"focused":true}`, wire.MethodClaim) },
							func() { h.Send(`"method":%q,"params":{"sessions":[%q]}`, wire.MethodClaim, session) },
						}[step-2]()
					}
				}
				time.Sleep(700 * time.Millisecond)
				for _, query := range queries {
					want := routingSeenBy(alone, query)
					for j, n := range nodes[:1+seed%3] { // the others do not listen yet
						if got := routingSeenBy(n, query); got != want {
							t.Fatalf("seed %d, after %q, with %s, node %d has\n%s\nand not\n%s", seed, story, query, j, got, want)
						}
					}
				}
			}
			for _, n := range append(nodes, cluster.Add()) {
				for _, query := range queries {
					testkit.Equal(t, routingSeenBy(n, query), routingSeenBy(alone, query))
				}
			}
		})
	}
}

func TestHostThatHasLeftIsNotWaitedForOnAnyNode(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		h, agent, began := a.Host("name=app&instance=1", "t"), b.Sessionless("/mcp"), time.Now()
		h.Serve(agent.Call("app_t"))
		h.Leave()
		testkit.Failed(t, agent.Call("app_t").Next(), "not_connected", "no", `"app"`)
		testkit.Equal(t, time.Since(began), 0)
	})
}

func TestWhatAHostSaidBeforeItsAnswerHoldsOnEveryNode(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		testkit.Equal(t, c.Sessionless("/mcp").Tools(), []string{})
		h := a.Host("name=app", "t")
		for i := range 20 {
			s, tool := b.Sessionless("/mcp").Call("app_t"), fmt.Sprint("new", i)
			m := h.Expect(call)
			h.Change(catalog.Tools, "t", tool)
			h.Reply(m, `{"content":[]}`)
			s.Next()
			testkit.Equal(t, c.Sessionless("/mcp").Tools(), []string{"app_t", "app_" + tool})
		}
	})
}

func TestCallOnOldWordOfAClaimNeverReachesTheHost(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		other, h := a.Host("name=app", "t"), a.Host("name=app&session=s", "t")
		agent := b.Sessionless("/mcp?session=s")
		h.Serve(agent.Call("app_t"))
		stale := inner(b).Default.Table.Peek("app", routing.Query{Session: "s"})
		h.Send(`"method":%q,"params":{"sessions":[]}`, wire.MethodClaim)
		synctest.Wait()
		_, err := stale.Do(t.Context(), callerOf("s"), wire.New(call, nil))
		testkit.Failed(t, wire.Failure(err), "not_connected", "no")
		other.Serve(agent.Call("app_t"))
		h.Quiet()
	})
}

func TestDeadNodesCallsFailInTimeAndItsHostsComeBackElsewhere(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		script := testkit.Script{Capabilities: `{"tools":{},"tasks":{"list":{}}}`, Lists: map[string][]string{"tools": {"t"}}}
		h, stays := a.Scripted("name=app&instance=1", script), b.Host("name=stays", "t")
		agent, there := b.Sessionless("/mcp?session=s"), a.Agent("/mcp", testkit.Capable).Via(c.Bridge)
		s := agent.Start(call, `{"name":"app_t","task":{}}`)
		h.Reply(h.Expect(call), `{"task":{"taskId":"7","status":"working"}}`)
		s.Next()
		running, forwarded := agent.Call("app_t"), there.Call("stays_t")
		h.Expect(call)
		stays.Expect(call)
		time.Sleep(time.Second)

		began := time.Now()
		kill(a)
		testkit.Failed(t, running.Next(), "connection_lost", "unknown")
		testkit.Failed(t, forwarded.Next(), "connection_lost", "unknown")
		stays.Expect(wire.MethodCancelled)
		testkit.Equal(t, time.Since(began) < 5*time.Second, true)
		stays.Serve(there.Call("stays_t")) // its session goes on from the database

		waiting := agent.Call("app_t")
		time.Sleep(time.Second)
		h = c.Scripted("name=app&instance=1", script)
		h.Serve(waiting)
		h.Quiet() // the call that was lost is not made again
		testkit.Failed(t, b.Sessionless("/mcp?session=other").Do("tasks/get", `{"taskId":"app_7"}`), "unknown_task", "no")
		s = agent.Start("tasks/get", `{"taskId":"app_7"}`)
		h.Reply(h.Expect("tasks/get"), `{"taskId":"7"}`)
		testkit.JSON(t, s.Next().Payload(), `{"taskId":"app_7"}`)
	})
}

func TestWithoutTheBusLocalCallsGoOn(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		near, far, agent := a.Host("name=near", "t"), b.Host("name=far", "t"), a.Agent("/mcp", testkit.Capable)
		far.Serve(agent.Call("far_t"))
		for _, n := range []*testkit.Node{a, b, c} {
			n.Bus.Down(true)
		}
		began := time.Now()
		near.Serve(agent.Call("near_t"))
		testkit.Equal(t, time.Since(began), 0)
		time.Sleep(time.Second)
		testkit.Failed(t, agent.Call("far_t").Next(), "not_connected", "no")
		a.Host("name=new", "t").Serve(a.Agent("/mcp", testkit.Capable).Call("new_t"))
		testkit.Equal(t, time.Since(began), time.Second)
		for _, n := range []*testkit.Node{a, b, c} {
			n.Bus.Down(false)
		}
		time.Sleep(time.Second)
		far.Serve(agent.Call("far_t"))
		testkit.Equal(t, c.Sessionless("/mcp").Tools(), []string{"far_t", "near_t", "new_t"})
	})
}

func drain(t *testing.T, n *testkit.Node) <-chan error {
	done := make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	go func() {
		defer cancel()
		done <- n.Shutdown(ctx)
	}()
	synctest.Wait()
	return done
}

func TestDrainingMovesAHostBetweenTwoCalls(t *testing.T) {
	for _, query := range []string{"name=app&instance=1", "name=app"} {
		three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
			h, agent := a.Host(query, "t"), b.Sessionless("/mcp")
			long := agent.Call("app_t")
			first := h.Expect(call)
			done := drain(t, a)
			h.Serve(agent.Call("app_t")) // the long call keeps no other waiting
			later := agent.Call("app_t")
			second := h.Expect(call)
			h.Reply(first, `{"content":[]}`)
			testkit.Check(t, long.Next().Err())
			synctest.Wait()

			waiting := []*testkit.Stream{agent.Call("app_t"), a.Sessionless("/mcp").Call("app_t")}
			time.Sleep(10 * time.Second)
			h.Quiet()
			h.Reply(second, `{"content":[]}`)
			testkit.Check(t, later.Next().Err())
			testkit.Equal(t, int(h.Closed().Code), wire.CloseGoingAway)
			time.Sleep(2 * time.Second)
			h = c.Host(query, "t")
			for range waiting {
				h.Reply(h.Expect(call), `{"content":[]}`)
			}
			for _, s := range waiting {
				testkit.Check(t, s.Next().Err())
			}
			testkit.Check(t, <-done)
		})
	}
}

func TestSessionOutlivesTheNodesThatItWasOn(t *testing.T) {
	three(t, func(t *testing.T, cluster *testkit.Cluster, a, b, c *testkit.Node) {
		h, agent := c.Scripted(
			"name=app",
			testkit.Script{Lists: map[string][]string{"tools": {"t"}}},
		), a.Agent("/mcp", testkit.Capable).
			Via(c.Bridge)
		s := agent.Start(wire.MethodSubscribe, `{"uri":"mcpbridge://app/a://b"}`)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		testkit.Check(t, s.Next().Err())
		asking, standalone := agent.Call("app_t"), agent.Get("")
		m := h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, wire.MethodElicit)
		question := asking.Expect(wire.MethodElicit)

		done := drain(t, a)
		standalone.Body()
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		second := agent.Call("app_t")
		m2 := h.Expect(call)
		testkit.Equal(t, m2.Meta.Get(wire.MetaSession).Text(), m.Meta.Get(wire.MetaSession).Text())
		h.Send(`"id":2,"method":%q,"params":{"_meta":{%q:%s}}`, wire.MethodElicit, wire.MetaCall, m2.Meta.Get(wire.MetaCall))
		for i, q := range []*wire.Message{question, second.Expect(wire.MethodElicit)} { // one of each node
			agent.Reply(q, fmt.Sprintf(`{"action":"accept","content":{"n":%d}}`, i+1))
			answer := h.Next()
			testkit.Equal(t, answer.Body.Get("content", "n"), answer.ID)
		}
		asking.Cut()
		resumed := agent.Get(asking.LastID())
		h.Reply(m, `{"content":[]}`)
		h.Reply(m2, `{"content":[]}`)
		testkit.Check(t, resumed.Next().Err())
		testkit.Check(t, second.Next().Err())
		testkit.Check(t, <-done)

		// It moves once more, if it was not on the host's node already.
		cluster.Add()
		done = drain(t, b)
		for _, m := range h.Drain() {
			h.Reply(m, `{}`)
		}
		testkit.Check(t, <-done)
		h.Drain()
		standalone = agent.Get(standalone.LastID())
		testkit.Equal(t, strings.Contains(standalone.Text(), "messages_lost"), false)
		standalone.Expect("notifications/tools/list_changed")
		standalone.Drain()
		h.Send(`"method":%q,"params":{"uri":"a://b"}`, wire.MethodUpdated)
		testkit.JSON(t, standalone.Expect(wire.MethodUpdated).Payload(), `{"uri":"mcpbridge://app/a://b"}`)
		h.Serve(agent.Call("app_t"))
	})
}

func TestAttachingCostsNothingOnNodesThatDoNotListen(t *testing.T) {
	var costs []int
	for _, idle := range []int{0, 6} {
		three(t, func(_ *testing.T, cluster *testkit.Cluster, a, b, c *testkit.Node) {
			nodes := []*testkit.Node{a, b, c}
			for range idle {
				nodes = append(nodes, cluster.Add())
			}
			b.Sessionless("/mcp").Tools()
			time.Sleep(peers.Beat / 5)
			sent := func() (n int) {
				synctest.Wait()
				for _, each := range nodes {
					n += each.Bus.Sent()
				}
				return n
			}
			before := sent()
			a.Host("name=app", "t")
			costs = append(costs, sent()-before)
		})
	}
	// A record, its mark and the acknowledgement, which the first look at its lists may repeat.
	testkit.Equal(t, min(costs[0], costs[1]) >= 3 && max(costs[0], costs[1]) <= 6, true)
}

func TestConsoleOfAnyNodeSeesAllCalls(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		h, tenant := a.Host("name=app", "t"), inner(c).Default
		defer tenant.Watch()()
		defer inner(b).Default.Watch()()
		s := b.Sessionless("/mcp").Start(call, `{"name":"app_t","arguments":{"password":"s3cret"}}`)
		m := h.Expect(call)
		for _, want := range []string{"running", "ok"} {
			time.Sleep(time.Second)
			calls, _ := tenant.Activity.Calls(0)
			testkit.Equal(t, []any{len(calls), calls[0].Tool, calls[0].Outcome, calls[0].Arguments}, []any{1, "t", want, ""})
			h.Reply(m, `{"content":[]}`)
		}
		s.Next()
	})
}
