package faults

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	greeting = `{"protocolVersion":"2025-11-25","serverInfo":{"name":"faults","version":"1"},` +
		`"capabilities":{"tools":{"listChanged":true},"logging":{},"extensions":{"io.modelcontextprotocol/events":{}}}}`
	toolList = `{"tools":[{"name":"work","inputSchema":{"type":"object"}}]}`
	// askWait is how long a server waits for an agent's answer before it goes on without.
	askWait = 2 * time.Second
)

// direct is what the tool answers to these arguments: the response's field, and its value.
func direct(arguments wire.Raw) (field, value string) {
	call, echo := arguments.Get("call"), arguments.Get("value")
	if arguments.Get("fail").IsTrue() {
		return "error", fmt.Sprintf(`{"code":7,"message":%s,"data":{"value":%s}}`, call, echo)
	}
	size, _ := arguments.Get("size").Int()
	return "result", fmt.Sprintf(`{"content":[{"type":"text","text":"%s"}],"structuredContent":{"call":%s,"value":%s},"x-own":1.0}`,
		strings.Repeat("é", int(size)), call, echo)
}

// server is the MCP server of every well-behaved host. All that it sends during a call names that call.
type server struct {
	run      *run
	name     string // in the ledger
	untagged bool   // it echoes no _meta, as a server that knows nothing of the bridge
	events   *emit.Set
	attached func()
}

// conversation is a server on one connection.
type conversation struct {
	*server
	ctx   context.Context
	write func(frame string)
	asked sync.Map // of chan wire.Raw, by call
}

func envelope(format string, args ...any) string {
	return `{"jsonrpc":"2.0",` + fmt.Sprintf(format, args...) + "}"
}

// serve returns when read has failed and all its work has ended. write must be safe for concurrent use.
func (s *server) serve(read func() ([]byte, error), write func(string)) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &conversation{server: s, ctx: ctx, write: write}
	events := s.events.Serve(ctx, func(m *wire.Message) { write(string(m.Encode())) })
	var working sync.WaitGroup
	defer events.Wait()
	defer working.Wait()
	defer cancel()
	for {
		frame, err := read()
		if err != nil {
			return
		}
		m, err := wire.Parse(frame)
		switch {
		case err != nil:
			s.run.failf("%s was sent %.300q: %v", s.name, frame, err)
		case events.Handle(m):
		case m.Method == wire.MethodCallTool:
			s.run.ledger.arrived(s.name, m.Meta.Get(wire.MetaSession).Text(), m.Body.Get("arguments"))
			working.Go(func() { c.work(m) })
		case m.Method == wire.MethodAttached:
			s.attached()
		case m.IsRequest():
			write(routine(m))
		case m.IsResponse():
			c.heard(m.ID.Text(), frame)
		}
	}
}

// routine answers a request that is no call.
func routine(m *wire.Message) string {
	result := "{}"
	switch m.Method {
	case wire.MethodInitialize:
		result = greeting
	case wire.MethodListTools:
		result = toolList
	}
	return envelope(`"id":%s,"result":%s`, m.ID, result)
}

func (c *conversation) work(m *wire.Message) {
	arguments, meta := m.Body.Get("arguments"), ""
	call := arguments.Get("call")
	if tag := m.Meta.Get(wire.MetaCall); !c.untagged && tag != nil {
		meta = fmt.Sprintf(`,"_meta":{%q:%s}`, wire.MetaCall, tag)
	}
	steps, _ := arguments.Get("steps").Int()
	pause, _ := arguments.Get("pause").Int()
	for step := range steps {
		const progress = `"method":%q,"params":{"progressToken":%s,"progress":%d,"message":%s}`
		c.write(envelope(progress, wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken), step+1, call))
		c.write(envelope(`"method":%q,"params":{"level":"info","data":%s%s}`, wire.MethodLog, call, meta))
		syncx.Sleep(c.ctx, time.Duration(pause)*time.Millisecond)
	}
	if arguments.Get("ask").IsTrue() {
		answered := make(chan struct{})
		c.asked.Store(call.Text(), answered)
		const question = `"id":%s,"method":%q,"params":{"message":%[1]s,"requestedSchema":{"type":"object","properties":{}}%[3]s}`
		c.write(envelope(question, call, wire.MethodElicit, meta))
		select {
		case <-answered:
		case <-c.ctx.Done():
		case <-time.After(askWait):
			c.write(envelope(`"method":%q,"params":{"requestId":%s}`, wire.MethodCancelled, call))
		}
	}
	field, value := direct(arguments)
	c.write(envelope(`"id":%s,%q:%s`, m.ID, field, value))
}

// heard takes the response to the question of a call, in which an agent repeats what it was asked.
func (c *conversation) heard(call string, response wire.Raw) {
	answered, open := c.asked.LoadAndDelete(call)
	switch result := response.Get("result"); {
	case !open:
		c.run.failf("invariant 3: %s got a second answer, or one to no question: %.300s", c.name, response)
		return
	case result == nil:
		c.run.ledger.count("questions refused")
	case result.Get("content", "call").Text() != call:
		c.run.failf("invariant 2: the question of %s got the answer %s", call, result)
	default:
		c.run.ledger.count("questions answered")
	}
	close(answered.(chan struct{}))
}
