package httpconn

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const limit = 1 << 10

// peer is a connection to a server whose every response the test writes.
type peer struct {
	conn   *Conn
	t      *testing.T
	visits chan *visit
	got    chan *wire.Message // closed when the connection ends
}

// visit is an HTTP request that waits for the test.
type visit struct {
	method string
	header http.Header
	m      *wire.Message
	w      http.ResponseWriter
	done   chan struct{}
}

func withPeer(t *testing.T, open func(Options) *Conn, standalone bool, test func(*testing.T, *peer)) {
	synctest.Test(t, func(t *testing.T) {
		p := &peer{t: t, visits: make(chan *visit, 100), got: make(chan *wire.Message, 100)}
		listener, dial := testkit.Listen()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			m, _ := wire.Parse(body)
			v := &visit{r.Method, r.Header, m, w, make(chan struct{})}
			p.visits <- v
			select {
			case <-v.done:
			case <-t.Context().Done():
			}
		})}
		go func() { _ = server.Serve(listener) }()
		p.conn = open(Options{
			URL: &url.URL{Scheme: "http", Host: "server.example"}, Peer: "it", Limit: limit, Log: slog.New(slog.DiscardHandler),
			Transport: &http.Transport{DialContext: dial}, Standalone: &standalone,
		})
		t.Cleanup(func() { _, _ = p.conn.Close(0, ""), server.Close() })
		go func() {
			defer close(p.got)
			for m, _, err := wire.Receive(p.conn, 2*limit); err == nil; m, _, err = wire.Receive(p.conn, 2*limit) {
				p.got <- m
			}
		}()
		test(t, p)
	})
}

// expect returns the next request, which must have this method of MCP or else of HTTP.
func (p *peer) expect(method string) *visit {
	p.t.Helper()
	select {
	case v := <-p.visits:
		if v.method != method {
			testkit.Equal(p.t, v.m != nil && v.m.Method == method, true)
		}
		return v
	case <-time.After(time.Hour):
		p.t.Fatalf("no %s came", method)
		return nil
	}
}

func (p *peer) next() *wire.Message {
	p.t.Helper()
	select {
	case m := <-p.got:
		return m
	case <-time.After(time.Hour):
		p.t.Fatal("no message came")
		return nil
	}
}

func (p *peer) quiet() {
	p.t.Helper()
	time.Sleep(time.Minute)
	testkit.Equal(p.t, []int{len(p.visits), len(p.got)}, []int{0, 0})
}

func (p *peer) ask(method string) {
	go func() { _ = p.conn.Write(wire.New(method, nil).WithID(wire.Int(1)).Encode()) }()
}

func (p *peer) call() *visit {
	p.t.Helper()
	p.ask(wire.MethodCallTool)
	return p.expect(wire.MethodCallTool)
}

func (p *peer) handshake() {
	p.ask(wire.MethodInitialize)
	p.expect(wire.MethodInitialize).session("one").events(answered).end()
	testkit.Check(p.t, p.next().Err())
	go func() { _ = p.conn.Write(wire.New(wire.MethodInitialized, nil).Encode()) }()
	p.expect(wire.MethodInitialized).status(http.StatusAccepted)
}

func (v *visit) session(id string) *visit {
	v.w.Header().Set(mcphttp.SessionID, id)
	return v
}

func (v *visit) events(text string) *visit {
	v.w.Header().Set("Content-Type", mcphttp.EventStream)
	fmt.Fprint(v.w, text)
	v.w.(http.Flusher).Flush()
	return v
}

func (v *visit) status(code int) {
	v.w.WriteHeader(code)
	v.end()
}

func (v *visit) end() { close(v.done) }

// place is the session and the last event that a request names.
func (v *visit) place() string {
	return v.header.Get(mcphttp.SessionID) + " " + v.header.Get(mcphttp.LastEventID)
}

const (
	answered = `data: {"jsonrpc":"2.0","id":1,"result":{"capabilities":{}}}` + "\n\n"
	logged   = `data: {"jsonrpc":"2.0","method":"notifications/message"}` + "\n\n"
)

var padding = strings.Repeat("x", limit)
