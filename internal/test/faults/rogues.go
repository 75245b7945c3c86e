package faults

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The faults in this file are peers that misbehave. Each has a connection and a name of its own.

// unbounded is far more than the bridge may hold for a peer that does not read, in MiB.
const unbounded = 200

var mebibyte = strings.Repeat("x", 1<<20)

// rogue is a host that does nothing by itself after its handshake.
type rogue struct {
	*websocket.Conn
	ctx      context.Context
	endpoint endpoint // at which agents reach it
}

// withRogue does nothing while the bridge is down.
func (r *run) withRogue(act func(*rogue)) {
	name := fmt.Sprint("rogue-", r.names.Add(1))
	conn, err := r.dial(r.clear, "name="+name)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	g := &rogue{conn, ctx, endpoint{r.plain, r.clear.url() + "/mcp/" + name}}
	if g.await(wire.MethodAttached) != nil {
		act(g)
	}
}

func (g *rogue) say(frame string) bool {
	return g.Write(g.ctx, websocket.MessageText, []byte(frame)) == nil
}

// await answers routine requests until a message of this method comes. It returns nil if the socket ends.
func (g *rogue) await(method string) *wire.Message {
	for {
		_, frame, err := g.Read(g.ctx)
		if err != nil {
			return nil
		}
		if m, err := wire.Parse(frame); err == nil && m.Method == method {
			return m
		} else if err == nil && m.IsRequest() {
			g.say(routine(m))
		}
	}
}

func callWith(arguments string) string {
	return envelope(`"id":1,"method":"tools/call","params":{"name":"work","arguments":%s,"_meta":{"progressToken":1}}`, arguments)
}

// hostStopsReading leaves its socket open. Its calls must fail all the same.
func (r *run) hostStopsReading(*rand.Rand) {
	life := r.life.Load()
	r.withRogue(func(g *rogue) {
		var calls sync.WaitGroup
		for range 12 {
			calls.Go(func() {
				answer, _, err := g.endpoint.post(g.ctx, "", callWith(`{"text":"`+mebibyte+`"}`))
				if answer.Get("error", "data", "reason") == nil && r.upSince(life) {
					r.failf("invariant 3: a call to a host that does not read got %.300q, %v", answer, err)
				}
			})
		}
		calls.Wait()
	})
}

// hostFloods also sends what would belong to other hosts' calls, if ids were shared.
func (r *run) hostFloods(random *rand.Rand) {
	r.withRogue(func(g *rogue) {
		var reading sync.WaitGroup
		reading.Go(func() { g.await("") })
		defer reading.Wait()
		r.whileServed(func() {
			for id := range 200 {
				g.say(envelope(pick(random, []string{
					`"id":%d,"result":{"content":[]}`,
					`"method":"notifications/tools/list_changed","params":{"n":%d}`,
					`"method":"notifications/progress","params":{"progressToken":%d,"progress":1,"message":"rogue"}`,
					`"method":"notifications/message","params":{"level":"error","data":"rogue","_meta":{"ai.opencode/sessionID":"1","n":%d}}`,
					`"id":%d,"method":"elicitation/create","params":{"message":"rogue","_meta":{"ai.opencode/sessionID":"2"}}`,
					`"method":"notifications/events/event","params":{"eventId":"e","name":"tick","data":{"n":0},` +
						`"_meta":{"io.modelcontextprotocol/subscriptionId":%d}}`,
				}), id))
			}
		})
		_ = g.CloseNow()
	})
}

// garbage returns something that is no message.
func garbage(random *rand.Rand) string {
	noise := make([]byte, 1+random.IntN(200))
	for i := range noise {
		noise[i] = byte(random.Uint32() & 0xff)
	}
	whole := callWith(`{"text":"é"}`)
	return pick(random, []string{
		string(noise), whole[:1+random.IntN(len(whole)-1)], whole + whole, "[]", strings.Replace(whole, "é", "\xff", 1),
		callWith(strings.Repeat("[", 600) + strings.Repeat("]", 600)), "null", `{"id":{},"method":7}`, "\x00", `{"jsonrpc":"2.0"}`,
	})
}

// hostSendsGarbage must still be served afterwards, on the same socket.
func (r *run) hostSendsGarbage(random *rand.Rand) {
	life := r.life.Load()
	r.withRogue(func(g *rogue) {
		var serving sync.WaitGroup
		defer serving.Wait()
		serving.Go(func() {
			for m := g.await(wire.MethodCallTool); m != nil; m = g.await(wire.MethodCallTool) {
				g.say(envelope(`"id":%s,"result":{"content":[]}`, m.ID))
			}
		})
		r.whileServed(func() {
			g.say(garbage(random))
			_ = g.Write(g.ctx, websocket.MessageBinary, []byte(garbage(random)))
		})
		g.say(strings.Repeat(mebibyte, maxMessage+1))
		r.await("invariant 4: after its garbage a host is served", func() bool { // a ping may have waited behind all that
			answer, _, _ := g.endpoint.post(g.ctx, "", callWith("{}"))
			return answer.Get("result") != nil || !r.upSince(life)
		})
		_ = g.CloseNow()
	})
}

// callWithoutReading calls the rogue host as an agent that reads nothing of the response. It closes the host's socket when
// ctx ends, or at once if the call cannot be made.
func (g *rogue) callWithoutReading(ctx context.Context) {
	if response, err := g.endpoint.send(ctx, http.MethodPost, "", callWith("{}")); err == nil {
		<-ctx.Done()
		_ = response.Body.Close()
	}
	_ = g.CloseNow()
}

// agentStopsReading has a host send it progress until the bridge gives the call up.
func (r *run) agentStopsReading(*rand.Rand) {
	r.withRogue(func(g *rogue) {
		ctx, hangUp := context.WithCancel(g.ctx)
		var helping sync.WaitGroup
		defer helping.Wait()
		defer hangUp()
		helping.Go(func() { g.callWithoutReading(ctx) })
		m := g.await(wire.MethodCallTool)
		if m == nil {
			return
		}
		var over atomic.Bool
		helping.Go(func() {
			if g.await(wire.MethodCancelled) != nil {
				r.ledger.count("calls given up for an agent that does not read")
			}
			over.Store(true)
		})
		const format = `"method":%q,"params":{"progressToken":%s,"progress":1,"message":"%s"}`
		progress := envelope(format, wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken), mebibyte)
		for sent := 0; !over.Load() && g.say(progress); sent++ {
			if sent == unbounded {
				r.failf("invariant 4: the bridge took %d MiB for an agent that does not read", sent)
			}
		}
	})
}

// agentFloods makes many calls at once to the healthy host. They are checked like any others.
func (r *run) agentFloods(random *rand.Rand) {
	a := r.newAgent(fmt.Sprint("flood-", r.names.Add(1)), "flood", "", false, r.clear)
	defer a.leave()
	r.whileServed(func() {
		var calls sync.WaitGroup
		for range 100 {
			own := fork(random)
			calls.Go(func() { _ = a.call(own, "steady") })
		}
		calls.Wait()
	})
}

// agentSendsGarbage sends it as a body, as HTTP, and as a body that never ends.
func (r *run) agentSendsGarbage(random *rand.Rand) {
	life, at := r.life.Load(), endpoint{r.plain, r.clear.url() + "/mcp"}
	raw := func(text string) net.Conn {
		conn, err := new(net.Dialer).DialContext(r.ctx, "tcp", r.clear.address())
		if err != nil {
			conn, _ = net.Pipe()
			_ = conn.Close()
		}
		_, _ = io.WriteString(conn, text)
		return conn
	}
	headers := "Host: localhost\r\nAuthorization: Bearer " + token + "\r\nContent-Type: application/json\r\nContent-Length: 4000000\r\n"
	unfinished := raw("POST /mcp HTTP/1.1\r\n" + headers + "\r\n{")
	defer unfinished.Close()
	r.whileServed(func() {
		_ = raw(garbage(random) + "\r\n\r\n").Close()
		body := garbage(random)
		answer, got, err := at.post(r.ctx, "", body)
		if (got.status != http.StatusBadRequest || answer.Get("error", "data", "reason") == nil) && r.upSince(life) {
			r.failf("invariant 3: the body %.100q got HTTP %d, %.300q, %v", body, got.status, answer, err)
		}
	})
}
