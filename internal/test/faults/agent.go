package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// values are what decoding and encoding again would change.
var values = []string{
	`9007199254740993`,
	`1.0`,
	`-0`,
	`1e400`,
	`"\u00e9\ud83d\ude00<&>"`,
	`{"b":null,"a":[{}]}`,
	`""`,
	`{"_meta":{"mcpbridge/call":"x"}}`,
}

// agent makes calls, and checks all that comes back. All agents count their ids from 1 and use
// the same progress token.
type agent struct {
	endpoint
	run           *run
	name, session string
	stateless     bool
	only          string // the host of its endpoint; empty for /mcp
	lastID        atomic.Int64
	listening     sync.WaitGroup

	mu    sync.Mutex
	mcp   string // the Mcp-Session-Id
	since int64  // the life of the bridge in which that was opened
	deaf  func() // ends its GET stream
}

func (r *run) newAgent(name, session, only string, stateless bool, via *proxy) *agent {
	url := via.url() + strings.TrimSuffix("/mcp/"+only, "/") + "?session=" + session
	return &agent{endpoint: endpoint{r.client(), url}, run: r, name: name, session: session, stateless: stateless, only: only, deaf: func() {}}
}

// open returns the MCP session, and first opens one if the bridge has restarted.
func (a *agent) open(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	life := a.run.life.Load()
	if a.stateless || a.mcp != "" && a.since == life {
		return a.mcp, nil
	}
	answer, got, err := a.post(ctx, "", envelope(`"id":0,"method":"initialize","params":{"protocolVersion":%q,`+
		`"capabilities":{"elicitation":{"form":{}}},"clientInfo":{"name":"faults","version":"1"}}`, wire.Stateful))
	if err != nil || got.session == "" {
		return "", cmp.Or(err, errors.New(string(answer)))
	}
	a.deaf() // the last session may be of this process too, if it was opened just as that came up
	listen, deaf := context.WithCancel(a.run.ctx)
	a.mcp, a.since, a.deaf = got.session, life, deaf
	a.listening.Go(func() {
		for ; a.run.life.Load() == life; syncx.Sleep(a.run.ctx, redial) {
			ended, _ := a.exchange(listen, http.MethodGet, got.session, "", func(m wire.Raw) { a.aside(a.run.ctx, got.session, m) })
			if ended.status == http.StatusNotFound || listen.Err() != nil {
				return
			}
		}
	})
	return a.mcp, nil
}

// leave ends the MCP session.
func (a *agent) leave() {
	for a.mcp != "" && a.run.ctx.Err() == nil {
		if _, err := a.exchange(a.run.ctx, http.MethodDelete, a.mcp, "", func(wire.Raw) {}); err == nil {
			a.mcp = ""
		}
	}
	a.deaf()
	a.listening.Wait()
	a.client.CloseIdleConnections()
}

// aside takes a message that is no response, and returns the call that it names, which must be this agent's.
func (a *agent) aside(ctx context.Context, session string, m wire.Raw) string {
	params := m.Get("params")
	call := cmp.Or(params.Get("message").Text(), params.Get("data").Text())
	switch method := m.Get("method").Text(); {
	case method == "" && m.Get("id").Exists():
		a.run.failf("invariant 3: %s got a response outside its request: %.300s", a.name, m)
	case method == "", method == wire.MethodCancelled, wire.IsListChange(method), params.Get("logger").Text() == "mcpbridge":
	case !strings.HasPrefix(call, a.name+"/"):
		a.run.failf("invariant 2: %s got %.300s", a.name, m)
	case method == wire.MethodElicit && !a.stateless:
		_, _, _ = a.post(ctx, session, envelope(`"id":%s,"result":%s`, m.Get("id"), accept(call))) // the host does not wait for ever
	}
	return call
}

func accept(call string) string {
	return fmt.Sprintf(`{"action":"accept","content":{"call":%q}}`, call)
}

// attempt is one call of an agent's.
type attempt struct {
	*agent
	ctx            context.Context
	call, mcp      string
	id             int64
	progress, logs int64
	response       wire.Raw
}

// call makes a call at random to the host of this name. It returns nil if the host's answer came, and
// else why not.
func (a *agent) call(random *rand.Rand, name string) error {
	ctx, cancel := context.WithTimeout(a.run.ctx, patience)
	defer cancel()
	session, err := a.open(ctx)
	if err != nil {
		return err
	}
	t := &attempt{agent: a, ctx: ctx, mcp: session, id: a.lastID.Add(1)}
	t.call = fmt.Sprintf("%s/%d", a.name, t.id)
	steps := random.Int64N(4)
	arguments := fmt.Sprintf(`{"call":%q,"value":%s,"steps":%d,"pause":%d,"ask":%v,"fail":%v,"size":%d}`, t.call, pick(random, values),
		steps, random.IntN(40), random.IntN(3) == 0, random.IntN(10) == 0, pick(random, []int{0, 0, 0, 0, 30, 30, 3000, 50_000}))
	tool, host := name+"_work", name
	if a.only != "" {
		tool = "work"
	}
	if name == "tab" {
		host += "-" + a.session
	}
	a.run.ledger.sent(t.call, host, a.session, arguments)
	if !a.stateless && a.name != "steady" && random.IntN(10) == 0 {
		var cancelling sync.WaitGroup
		defer cancelling.Wait()
		after := between(random, 0, 50*time.Millisecond)
		cancelling.Go(func() {
			syncx.Sleep(ctx, after)
			_, _, _ = a.post(ctx, session, envelope(`"method":%q,"params":{"requestId":%d}`, wire.MethodCancelled, t.id))
		})
	}
	switch err := t.rounds(fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments)); {
	case errors.Is(err, context.DeadlineExceeded):
		a.run.failf("invariant 3: %s to %s got no answer", t.call, host)
		return err
	case err != nil:
		a.run.ledger.count("calls whose connection broke")
		return err
	case !a.run.ledger.answered(t.call, arguments, t.response):
		return errors.New(string(t.response))
	case t.progress != steps || t.logs != steps && name != "plain" && name != "stdio":
		a.run.failf("invariant 1: %s to %s got %d progress and %d logs before its answer, of %d each", t.call, host, t.progress, t.logs, steps)
	}
	return nil
}

// rounds takes a call to its last response.
func (t *attempt) rounds(params string) error {
	meta := `"progressToken":1`
	if t.stateless {
		meta += "," + statelessMeta
	}
	for input := ""; ; t.response = nil {
		if err := t.request(envelope(`"id":%d,"method":"tools/call","params":{%s%s,"_meta":{%s}}`, t.id, params, input, meta)); err != nil {
			return err
		}
		asked := t.response.Get("result", "inputRequests").Object()
		if len(asked) == 0 {
			return nil
		}
		answer := accept(t.aside(t.ctx, "", asked[0].Value))
		state := t.response.Get("result", "requestState")
		input = fmt.Sprintf(`,"inputResponses":{%q:%s},"requestState":%s`, asked[0].Key, answer, state)
		syncx.Sleep(t.ctx, 20*time.Millisecond) // a person takes a moment
	}
}

// request waits for the response to one request, and resumes its stream for as long as that can be done.
func (t *attempt) request(body string) error {
	got, err := t.exchange(t.ctx, http.MethodPost, t.mcp, body, t.take)
	for lastID := got.lastID; err != nil && t.response == nil && lastID != "" && t.ctx.Err() == nil; lastID = cmp.Or(got.lastID, lastID) {
		syncx.Sleep(t.ctx, redial)
		got, err = t.exchange(t.ctx, http.MethodGet, t.mcp, "", t.take, mcphttp.LastEventID, lastID)
		if got.lastID != "" {
			t.run.ledger.count("streams resumed")
		}
	}
	switch {
	case t.response != nil:
		return nil
	case err == nil && got.status == http.StatusOK:
		t.run.failf("invariant 3: the stream of %s ended with no answer", t.call)
	}
	return cmp.Or(t.ctx.Err(), err, fmt.Errorf("HTTP %d", got.status))
}

// take checks a message on the call's own stream.
func (t *attempt) take(m wire.Raw) {
	id, _ := m.Get("id").Int()
	switch method := m.Get("method").Text(); {
	case t.response != nil:
		t.run.failf("invariant 3: after its answer %s got %.300s", t.call, m)
	case method == "" && !m.Get("id").Exists(): // the HTTP request was refused
	case method == "" && id != t.id:
		t.run.failf("invariant 2: %s got the answer %.300s", t.call, m)
	case method == "":
		t.response = m
	case method == wire.MethodProgress:
		step, _ := m.Get("params", "progress").Int()
		t.progress++
		if t.aside(t.ctx, t.mcp, m) != t.call || step != t.progress || string(m.Get("params", "progressToken")) != "1" {
			t.run.failf("invariant 2: as its progress %d, %s got %s", t.progress, t.call, m)
		}
	case t.aside(t.ctx, t.mcp, m) == t.call && method == wire.MethodLog:
		t.logs++
	}
}
