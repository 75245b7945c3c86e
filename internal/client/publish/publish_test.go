package publish_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// child is a server that says nothing of which call a message belongs to. It ignores calls until
// it is initialized.
type child struct {
	socket wire.Socket
	hello  chan *wire.Message
	inbox  chan *wire.Message
	ended  chan struct{}
	offers string      // its capabilities
	levels chan string // that it was set to
	faults chan error  // for the next starts of any child
}

func (c *child) send(format string, args ...any) {
	_ = c.socket.Write([]byte(`{"jsonrpc":"2.0",` + fmt.Sprintf(format, args...) + "}"))
}

func (c *child) run() {
	defer close(c.ended)
	for initialized := false; ; {
		m, _, err := wire.Receive(c.socket, 1<<20)
		switch {
		case err != nil:
			return
		case m.Method == wire.MethodInitialize:
			c.hello <- m
			c.send(`"id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":%s}`, m.ID, c.offers)
		case m.Method == wire.MethodDiscover:
			initialized = true
			c.send(`"id":%s,"result":{"supportedVersions":[%q],"capabilities":{"tools":{"listChanged":true}}}`, m.ID, wire.Stateless)
		case m.Method == wire.MethodPing && m.Meta.Get(wire.MetaVersion) != nil:
			c.inbox <- m
		case m.Method == wire.MethodInitialized:
			initialized = true
		case !initialized:
		case m.Method == wire.MethodListen:
			c.send(
				`"method":%q,"params":{"notifications":%s,"_meta":{%q:%s}}`,
				wire.MethodAcknowledged,
				m.Body.Get("notifications"),
				wire.MetaSubscription,
				m.ID,
			)
			c.inbox <- m
		case m.Method == wire.MethodSetLevel:
			c.levels <- m.Body.Get("level").Text()
			c.send(`"id":%s,"result":{}`, m.ID)
		case m.Method == "resources/list", m.Method == "resources/templates/list":
			c.send(`"id":%s,"result":{"resources":[],"resourceTemplates":[]}`, m.ID)
		case m.Method == wire.MethodListTools, m.Method == wire.MethodPing:
			c.send(`"id":%s,"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`, m.ID)
		default:
			c.inbox <- m
		}
	}
}

func (c *child) ask() { c.send(`"id":"q","method":%q,"params":{}`, wire.MethodElicit) }

// start publishes a server as app, and returns each child as it is started.
func start(t *testing.T, b *testkit.Bridge, s publish.Server) <-chan *child {
	return startOffering(t, b, s, `{"tools":{}}`)
}

func startOffering(t *testing.T, b *testkit.Bridge, s publish.Server, capabilities string) <-chan *child {
	children, faults := make(chan *child, 100), make(chan error, 1)
	bridge, _ := dial.ParseBridge(testkit.URL)
	s.Name, s.Instance, s.Log = "app", "i", slog.New(slog.DiscardHandler)
	s.Dialer = dial.Dialer{Bridge: bridge, Token: testkit.Token, Client: b.Client, Limit: 1 << 20}
	s.Open = func() (wire.Socket, error) {
		if len(faults) > 0 {
			return nil, <-faults
		}
		ours, theirs := wire.Pipe()
		c := &child{
			theirs,
			make(chan *wire.Message, 10),
			make(chan *wire.Message, 100),
			make(chan struct{}),
			capabilities,
			make(chan string, 10),
			faults,
		}
		go c.run()
		children <- c
		return ours, nil
	}
	done := make(chan error)
	go func() { done <- s.Run(t.Context()) }()
	t.Cleanup(func() { testkit.Check(t, <-done) })
	synctest.Wait()
	return children
}

func TestChildSeesOneHandshakeAndNoIDTwiceHoweverOftenTheSocketDrops(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		children, a := start(t, b, publish.Server{}), b.Agent("/mcp", `{}`)
		c, seen := <-children, map[string]bool{}
		for range 4 {
			s, m := a.Start(wire.MethodCallTool, `{"name":"app_t","_meta":{"progressToken":"p"}}`), <-c.inbox
			testkit.Equal(t, seen[string(m.ID)], false)
			seen[string(m.ID)] = true
			c.send(`"method":%q,"params":{"progressToken":%s}`, wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken))
			testkit.JSON(t, s.Next().Payload(), `{"progressToken":"p"}`)
			c.send(`"id":%s,"result":{}`, m.ID)
			testkit.Check(t, s.Next().Err())
			synctest.Wait()
			b.CutAll()
		}
		testkit.Equal(t, []int{len(c.hello), len(children)}, []int{1, 0})
	})
}

func TestStatelessServerGetsNoPingAndStaysAttached(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		var s publish.Server
		s.Protocol = wire.Stateless
		children := start(t, b, s)
		c := <-children
		time.Sleep(10 * time.Minute)
		testkit.Equal(t, (<-c.inbox).Method, wire.MethodListen)
		testkit.Equal(t, []int{len(c.inbox), len(children), len(b.Hosts())}, []int{0, 0, 1})
	})
}

func TestCallFromBeforeAReconnectNeverReachesALaterAgent(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		c := <-start(t, b, publish.Server{})
		b.Agent("/mcp", testkit.Capable).Start(wire.MethodCallTool, `{"name":"app_t","_meta":{"progressToken":1}}`)
		old := <-c.inbox
		b.CutAll()
		testkit.Equal(t, (<-c.inbox).Body.Get("requestId"), old.ID)

		s := b.Agent("/mcp", testkit.Capable).Start(wire.MethodCallTool, `{"name":"app_t","_meta":{"progressToken":1}}`)
		<-c.inbox
		c.ask()
		testkit.Failed(t, <-c.inbox, "ambiguous_caller", "no")
		c.send(`"method":%q,"params":{"progressToken":%s}`, wire.MethodProgress, old.Meta.Get(wire.MetaProgressToken))
		time.Sleep(wire.CancelGrace + time.Second)
		c.send(`"id":%s,"result":{"for":"the first agent"}`, old.ID)
		s.Quiet()
		c.ask()
		s.Expect(wire.MethodElicit)
	})
}

func TestChildThatDiesIsStartedAgainAndCallsWaitForIt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		children, a := start(t, b, publish.Server{}), b.Agent("/mcp", `{}`)
		c, s := <-children, a.Call("app_t")
		<-c.inbox
		_ = c.socket.Close(wire.CloseGoingAway, "crashed")
		testkit.Failed(t, s.Next(), "connection_lost", "unknown")
		synctest.Wait()
		s, c = a.Call("app_t"), <-children
		c.send(`"id":%s,"result":{}`, (<-c.inbox).ID)
		testkit.Check(t, s.Next().Err())
	})
}

func TestRootsAreDeclaredAndRelayedOnlyOnRequest(t *testing.T) {
	for _, roots := range []bool{false, true} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			c := <-start(t, b, publish.Server{Features: publish.Features{Roots: roots}})
			testkit.Equal(t, (<-c.hello).Body.Get("capabilities", "roots") != nil, roots)
			s := b.Agent("/mcp", testkit.Capable).Call("app_t")
			testkit.Equal(t, (<-c.inbox).Method == wire.MethodRootsChanged, roots)
			c.send(`"id":1,"method":%q`, wire.MethodListRoots)
			if roots {
				s.Expect(wire.MethodListRoots)
			} else {
				testkit.Failed(t, <-c.inbox, "missing_capability", "no", "--roots")
			}
		})
	}
}

func TestChildPerSessionMakesQuestionsUnambiguousAndIsReaped(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		children := start(t, b, publish.Server{Features: publish.Features{PerSession: true, Idle: time.Minute}})
		<-children
		one, two := b.Agent("/mcp/app", testkit.Capable), b.Agent("/mcp", testkit.Capable)
		testkit.Equal(t, one.Tools(), []string{"t"})
		testkit.Equal(t, len(children), 0)
		first, c1 := one.Call("t"), <-children
		second, c2 := two.Call("app_t"), <-children
		m1, m2 := <-c1.inbox, <-c2.inbox
		c1.ask()
		c2.ask()
		one.Reply(first.Expect(wire.MethodElicit), `{"from":1}`)
		two.Reply(second.Expect(wire.MethodElicit), `{"from":2}`)
		testkit.JSON(t, (<-c1.inbox).Encode(), `{"jsonrpc":"2.0","id":"q","result":{"from":1}}`)
		testkit.JSON(t, (<-c2.inbox).Encode(), `{"jsonrpc":"2.0","id":"q","result":{"from":2}}`)

		c1.send(`"id":%s,"result":{}`, m1.ID)
		began := time.Now()
		<-c1.ended
		testkit.Equal(t, time.Since(began), time.Minute)
		time.Sleep(2 * time.Minute)
		c2.send(`"id":%s,"result":{}`, m2.ID) // it was busy, so it was kept
		testkit.Check(t, second.Next().Err())

		for i := range publish.MaxSessions - 1 {
			b.Agent(fmt.Sprint("/mcp?session=", i), `{}`).Call("app_t")
			<-children
		}
		testkit.Failed(t, one.Call("t").Next(), "busy", "no", "64")
	})
}

func TestAgentSessionsStartNoChildrenByDefault(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		children := start(t, b, publish.Server{})
		c := <-children
		for range 20 {
			a := b.Agent("/mcp", `{}`)
			s := a.Call("app_t")
			c.send(`"id":%s,"result":{}`, (<-c.inbox).ID)
			testkit.Check(t, s.Next().Err())
			b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", a.Session).Status()
		}
		testkit.Equal(t, len(children), 0)
	})
}

func TestNameComesFromTheCommand(t *testing.T) {
	for command, want := range map[string]string{
		"npx -y @modelcontextprotocol/server-filesystem@1.0 .": "filesystem",
		"uvx mcp-server-git":       "git",
		"python3 -m My_Tools":      "my-tools",
		`C:\bin\weather-mcp.exe`:   "weather",
		"node build/index.js":      "",
		"npx --token=secret thing": "",
	} {
		testkit.Equal(t, publish.NameOf(strings.Fields(command)), want)
	}
}

func TestSessionsServerGetsProgressWithItsQuestionAndCanWithdrawIt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		children := start(t, b, publish.Server{Features: publish.Features{PerSession: true, Idle: time.Minute}})
		main, a := <-children, b.Agent("/mcp", testkit.Capable)
		s, c := a.Call("app_t"), <-children
		<-c.inbox
		c.send(`"id":"q","method":%q,"params":{"_meta":{"progressToken":"p"}}`, wire.MethodElicit)
		question := s.Expect(wire.MethodElicit)
		a.Send(`"method":%q,"params":{"progressToken":%s,"progress":1}`, wire.MethodProgress, question.Meta.Get(wire.MetaProgressToken))
		synctest.Wait()
		testkit.Equal(t, []int{len(main.inbox), len(c.inbox)}, []int{0, 1})
		testkit.JSON(t, (<-c.inbox).Body.Raw(), `{"progressToken":"p","progress":1}`)

		c.send(`"method":%q,"params":{"requestId":"q"}`, wire.MethodCancelled)
		testkit.Equal(t, s.Expect(wire.MethodCancelled).Body.Get("requestId"), question.ID)
		a.Reply(question, `{}`)
		synctest.Wait()
		testkit.Equal(t, len(c.inbox), 0)
	})
}

func TestStatelessServerEndsOnlyASubscriptionByCancelling(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		var s publish.Server
		s.Protocol = wire.Stateless
		c := <-start(t, b, s)
		cancel := func(m *wire.Message) { c.send(`"method":%q,"params":{"requestId":%s}`, wire.MethodCancelled, m.ID) }
		listen := <-c.inbox
		call := b.Stateless("/mcp", `{}`).Call("app_t")
		cancel(<-c.inbox)
		call.Quiet()
		time.Sleep(2 * time.Second) // one that ends at once is not opened again
		cancel(listen)
		synctest.Wait()
		testkit.Equal(t, len(c.inbox), 1)
		testkit.Equal(t, []string{listen.Method, (<-c.inbox).Method}, []string{wire.MethodListen, wire.MethodListen})
	})
}
