package stdioproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const toolsChanged = "notifications/tools/list_changed"

// machine has one address, at which a bridge may be running.
type machine struct {
	t       *testing.T
	data    string
	running atomic.Pointer[testkit.Bridge]
	token   atomic.Pointer[string] // in its token file, if that is not the usual one
}

// onMachine runs a test once for each family of revisions, on a fake clock.
func onMachine(t *testing.T, test func(t *testing.T, m *machine, revision string)) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		t.Run(revision, func(t *testing.T) {
			data := t.TempDir()
			synctest.Test(t, func(t *testing.T) { test(t, &machine{t: t, data: data}, revision) })
		})
	}
}

func (m *machine) start() *testkit.Bridge {
	b := testkit.Start(m.t, attach.Options{Data: m.data}, bridge.Options{})
	m.running.Store(b)
	return b
}

func (m *machine) findToken() (string, error) {
	return *cmp.Or(m.token.Load(), new(testkit.Token)), nil
}

// kill cuts the connections first, so that the bridge gets no last word.
func (m *machine) kill() {
	b := m.running.Swap(nil)
	b.CutAll()
	b.Close()
}

func (m *machine) dial(ctx context.Context, network, address string) (net.Conn, error) {
	b := m.running.Load()
	if b == nil {
		return nil, errors.New("connection refused")
	}
	return b.Client.Transport.(*http.Transport).DialContext(ctx, network, address)
}

// agent is the other end of a proxy's standard input and output.
type agent struct {
	t             *testing.T
	socket        wire.Socket
	meta          wire.Object
	lastID        int64
	responses     chan *wire.Message
	notifications chan *wire.Message
}

// connect starts a proxy, and shakes hands with it under the name of an agent.
func (m *machine) connect(revision, name string, start func(context.Context) error) *agent {
	base, _ := url.Parse(testkit.URL)
	ours, theirs := wire.Pipe()
	a := &agent{t: m.t, socket: ours, responses: make(chan *wire.Message, 100), notifications: make(chan *wire.Message, 100)}
	options := Options{Bridge: base, Start: start, OfflineTools: []wire.Raw{wire.Raw(`{"name":"stand_in"}`)}, Options: httpconn.Options{
		URL: base.JoinPath("mcp"), Peer: "the bridge", Limit: 1 << 20, Log: slog.New(slog.DiscardHandler),
		Transport: &http.Transport{DialContext: m.dial},
	}}
	options.FindToken = m.findToken
	ended := make(chan error, 1)
	go func() { ended <- Serve(m.t.Context(), theirs, options) }()
	go a.read()
	m.t.Cleanup(func() {
		testkit.Check(m.t, errors.Join(<-ended, ours.Close(wire.CloseNormal, "")))
	})
	info := fmt.Sprintf(`{"name":%q,"version":"1"}`, name)
	if revision == wire.Stateless {
		a.meta = a.meta.WithText(wire.MetaVersion, revision).With(wire.MetaCapabilities, wire.Empty).With(wire.MetaClientInfo, wire.Raw(info))
		testkit.Equal(m.t, a.do(wire.MethodDiscover, `{}`).Body.Get("capabilities", "tools", "listChanged").IsTrue(), true)
		a.start(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		testkit.Equal(m.t, a.heard(), []string{wire.MethodAcknowledged})
		return a
	}
	hello := a.do(wire.MethodInitialize, fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":%s}`, revision, info))
	testkit.Equal(m.t, hello.Body.Get("protocolVersion").Text(), revision)
	a.send(wire.New(wire.MethodInitialized, nil))
	synctest.Wait()
	return a
}

func (a *agent) read() {
	for {
		m, _, err := wire.Receive(a.socket, 1<<20)
		switch {
		case err != nil:
			return
		case m.IsResponse():
			a.responses <- m
		default:
			a.notifications <- m
		}
	}
}

func (a *agent) send(m *wire.Message) { testkit.Check(a.t, a.socket.Write(m.Encode())) }

func (a *agent) start(method, params string) wire.Raw {
	a.lastID++
	m := wire.New(method, wire.Raw(params).Object()).WithID(wire.Int(a.lastID))
	m.Meta = a.meta
	a.send(m)
	return m.ID
}

func (a *agent) do(method, params string) *wire.Message {
	a.t.Helper()
	id := a.start(method, params)
	response := <-a.responses
	testkit.Equal(a.t, response.ID.Key(), id.Key())
	return response
}

func (a *agent) tools() []string {
	a.t.Helper()
	list := a.do(wire.MethodListTools, `{}`)
	testkit.Check(a.t, list.Err())
	isOwn := func(name string) bool { return strings.HasPrefix(name, "bridge_") }
	return slices.DeleteFunc(testkit.Texts(list.Body.Get("tools"), "name"), isOwn)
}

// heard returns the methods of the notifications that have come since it was last called.
func (a *agent) heard() (methods []string) {
	synctest.Wait()
	for len(a.notifications) > 0 {
		methods = append(methods, (<-a.notifications).Method)
	}
	return methods
}

// sessionAt calls a host, and returns the session that the host sees.
func (a *agent) sessionAt(h *testkit.ScriptedHost) string {
	a.t.Helper()
	a.start(wire.MethodCallTool, `{"name":"app_t"}`)
	call := h.Expect(wire.MethodCallTool)
	h.Reply(call, `{"content":[]}`)
	testkit.Check(a.t, (<-a.responses).Err())
	return call.Meta.Get(wire.MetaSession).Text()
}

func TestEachProcessHasASessionAndKeepsItAcrossARestart(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		h := m.start().Host("name=app", "t")
		first, second := m.connect(revision, "a", nil), m.connect(revision, "a", nil)
		before := first.sessionAt(h)
		testkit.Equal(t, []bool{strings.HasPrefix(before, "stdio-"), before == second.sessionAt(h)}, []bool{true, false})
		m.kill()
		time.Sleep(time.Minute)
		testkit.Equal(t, first.sessionAt(m.start().Host("name=app", "t")), before)
	})
}

func TestOnlyClaudeCodeGetsTheConversationInItsVariable(t *testing.T) {
	t.Setenv("CLAUDE_CODE_SESSION_ID", "chat-1")
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		h := m.start().Host("name=app", "t")
		testkit.Equal(t, m.connect(revision, "claude-code", nil).sessionAt(h), "chat-1")
		testkit.Contains(t, m.connect(revision, "an agent in its shell", nil).sessionAt(h), "stdio-")
	})
}

func TestAgentThatStartsBeforeTheBridgeIsToldWhenItIsUp(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		began := time.Now()
		a := m.connect(revision, "a", nil)
		testkit.Equal(t, a.tools(), []string{"stand_in"})
		testkit.Equal(t, time.Since(began), time.Duration(0))

		failure := a.do(wire.MethodCallTool, `{"name":"app_t"}`)
		testkit.Contains(t, string(failure.Error), "Start it with bridge-server", `"reason":"unreachable"`, `"ran":"no"`)
		testkit.Equal(t, time.Since(began), CallWait)

		h := m.start().Host("name=app", "t")
		time.Sleep(probeEvery)
		heard := a.heard()
		testkit.Equal(t, []bool{slices.Contains(heard, toolsChanged), slices.Contains(heard, wire.MethodAcknowledged)}, []bool{true, false})
		testkit.Equal(t, a.tools(), []string{"app_t"})
		h.Quiet() // the call that failed is not sent late
		a.sessionAt(h)
	})
}

func TestAgentHearsOfANewHostAtOnceAfterALongOutage(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		m.start().Host("name=app", "t")
		a := m.connect(revision, "a", nil)
		testkit.Equal(t, a.tools(), []string{"app_t"})
		m.kill()
		time.Sleep(time.Hour)
		testkit.Equal(t, a.tools(), []string{"app_t"})
		testkit.Equal(t, len(a.heard()), 0)

		b := m.start()
		time.Sleep(probeEvery)
		testkit.Equal(t, slices.Contains(a.heard(), toolsChanged), true)
		b.Host("name=late", "t")
		testkit.Equal(t, slices.Contains(a.heard(), toolsChanged), true)
		testkit.Equal(t, len(a.responses), 0) // its stream has never ended
	})
}

func TestCallWaitsForTheBridgeAndThenForItsHost(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		m.start()
		a := m.connect(revision, "a", nil)
		m.kill()
		a.start(wire.MethodCallTool, `{"name":"app_t"}`)
		time.Sleep(3 * time.Second)
		b := m.start()
		time.Sleep(3 * time.Second)
		h := b.Host("name=app", "t")
		h.Reply(h.Expect(wire.MethodCallTool), `{"content":[]}`)
		testkit.Check(t, (<-a.responses).Err())
		time.Sleep(time.Minute)
		h.Quiet()

		began := time.Now()
		testkit.Contains(t, string(a.do(wire.MethodCallTool, `{"name":"other_t"}`).Error), "not_connected")
		testkit.Equal(t, time.Since(began), time.Duration(0))
	})
}

func TestCallThatMayHaveRunOrWasCancelledIsNotSentAgain(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		h := m.start().Host("name=app", "t")
		a := m.connect(revision, "a", nil)
		a.start(wire.MethodCallTool, `{"name":"app_t"}`)
		h.Expect(wire.MethodCallTool)
		time.Sleep(time.Second)
		m.kill()
		cancelled := a.start(wire.MethodCallTool, `{"name":"app_t"}`)
		time.Sleep(time.Second)
		a.send(wire.Cancellation(cancelled, "never mind"))
		h = m.start().Host("name=app", "t")
		testkit.Contains(t, string((<-a.responses).Error), `"ran":"unknown"`)
		time.Sleep(time.Minute)
		h.Quiet()
		testkit.Equal(t, len(a.responses), 0)
	})
}

func TestCancellationReachesTheHost(t *testing.T) {
	onMachine(t, func(_ *testing.T, m *machine, revision string) {
		h := m.start().Host("name=app", "t")
		a := m.connect(revision, "a", nil)
		id := a.start(wire.MethodCallTool, `{"name":"app_t"}`)
		h.Expect(wire.MethodCallTool)
		a.send(wire.Cancellation(id, "never mind"))
		h.Expect(wire.MethodCancelled)
	})
}

func TestBridgeIsStartedForARequestButNotForAnIdleAgent(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		var starts atomic.Int32
		a := m.connect(revision, "a", func(context.Context) error {
			if starts.Add(1) == 2 {
				return errors.New("the port is taken")
			}
			m.start().Host("name=app", "t")
			return nil
		})
		testkit.Equal(t, a.tools(), []string{"app_t"})
		m.kill()
		time.Sleep(time.Hour)
		testkit.Equal(t, starts.Load(), int32(1))
		testkit.Contains(t, string(a.do(wire.MethodCallTool, `{"name":"bridge_list_hosts"}`).Error), "the port is taken")
		testkit.Check(t, a.do(wire.MethodCallTool, `{"name":"bridge_list_hosts"}`).Err())
	})
}

func TestStandInsAreTheBridgesOwnTools(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for query, standIns := range map[string][]wire.Raw{"dispatch=1": DispatchTools, "search=1": SearchTools} {
			listed := map[string]wire.Object{}
			for _, tool := range b.Agent("/mcp?"+query, `{}`).Do(wire.MethodListTools, `{}`).Body.Get("tools").Items() {
				listed[tool.Get("name").Text()] = tool.Object()
			}
			for _, standIn := range standIns {
				own := listed[standIn.Get("name").Text()]
				testkit.Contains(t, own.Get("description").Text(), standIn.Get("description").Text()) // The search tool's names the hosts too.
				testkit.JSON(t, standIn, string(own.With("description", standIn.Get("description")).Raw()))
			}
		}
	})
}

func TestEventStreamGoesOnFromItsCursorAfterARestart(t *testing.T) {
	data := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, data: data}
		server := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
		ticks := socketclient.AddEvent(server, socketclient.EventType[any, map[string]int]{Name: "tick", Replay: 10})
		attachClock := func(b *testkit.Bridge) {
			ours, theirs := wire.Pipe()
			go func() { _ = socketclient.Serve(t.Context(), server, theirs, nil) }()
			go func() { _ = b.Serve(t.Context(), ours, attach.Host{Name: "clock", Instance: "1"}) }()
			time.Sleep(5 * time.Second)
		}
		attachClock(m.start())
		a := m.connect(wire.Stateless, "a", nil)
		a.start(wire.MethodStreamEvents, `{"name":"clock.tick"}`)
		time.Sleep(time.Second)
		testkit.Check(t, ticks.Emit(map[string]int{"n": 1}))
		time.Sleep(time.Second)
		m.kill()
		testkit.Check(t, ticks.Emit(map[string]int{"n": 2}))
		time.Sleep(time.Minute)
		attachClock(m.start())
		time.Sleep(time.Minute)
		var got []string
		for len(a.notifications) > 0 {
			if n := <-a.notifications; n.Method == wire.MethodEvent {
				got = append(got, string(n.Body.Get("data", "n")))
			}
		}
		testkit.Equal(t, got, []string{"1", "2"})
		testkit.Equal(t, len(a.responses), 0)
	})
}
