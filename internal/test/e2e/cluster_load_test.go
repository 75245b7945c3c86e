package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// worker is a host that counts how often it runs each call, and emits a numbered event for each.
type worker struct {
	name   string
	server *mcp.Server

	mu   sync.Mutex
	runs map[string]int
	n    int
}

type job struct {
	ID   string `json:"id"`
	Host string `json:"host,omitempty"`
}

func newWorker(name string) *worker {
	w := &worker{name: name, server: mcp.NewServer(&mcp.Implementation{Name: name}, nil), runs: map[string]int{}}
	ran := socketclient.AddEvent(w.server, socketclient.EventType[any, numbered]{Name: "ran", Replay: 1 << 20})
	mcp.AddTool(w.server, &mcp.Tool{Name: "run"}, func(_ context.Context, _ *mcp.CallToolRequest, in job) (*mcp.CallToolResult, job, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.runs[in.ID]++
		w.n++
		return &mcp.CallToolResult{Content: []mcp.Content{}}, job{in.ID, name}, ran.Emit(numbered{w.n})
	})
	return w
}

func (w *worker) attach(t *testing.T, url string) *socketclient.Host {
	host, err := socketclient.Connect(
		t.Context(),
		w.server,
		socketclient.Options{Name: w.name, Bridge: url, Token: clusterToken, Logger: slog.New(slog.DiscardHandler)},
	)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = host.Close() })
	testkit.Check(t, host.WaitAttached(t.Context()))
	return host
}

// load is go-sdk agents of both revisions, which call three workers through the proxy without pause.
type load struct {
	t       *testing.T
	workers []*worker
	served  chan int // the worker of each call that succeeds, if anyone waits
	stop    func()

	mu       sync.Mutex
	outcomes map[string]error // by call
}

func startLoad(c *cluster) *load {
	l := &load{t: c.t, served: make(chan int), outcomes: map[string]error{}}
	for i := range 3 { // one on each node
		l.workers = append(l.workers, newWorker(fmt.Sprint("w", i)))
		l.workers[i].attach(c.t, c.url)
	}
	for _, node := range c.nodes {
		node.await("host attached")
	}
	return l
}

func (l *load) start(c *cluster) {
	ctx, cancel := context.WithCancel(context.Background())
	var agents sync.WaitGroup
	l.stop = sync.OnceFunc(func() { cancel(); agents.Wait() })
	l.t.Cleanup(l.stop)
	for agent := range 6 {
		agents.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				l.session(ctx, c, agent, n)
			}
		})
	}
}

// session calls until something fails that is not the bridge's own error.
func (l *load) session(ctx context.Context, c *cluster, agent, round int) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(context.Background(),
		&mcp.StreamableClientTransport{Endpoint: c.url + "/mcp", HTTPClient: c.client},
		&mcp.ClientSessionOptions{ProtocolVersion: []string{wire.Stateful, wire.Stateless}[agent%2]})
	if err != nil {
		l.record(fmt.Sprint("connect ", agent, round), err)
		return
	}
	defer session.Close()
	pace := time.NewTicker(25 * time.Millisecond) // it leaves the machine to the servers
	defer pace.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		i, id := (agent+n)%3, fmt.Sprint(agent, "-", round, "-", n)
		result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: l.workers[i].name + "_run", Arguments: job{ID: id}})
		l.record(id, err)
		if err == nil {
			if got := wire.Marshal(result.StructuredContent); got.Get("id").Text() != id || got.Get("host").Text() != l.workers[i].name {
				l.t.Errorf("call %s of %s got %s", id, l.workers[i].name, got)
			}
			select {
			case l.served <- i:
			default:
			}
		} else if ran(err) == "" {
			return
		}
		<-pace.C
	}
}

// ran is the bridge's word on whether a failed call ran, or empty.
func ran(err error) string {
	if own, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return wire.Raw(own.Data).Get("ran").Text()
	}
	return ""
}

func (l *load) record(id string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes[id] = err
}

// await returns when each worker has served some more calls.
func (l *load) await() {
	l.t.Helper()
	for counts, deadline := make([]int, 3), time.After(patience); min(counts[0], counts[1], counts[2]) < 15; {
		select {
		case i := <-l.served:
			counts[i]++
		case <-deadline:
			l.t.Fatalf("the workers served only %v more calls", counts)
		}
	}
}

// check ends the load, and returns the calls that failed.
func (l *load) check() (failed []error) {
	l.stop()
	for id, err := range l.outcomes {
		runs := 0
		for _, w := range l.workers {
			w.mu.Lock()
			runs += w.runs[id]
			w.mu.Unlock()
		}
		if runs > 1 || err == nil && runs != 1 || ran(err) == "no" && runs != 0 {
			l.t.Errorf("call %s ran %d times, and its error is %v", id, runs, err)
		}
		if err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", id, err))
		}
	}
	l.t.Logf("%d of %d calls failed", len(failed), len(l.outcomes))
	return failed
}

// followers get the workers' events by stream, those of the first by webhook too, and the matches of a pattern.
type followers struct {
	c       *cluster
	watches []*process
	wait    wire.Raw
	posts   chan wire.Raw
}

func follow(c *cluster, certificate string) *followers {
	t, f := c.t, &followers{c: c, posts: make(chan wire.Raw, 100_000)}
	for i := range 3 {
		f.watches = append(f.watches, start(t, c.env, built("bridge-client"), "watch", fmt.Sprint("w", i, ".ran")))
		f.watches[i].await("watching")
	}
	const everyFifth = `{"name":"bridge_create_pattern","arguments":{"name":"p","event":"w1.ran","where":"int(event.data.n) %% 5 == 0"}}`
	f.wait = c.do(wire.MethodCallTool, everyFifth).Get("wait")
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		_, _ = w.Write(body)
		if err == nil && wire.Raw(body).Get("challenge") == nil {
			f.posts <- body
		}
	}))
	pair, err := tls.LoadX509KeyPair(certificate, certificate)
	testkit.Check(t, err)
	receiver.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	receiver.StartTLS()
	t.Cleanup(receiver.Close)
	c.do(
		wire.MethodSubscribeHook,
		`{"name":"w0.ran","delivery":{"mode":"webhook","url":%q,"secret":"whsec_%s"}}`,
		receiver.URL,
		base64.StdEncoding.EncodeToString(make([]byte, 24)),
	)
	return f
}

// check has each worker run a last few calls, and fails unless all that they emitted has come once.
func (f *followers) check(l *load) {
	t := f.c.t
	for i, w := range l.workers {
		for n := range 5 {
			f.c.do(wire.MethodCallTool, `{"name":"%s_run","arguments":{"id":"last %d"}}`, w.name, n)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		f.watches[i].await(fmt.Sprintf(`"n":%d\}`, w.n))
		checkCounted(t, f.watches[i].text(), w.n)
	}
	for last := int64(0); last < int64(l.workers[0].n); { // a delivery that a node did not live to record is made again
		post := <-f.posts
		n, _ := post.Get("data", "n").Int()
		if n == 0 || n > last+1 {
			t.Fatalf("after event %d the webhook got %s", last, post)
		}
		last = max(last, n)
	}
	for wait, matches := f.wait.Object().With("timeoutMs", wire.Int(patience.Milliseconds())), 0; matches < l.workers[1].n/5; {
		result := f.c.do(wire.MethodCallTool, `{"name":"bridge_wait_for_event","arguments":%s}`, wait.Raw())
		testkit.Equal(t, []bool{result.Get("gap").Exists(), result.Get("timedOut").IsTrue()}, []bool{false, false})
		for _, e := range result.Get("events").Items() {
			matches++
			testkit.JSON(t, e.Get("data", "events").Items()[0].Get("data", "n"), fmt.Sprint(5*matches))
		}
		wait = wait.With("cursor", result.Get("cursor"))
	}
	testkit.JSON(
		t,
		f.c.do(wire.MethodCallTool, `{"name":"bridge_inspect_pattern","arguments":{"name":"p"}}`).Get("counts", "matched"),
		fmt.Sprint(l.workers[1].n/5),
	)
}

const takesOver = "takes over a tenant's events"

func underLoad(t *testing.T, story func(c *cluster, l *load, owner *server, others []*server)) (failed []error) {
	certificate := loopbackPEM(t)
	c := startCluster(t, []string{"SSL_CERT_FILE=" + certificate}, "--allow-webhook", "127.0.0.1")
	l := startLoad(c)
	f := follow(c, certificate)
	owner, others := c.first(c.nodes, takesOver)
	l.start(c)
	l.await()
	story(c, l, owner, others)
	l.await()
	failed = l.check()
	f.check(l)
	return failed
}

// Each time it is the node with the events, the webhook and the pattern that is hit.
func TestOneNodeIsKilledAndAnotherPausedPastItsLeaseUnderLoad(t *testing.T) {
	t.Parallel()
	underLoad(t, func(c *cluster, l *load, owner *server, others []*server) {
		testkit.Check(t, owner.Process.Kill())
		owner, others = c.first(others, takesOver)
		l.await()
		testkit.Check(t, owner.Process.Signal(syscall.SIGSTOP))
		defer owner.Process.Signal(syscall.SIGCONT) //nolint:errcheck // so that it can be stopped if the test fails
		c.first(others, takesOver)
		testkit.Check(t, owner.Process.Signal(syscall.SIGCONT))
		owner.await("leases have lapsed")
	})
}

func TestDrainingEveryNodeInTurnLosesNoCall(t *testing.T) {
	t.Parallel()
	testkit.Check(t, errors.Join(underLoad(t, func(c *cluster, l *load, owner *server, others []*server) {
		for _, node := range append([]*server{owner}, others...) {
			testkit.Equal(t, node.stop(), 0)
			node.launch(t, strings.TrimPrefix(node.url, "http://"), c.flags...)
			l.await()
		}
	})...))
}
