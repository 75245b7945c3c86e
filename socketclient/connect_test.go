package socketclient_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func connect(t *testing.T, b *testkit.Bridge, server *mcp.Server, options socketclient.Options) *socketclient.Host {
	t.Helper()
	options.Name, options.Token, options.HTTPClient = cmp.Or(
		options.Name,
		"app",
	), cmp.Or(
		options.Token,
		testkit.Token,
	), cmp.Or(
		options.HTTPClient,
		b.Client,
	)
	host, err := socketclient.Connect(t.Context(), server, options)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func whoCalls() *mcp.Server {
	return newServer(func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
		return fmt.Sprint(socketclient.CallerOf(req)), nil
	})
}

func text(m *wire.Message) string {
	return fmt.Sprint(testkit.Texts(m.Body.Get("content"), "text"), string(m.Error))
}

func TestHostKnowsItsCallerReconnectsAndReportsItsState(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		var states []socketclient.State
		host := connect(
			t,
			b,
			whoCalls(),
			socketclient.Options{OnState: func(state socketclient.State, _ error) { states = append(states, state) }},
		)
		testkit.Check(t, host.WaitAttached(t.Context()))
		a := b.Agent("/mcp?session=s&location=/w", `{}`)
		testkit.Equal(t, text(a.Call("app_t").Next()), "[{s /w default }]")
		b.CutAll()
		state, cause := host.State()
		testkit.Equal(t, state == socketclient.Reconnecting && cause != nil, true)
		testkit.Equal(t, text(a.Call("app_t").Next()), "[{s /w default }]") // it waits for the host
		synctest.Wait()
		testkit.Check(t, host.Close())
		testkit.Equal(t, states, []socketclient.State{"connecting", "attached", "reconnecting", "attached", "stopped"})
		synctest.Wait()
		testkit.Equal(t, len(b.Hosts()), 0)
	})
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestBackoffGrowsWithJitterAndOnlyAStableSocketResetsIt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		host := connect(t, b, whoCalls(), socketclient.Options{})
		redial := func() time.Duration {
			testkit.Check(t, host.WaitAttached(t.Context()))
			b.CutAll()
			began := time.Now()
			testkit.Check(t, host.WaitAttached(t.Context()))
			return time.Since(began)
		}
		waits := map[time.Duration]bool{}
		for ceiling := 250 * time.Millisecond; len(waits) < 12; ceiling = min(2*ceiling, 30*time.Second) {
			wait := redial()
			if wait < ceiling/2 || wait > ceiling || waits[wait] {
				t.Fatalf("waited %v under a ceiling of %v, after %v", wait, ceiling, waits)
			}
			waits[wait] = true
		}
		time.Sleep(time.Minute)
		testkit.Equal(t, redial() <= 250*time.Millisecond, true)
	})
}

func TestFinalRefusalStopsTheHostForGood(t *testing.T) {
	for want, options := range map[string]socketclient.Options{"token": {Token: "wrong"}, "reserved": {Name: "bridge"}} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			dials := 0
			options.HTTPClient = &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
				dials++
				return b.Client.Transport.RoundTrip(r)
			})}
			host := connect(t, b, whoCalls(), options)
			testkit.Equal(t, errors.Is(host.WaitAttached(t.Context()), socketclient.ErrRefused), true)
			testkit.Contains(t, host.Wait().Error(), want)
			time.Sleep(time.Hour)
			testkit.Equal(t, dials, 1)
		})
	}
}

func TestBadOptionsFailAtOnce(t *testing.T) {
	for want, options := range map[string]socketclient.Options{
		"host name": {Name: "My App"},
		"base URL":  {Name: "a", Bridge: "localhost:7777"},
		"protocol":  {Name: "a", Protocol: "1"},
		"session":   {Name: "a", Sessions: []string{"\n"}},
		"token":     {Name: "a", Token: "a\nb"},
		"either":    {Name: "a", Token: "a", GetToken: numbered(nil).GetToken},
	} {
		_, err := socketclient.Connect(t.Context(), whoCalls(), options)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}

func TestClaimsApplyAtOnceAndSurviveAReconnect(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		host := connect(t, b, whoCalls(), socketclient.Options{})
		testkit.Check(t, host.WaitAttached(t.Context()))
		testkit.Check(t, host.Release(t.Context(), "a"))
		testkit.Equal(t, b.Hosts()[0].Claims, false)
		testkit.Check(t, host.Claim(t.Context(), "a", "b"))
		testkit.Check(t, host.Release(t.Context(), "a"))
		testkit.Equal(t, b.Hosts()[0].Sessions, []string{"b"})
		testkit.Equal(t, text(b.Agent("/mcp?session=b", `{}`).Call("app_t").Next()), "[{b  default }]")

		b.CutAll()
		testkit.Check(t, host.Release(t.Context(), "b"))
		testkit.Check(t, host.WaitAttached(t.Context()))
		testkit.Failed(t, b.Agent("/mcp?session=b", `{}`).Call("app_t").Next(), "not_claimed", "no")
	})
}

func TestEachOfManyAgentsGetsItsOwnCallsQuestionsAndLogs(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		together := make(chan struct{})
		host := connect(t, b, newServer(func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			<-together
			session := socketclient.CallerOf(req).Session
			_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: session}) //nolint:staticcheck // agents still use it
			answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: session})
			if err != nil {
				return "", err
			}
			return fmt.Sprint(answer.Content["word"]), nil
		}), socketclient.Options{})
		testkit.Check(t, host.WaitAttached(t.Context()))
		agents := map[string]*testkit.Agent{}
		streams := map[string]*testkit.Stream{}
		for i := range 20 {
			session := fmt.Sprint("s", i)
			agents[session] = b.Agent("/mcp?session="+session, testkit.Capable)
			testkit.Check(t, agents[session].Do(wire.MethodSetLevel, `{"level":"info"}`).Err())
			streams[session] = agents[session].Call("app_t")
		}
		synctest.Wait()
		close(together)
		for session, s := range streams {
			testkit.Equal(t, s.Expect(wire.MethodLog).Body.Get("data").Text(), session)
			question := s.Expect(wire.MethodElicit)
			testkit.Equal(t, question.Body.Get("message").Text(), session)
			agents[session].Reply(question, fmt.Sprintf(`{"action":"accept","content":{"word":%q}}`, session))
			testkit.Equal(t, text(s.Next()), "["+session+"]")
		}
	})
}

func TestCloseCancelsTheHandlers(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		host := connect(t, b, newServer(func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
			<-ctx.Done()
			return "", nil
		}), socketclient.Options{})
		testkit.Check(t, host.WaitAttached(t.Context()))
		s := b.Agent("/mcp", `{}`).Call("app_t")
		synctest.Wait()
		testkit.Check(t, host.Close())
		testkit.Failed(t, s.Next(), "connection_lost", "unknown")
	})
}
