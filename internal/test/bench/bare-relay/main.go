// Command bare-relay is the least that a bridge on net/http and coder/websocket could do for a call, and so the
// limit of the benchmarks. It has one host, and no token, sessions, routing, limits or timeouts.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var (
	ctx     = context.Background()
	host    atomic.Pointer[websocket.Conn]
	lastID  atomic.Int64
	waiting sync.Map // a channel for each answer that is due, by the key of its ID
)

func main() {
	cli.RaiseHeapFloor() // as bridge-server does
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	http.HandleFunc("/attach", serveHost)
	http.HandleFunc("/mcp", serveAgent)
	fmt.Printf("ready at http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil)) //nolint:gosec // Timeouts are among what it leaves out.
}

// serveHost reads the answers of the host. The first agent's handshake opens its session.
func serveHost(w http.ResponseWriter, r *http.Request) {
	conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mcp"}}))
	conn.SetReadLimit(-1)
	host.Store(conn)
	send(wire.New(wire.MethodAttached, nil))
	for {
		_, frame, err := conn.Reader(ctx)
		if err != nil {
			return
		}
		m := must(wire.Parse(must(wire.ReadFrame(frame, wire.DefaultMaxMessage))))
		if answer, found := waiting.LoadAndDelete(m.ID.Key()); found {
			answer.(chan *wire.Message) <- m
		}
	}
}

// serveAgent passes a message to the host. A request gets an ID that no other agent's has.
func serveAgent(w http.ResponseWriter, r *http.Request) {
	m := must(wire.Parse(must(wire.ReadFrame(r.Body, wire.DefaultMaxMessage))))
	if !m.IsRequest() {
		send(m)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	id, answer := wire.Int(lastID.Add(1)), make(chan *wire.Message, 1)
	waiting.Store(id.Key(), answer)
	send(m.WithID(id))
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write((<-answer).WithID(m.ID).Encode()) // The agent checks what it gets.
}

func send(m *wire.Message) {
	if err := host.Load().Write(ctx, websocket.MessageText, m.Encode()); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
