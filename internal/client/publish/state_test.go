package publish_test

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	oneTool = `"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`
	broken  = `"error":{"code":-32603,"message":"the database is down"}`
	silent  = ""
	dies    = "dies"
)

// moody is a published server whose answer to each method a test can change.
type moody struct {
	mu      sync.Mutex
	answers map[string]string
	asked   map[string]int
	state   publish.State
	cause   string
}

// startMoody publishes a server as app. It has a tool and a prompt, and answers as pairs of a method
// and an answer say.
func startMoody(t *testing.T, b *testkit.Bridge, pairs ...string) *moody {
	m := &moody{asked: map[string]int{}, answers: map[string]string{
		wire.MethodInitialize: `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{}}}`,
		wire.MethodPing:       `"result":{}`,
		wire.MethodCallTool:   `"result":{}`,
		wire.MethodListTools:  oneTool,
		"prompts/list":        `"result":{"prompts":[{"name":"p"}]}`,
	}}
	m.set(pairs...)
	bridge, _ := dial.ParseBridge(testkit.URL)
	s := publish.Server{
		Log:    slog.New(slog.DiscardHandler),
		Dialer: dial.Dialer{Bridge: bridge, Token: testkit.Token, Client: b.Client, Limit: 1 << 20},
		Open: func() (wire.Socket, error) {
			ours, theirs := wire.Pipe()
			go m.serve(theirs)
			return ours, nil
		},
	}
	s.Name, s.Instance = "app", "i"
	s.OnState = func(state publish.State, cause error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.state = state
		if cause != nil {
			m.cause = cause.Error()
		}
	}
	done := make(chan error)
	go func() { done <- s.Run(t.Context()) }()
	t.Cleanup(func() { testkit.Check(t, <-done) })
	synctest.Wait()
	return m
}

func (m *moody) set(pairs ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := 0; i < len(pairs); i += 2 {
		m.answers[pairs[i]] = pairs[i+1]
	}
}

func (m *moody) serve(socket wire.Socket) {
	for {
		request, _, err := wire.Receive(socket, 1<<20)
		if err != nil {
			return
		}
		m.mu.Lock()
		m.asked[request.Method]++
		answer := m.answers[request.Method]
		m.mu.Unlock()
		switch answer {
		case silent:
		case dies:
			_ = socket.Close(wire.CloseGoingAway, "crashed")
		default:
			_ = socket.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, request.ID, answer))
		}
	}
}

func (m *moody) count(method string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.asked[method]
}

func (m *moody) status() string {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprint(m.state, ": ", m.cause)
}

func TestServerThatCannotBePingedKeepsRunning(t *testing.T) {
	for pong, starts := range map[string]int{silent: 1, broken: 1, dies: 2} {
		runLong(t, func(t *testing.T, b *testkit.Bridge) {
			m := startMoody(t, b, wire.MethodPing, pong)
			time.Sleep(time.Minute)
			for range 20 {
				time.Sleep(7 * time.Second)
				testkit.Contains(t, m.status(), "attached")
				testkit.Check(t, b.Agent("/mcp", `{}`).Call("app_t").Next().Err())
			}
			testkit.Equal(t, m.count(wire.MethodInitialize), starts)

			m.set(wire.MethodPing, silent, wire.MethodListTools, silent)
			time.Sleep(70 * time.Second)
			testkit.Equal(t, m.count(wire.MethodInitialize), starts+1)
		})
	}
}

func TestToolsThatCannotBeListedAreShownAndTriedAgainWithBackoff(t *testing.T) {
	for answer, cause := range map[string]string{
		broken: `tools/list fails: "the database is down"`,
		silent: "tools/list was not answered in time",
	} {
		runLong(t, func(t *testing.T, b *testkit.Bridge) {
			m := startMoody(t, b, wire.MethodListTools, answer)
			time.Sleep(2 * time.Minute)
			testkit.Equal(t, m.status(), "failing: "+cause)
			tries := m.count(wire.MethodListTools)
			testkit.Equal(t, tries >= 3 && tries <= 15, true)

			m.set(wire.MethodListTools, oneTool)
			time.Sleep(time.Minute)
			testkit.Contains(t, m.status(), "attached")
			testkit.Equal(t, b.Agent("/mcp/app", `{}`).Tools(), []string{"t"})
		})
	}
}

func TestServerWithNoUsableToolIsNotCalledAttached(t *testing.T) {
	for answer, cause := range map[string]string{
		`"result":{"tools":[{"name":"t"}]}`:      `every entry of tools/list is invalid, such as "t"`,
		`"result":[{"name":"t"}]`:                "the answer to tools/list has no list named tools",
		`"error":{"code":-32601,"message":"no"}`: "tools/list fails",
	} {
		runLong(t, func(t *testing.T, b *testkit.Bridge) {
			testkit.Contains(t, startMoody(t, b, wire.MethodListTools, answer).status(), "failing: "+cause)
		})
	}
}

func TestServerThatBeginsToRefuseEverythingIsFailingUntilACallWorks(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		m := startMoody(t, b)
		m.set(wire.MethodPing, broken, wire.MethodListTools, broken)
		time.Sleep(publish.DefaultKeepalive + time.Second)
		testkit.Contains(t, m.status(), "failing", "the database is down")
		m.set(wire.MethodPing, `"result":{}`, wire.MethodListTools, oneTool)
		testkit.Check(t, b.Agent("/mcp", `{}`).Call("app_t").Next().Err())
		testkit.Contains(t, m.status(), "attached")
	})
}

func TestListThatHangsHoldsUpNoOther(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		m := startMoody(t, b, "prompts/list", silent)
		time.Sleep(4 * time.Second)
		a := b.Agent("/mcp/app", `{}`)
		testkit.Equal(t, a.Tools(), []string{"t"})

		time.Sleep(30 * time.Second)
		testkit.Equal(t, m.status(), "attached: prompts/list was not answered in time")
		m.set(wire.MethodListTools, `"result":{"tools":[{"name":"new","inputSchema":{"type":"object"}}]}`)
		a.Tools() // The lists are old by now, so this has them read again.
		time.Sleep(2 * time.Second)
		testkit.Equal(t, a.Tools(), []string{"new"})
	})
}
