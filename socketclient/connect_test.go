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
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func connect(t *testing.T, b *Bridge, server *mcp.Server, options socketclient.Options) *socketclient.Host {
	t.Helper()
	options.Name, options.Token, options.HTTPClient = cmp.Or(options.Name, "app"), cmp.Or(options.Token, Token), cmp.Or(options.HTTPClient, b.Client)
	host, err := socketclient.Connect(t.Context(), server, options)
	Check(t, err)
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func whoCalls() *mcp.Server {
	return newServer(func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
		return fmt.Sprint(socketclient.CallerOf(req)), nil
	})
}

func text(m *wire.Message) string {
	return fmt.Sprint(Texts(m.Body.Get("content"), "text"), string(m.Error))
}

func TestHostKnowsItsCallerReconnectsAndReportsItsState(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		var states []socketclient.State
		host := connect(t, b, whoCalls(), socketclient.Options{OnState: func(state socketclient.State, _ error) { states = append(states, state) }})
		Check(t, host.WaitAttached(t.Context()))
		a := b.Agent("/mcp?session=s&location=/w", `{}`)
		Equal(t, text(a.Call("app_t").Next()), "[{s /w default}]")
		b.CutAll()
		state, cause := host.State()
		Equal(t, state == socketclient.Reconnecting && cause != nil, true)
		Equal(t, text(a.Call("app_t").Next()), "[{s /w default}]") // it waits for the host
		synctest.Wait()
		Check(t, host.Close())
		Equal(t, states, []socketclient.State{"connecting", "attached", "reconnecting", "attached", "stopped"})
		synctest.Wait()
		Equal(t, len(b.Hosts()), 0)
	})
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestBackoffGrowsWithJitterAndOnlyAStableSocketResetsIt(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		host := connect(t, b, whoCalls(), socketclient.Options{})
		redial := func() time.Duration {
			Check(t, host.WaitAttached(t.Context()))
			b.CutAll()
			began := time.Now()
			Check(t, host.WaitAttached(t.Context()))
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
		Equal(t, redial() <= 250*time.Millisecond, true)
	})
}

func TestFinalRefusalStopsTheHostForGood(t *testing.T) {
	for want, options := range map[string]socketclient.Options{"token": {Token: "wrong"}, "reserved": {Name: "bridge"}} {
		Run(t, func(t *testing.T, b *Bridge) {
			dials := 0
			options.HTTPClient = &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
				dials++
				return b.Client.Transport.RoundTrip(r)
			})}
			host := connect(t, b, whoCalls(), options)
			Equal(t, errors.Is(host.WaitAttached(t.Context()), socketclient.ErrRefused), true)
			Contains(t, host.Wait().Error(), want)
			time.Sleep(time.Hour)
			Equal(t, dials, 1)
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
		Contains(t, fmt.Sprint(err), want)
	}
}

func TestClaimsApplyAtOnceAndSurviveAReconnect(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		host := connect(t, b, whoCalls(), socketclient.Options{})
		Check(t, host.WaitAttached(t.Context()))
		Check(t, host.Release(t.Context(), "a"))
		Equal(t, b.Hosts()[0].Claims, false)
		Check(t, host.Claim(t.Context(), "a", "b"))
		Check(t, host.Release(t.Context(), "a"))
		Equal(t, b.Hosts()[0].Sessions, []string{"b"})
		Equal(t, text(b.Agent("/mcp?session=b", `{}`).Call("app_t").Next()), "[{b  default}]")

		b.CutAll()
		Check(t, host.Release(t.Context(), "b"))
		Check(t, host.WaitAttached(t.Context()))
		Failed(t, b.Agent("/mcp?session=b", `{}`).Call("app_t").Next(), "not_claimed", "no")
	})
}

func TestEachOfManyAgentsGetsItsOwnCallsQuestionsAndLogs(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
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
		Check(t, host.WaitAttached(t.Context()))
		agents := map[string]*Agent{}
		streams := map[string]*Stream{}
		for i := range 20 {
			session := fmt.Sprint("s", i)
			agents[session] = b.Agent("/mcp?session="+session, Capable)
			Check(t, agents[session].Do(wire.MethodSetLevel, `{"level":"info"}`).Err())
			streams[session] = agents[session].Call("app_t")
		}
		synctest.Wait()
		close(together)
		for session, s := range streams {
			Equal(t, s.Expect(wire.MethodLog).Body.Get("data").Text(), session)
			question := s.Expect(wire.MethodElicit)
			Equal(t, question.Body.Get("message").Text(), session)
			agents[session].Reply(question, fmt.Sprintf(`{"action":"accept","content":{"word":%q}}`, session))
			Equal(t, text(s.Next()), "["+session+"]")
		}
	})
}

func TestCloseCancelsTheHandlers(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		host := connect(t, b, newServer(func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
			<-ctx.Done()
			return "", nil
		}), socketclient.Options{})
		Check(t, host.WaitAttached(t.Context()))
		s := b.Agent("/mcp", `{}`).Call("app_t")
		synctest.Wait()
		Check(t, host.Close())
		Failed(t, s.Next(), "connection_lost", "unknown")
	})
}
