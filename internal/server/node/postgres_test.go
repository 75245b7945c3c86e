package node_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// proxy stands before PostgreSQL.
type proxy struct {
	mu     sync.Mutex
	hangs  bool
	script []step
	conns  []net.Conn
}

// step waits for a client to send a text. If it cuts, the server still gets that, but the client no answer.
type step struct {
	text string
	cuts bool
}

func (p *proxy) set(hangs bool, script ...step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangs, p.script = hangs, script
}

// start returns the URL by which a database is reached through it.
func (p *proxy) start(t *testing.T, database string) string {
	u, err := url.Parse(database + "&default_query_exec_mode=describe_exec") // so that each statement is sent as text
	testkit.Check(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	var accepting, passing sync.WaitGroup
	address := u.Host
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
			p.conns = append(p.conns, client)
			if err == nil {
				p.conns = append(p.conns, server)
				passing.Go(func() { p.pass(client, server) })
				passing.Go(func() {
					_, _ = io.Copy(client, server)
					_, _ = client.Close(), server.Close()
				})
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, conn := range p.conns {
			_ = conn.Close()
		}
		passing.Wait()
	})
	u.Host = listener.Addr().String()
	return u.String()
}

func (p *proxy) pass(client, server net.Conn) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		p.mu.Lock()
		if len(p.script) > 0 && bytes.Contains(buffer[:n], []byte(p.script[0].text)) {
			if p.script[0].cuts {
				_ = client.Close()
			}
			p.script = p.script[1:]
		}
		hangs := p.hangs
		p.mu.Unlock()
		if !hangs {
			_, _ = server.Write(buffer[:n])
		}
	}
}

func TestOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := servers.StartPostgres(t)
	for name, test := range map[string]func(*testing.T, *proxy, *testkit.Bridge, *testkit.ScriptedHost){
		"work goes on from what an unconfirmed commit stored": workGoesOnFromAnUnconfirmedCommit,
		"calls and shutdown outlast a server that hangs":      callsAndShutdownOutlastAServerThatHangs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &proxy{}
			b := testkit.Start(t, attach.Options{Database: p.start(t, server.NewDatabase(t))}, bridge.Options{})
			h := b.Scripted("name=app", ticking)
			s := b.Stateless("/mcp", `{}`).Start(wire.MethodPollEvents, `{"name":"app.tick"}`)
			push(h, h.Expect(wire.MethodStreamEvents), "active", `"cursor":"c0"`)
			testkit.Check(t, s.Next().Err())
			test(t, p, b, h)
		})
	}
}

var draft = service.Draft{Owner: routing.Query{Session: "s", Named: true}, Document: `{"name":"p","event":"app.tick"}`}

func workGoesOnFromAnUnconfirmedCommit(t *testing.T, p *proxy, b *testkit.Bridge, h *testkit.ScriptedHost) {
	events := node.Of(b.Registry).Default.Events
	// The first try to start again fails too, with the lease taken.
	p.set(false, step{"INSERT INTO patterns", false}, step{"commit", true}, step{"lapsed = 0 ORDER BY id", true})
	_, err := events.CreatePattern(t.Context(), draft)
	testkit.Failed(t, wire.Failure(err), "storage", "unknown")
	h.Expect(wire.MethodCancelled)
	h.Expect(wire.MethodStreamEvents) // with nobody asking
	stored, err := events.ListPatterns(t.Context(), "s")
	testkit.Equal(t, []any{len(stored), err}, []any{1, nil})
}

func callsAndShutdownOutlastAServerThatHangs(t *testing.T, p *proxy, b *testkit.Bridge, h *testkit.ScriptedHost) {
	n := node.Of(b.Registry)
	_, err := n.Default.Events.CreatePattern(t.Context(), draft)
	testkit.Check(t, err)
	p.set(true)
	b.Host("name=new", "t").Serve(b.Sessionless("/mcp").Call("new_t"))
	h.Leave()
	_, err = n.Default.Events.CreatePattern(t.Context(), service.Draft{Owner: draft.Owner, Document: `{"name":"q","event":"app.tick"}`})
	testkit.Equal(t, err != nil, true)
	testkit.Check(t, b.Shutdown(t.Context()))
}
