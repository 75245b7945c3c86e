package bench

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/bench/echo"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

var (
	soakLength = flag.Duration("soak", 30*time.Minute, "how long BenchmarkSoak goes on")
	soakRate   = flag.Int("soak-rate", 2, "how many rounds BenchmarkSoak makes in a second, at most")
)

const (
	soakSamples = 10
	soakCalls   = 5 // to each of a round's two hosts
	// soakNames is how many names the passing hosts take turns with. Each leaves a source, which lingers.
	soakNames = 8
)

// sample is the state of the node between two rounds.
type sample struct {
	heap       float64
	goroutines int
}

// BenchmarkSoak churns hosts, sessions, calls, subscriptions and webhooks on one node, and fails if its
// live heap or its goroutines grow.
func BenchmarkSoak(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it makes the node trust its webhook receiver through SSL_CERT_FILE, which needs Linux")
	}
	s, length := startSoak(b), sized(*soakLength, 0)
	pace := time.Tick(time.Second / time.Duration(sized(*soakRate, 1000)))
	var samples []sample
	rounds, began := 0, time.Now()
	fmt.Println("| Minute | Rounds | Live heap, MiB | Goroutines | Resident, MiB | Processor, s |")
	for i := 1; i <= sized(soakSamples, 1); i++ {
		for until := began.Add(length * time.Duration(i) / soakSamples); rounds < 2 || time.Now().Before(until); rounds++ {
			<-pace
			s.round(rounds)
		}
		<-pace // for the last round's connections to close
		now := s.sample()
		samples = append(samples, now)
		fmt.Printf("| %.0f | %s | %.1f | %d | %.0f | %.0f |\n", time.Since(began).Minutes(), thousands(float64(rounds)),
			now.heap/mib, now.goroutines, s.node.resident()/mib, s.node.processorTime().Seconds())
	}
	// By the second sample the caches have filled. The slack is for sessions that hosts have yet to forget.
	first, last := samples[min(1, len(samples)-1)], samples[len(samples)-1]
	b.ReportMetric((last.heap-first.heap)/1024, "KiB-grown")
	b.ReportMetric(float64(last.goroutines-first.goroutines), "goroutines-grown")
	if last.heap > first.heap+mib || last.goroutines > first.goroutines+5 {
		b.Fatalf("the node has grown from %+v to %+v", first, last)
	}
}

// soak is a node with a host and some agents that stay throughout, and a receiver of webhooks.
type soak struct {
	b         *testing.B
	node      *process
	endpoint  string
	hookURL   string
	delivered chan struct{}
}

func startSoak(b *testing.B) *soak {
	s := &soak{b: b, delivered: make(chan struct{}, 1)}
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if wire.Raw(body).Get("type").Text() == "verification" {
			_, _ = w.Write(body)
		} else if wire.Raw(body).Get("eventId").Exists() {
			select {
			case s.delivered <- struct{}{}:
			case <-r.Context().Done():
			}
		}
	}))
	b.Cleanup(receiver.Close)
	roots := filepath.Join(b.TempDir(), "roots.pem")
	testkit.Check(b, os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}), 0o600))
	b.Setenv("SSL_CERT_FILE", roots)
	b.Setenv(dataVariable, b.TempDir())
	s.node = startNode(b)
	s.endpoint, s.hookURL = s.node.url+"/mcp", receiver.URL
	newFleet(b, s.node.url).grow(0, 1, oneTenant)
	// While this one stays, the receiver need not be verified again, which may happen only once a second.
	s.webhook(wire.MethodSubscribeHook, "bridge.pattern")
	for range 10 {
		go dialLight(b, target{url: s.endpoint, revision: wire.Stateful}).listen(b).discard()
	}
	return s
}

// round has a new host attach, and a new session call it and the host that stays. A new subscription
// and a new webhook each get one of its events. Then all of them leave.
func (s *soak) round(n int) {
	b, name, server := s.b, fmt.Sprint("app", n%soakNames), echo.Server()
	ctx, detach := context.WithCancel(b.Context())
	defer detach()
	emitter := socketclient.AddEvent(server, socketclient.EventType[any, numbered]{Name: "n"})
	host, err := socketclient.Connect(ctx, server, socketclient.Options{
		Name: name, Instance: fmt.Sprint(n), Bridge: s.node.url, Token: testkit.Token,
	})
	testkit.Check(b, err)
	defer host.Close()
	testkit.Check(b, host.WaitAttached(ctx))

	agent := dialLight(b, target{url: s.endpoint, revision: wire.Stateful})
	logs := agent.listen(b)
	defer logs.close()
	for i := range soakCalls {
		for _, agent.tool = range []string{name + "_echo", "h0_read"} {
			testkit.Check(b, agent.call(int64(i), prose(2000)))
		}
	}
	agent.tool = "h0_write"
	testkit.Check(b, agent.call(0, prose(20_000)))
	testkit.Check(b, logs.await(wire.MethodLog))
	testkit.Check(b, agent.leave())
	*agent = light{} // its cleanup would keep its buffers until the end

	events, err := subscribe(b, s.endpoint, name+".n", "{}")
	testkit.Check(b, err)
	defer events.close()
	s.webhook(wire.MethodSubscribeHook, name+".n")
	defer s.webhook(wire.MethodUnsubscribeHook, name+".n")
	s.emitUntilDelivered(func() error { return emitter.Emit(numbered{n, "soak"}) })
	testkit.Check(b, events.await(wire.MethodEvent))
}

// emitUntilDelivered may have to emit again, since a source that has lingered is active before it has found its new host.
func (s *soak) emitUntilDelivered(emit func() error) {
	for range 100 {
		testkit.Check(s.b, emit())
		select {
		case <-s.delivered:
			return
		case <-time.After(time.Second):
		}
	}
	s.b.Fatal("the webhook got no event")
}

func (s *soak) webhook(method, event string) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("s", 32)))
	delivery := fmt.Sprintf(`,"delivery":{"mode":"webhook","url":%q,"secret":%q}`, s.hookURL, secret)
	response, err := openStream(eventRequest(s.b, s.endpoint, method, event, "{}", delivery))
	testkit.Check(s.b, err)
	defer response.close()
	body, err := io.ReadAll(response.lines)
	testkit.Check(s.b, err)
	testkit.Contains(s.b, string(body), `"result"`)
}

func (s *soak) sample() (now sample) {
	answer, err := fetch(s.b.Context(), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, s.node.url+"/memory", "", "")
	testkit.Check(s.b, err)
	var inUse float64
	_, err = fmt.Sscan(answer, &inUse, &now.heap, &now.goroutines)
	testkit.Check(s.b, err)
	return now
}
