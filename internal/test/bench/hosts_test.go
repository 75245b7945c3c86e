package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// toolList is what each host of a fleet offers: five tools, in 1.3 KB.
var toolList = func() string {
	var tools []string
	for _, name := range []string{"echo", "open", "read", "write", "close"} {
		tools = append(
			tools,
			`{"name":"`+name+`","description":"Does what its name says with the text that it is given, and returns the outcome.",`+
				`"inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"The text to work on."}},"required":["text"]}}`,
		)
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}()

// fleet is hosts that cost this process little. They leave when the test ends.
type fleet struct {
	t       testing.TB
	url     string
	ctx     context.Context
	serving sync.WaitGroup
}

func newFleet(t testing.TB, url string) *fleet {
	f := &fleet{t: t, url: url, ctx: t.Context()}
	t.Cleanup(f.serving.Wait)
	return f
}

// attach returns once agents can call the host.
func (f *fleet) attach(tenant, name string) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(f.ctx, f.url+"/attach?name="+name, &websocket.DialOptions{ //nolint:bodyclose // the library closes it
		HTTPHeader: http.Header{"Authorization": {"Bearer " + testkit.Token}, tenantHeader: {tenant}}, Subprotocols: []string{"mcp"},
	})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	attached := make(chan error, 2)
	f.serving.Go(func() {
		attached <- f.serve(conn, strings.HasPrefix(name, "tab&"), attached)
		_ = conn.CloseNow()
	})
	return conn, <-attached
}

// serve echoes each call. The tool read sends a log before that, which makes its answer a stream, and
// the tool write sends its text to the session afterwards. A tab also has the event type n.
func (f *fleet) serve(conn *websocket.Conn, tab bool, attached chan<- error) error {
	for {
		_, frame, err := conn.Read(f.ctx)
		if err != nil {
			return err
		}
		m, err := wire.Parse(frame)
		if err != nil {
			return err
		}
		result := []byte("{}")
		var before, after []byte
		switch m.Method {
		case wire.MethodAttached:
			attached <- nil
		case wire.MethodInitialize:
			result = []byte(`{"protocolVersion":"` + wire.Stateful + `","capabilities":{"tools":{}},"serverInfo":{"name":"light","version":"1"}}`)
			if tab {
				result = bytes.Replace(result, []byte(`"tools":{}`), fmt.Appendf(nil, `"tools":{},"extensions":{%q:{}}`, wire.ExtensionEvents), 1)
			}
		case wire.MethodListEvents:
			result = []byte(`{"events":[{"name":"n","delivery":["push"],"inputSchema":{"type":"object"},"payloadSchema":{"type":"object"}}]}`)
		case wire.MethodStreamEvents:
			result, before = nil, notification(wire.MethodEventsActive, `"cursor":"0"`, wire.MetaSubscription, m.ID)
		case wire.MethodListTools:
			result = []byte(toolList)
		case wire.MethodCallTool:
			result = bytes.Join([][]byte{[]byte(`{"content":[{"type":"text",`), m.Body.Get("arguments")[1:], []byte(`]}`)}, nil)
			switch m.Body.Get("name").Text() {
			case "read":
				before = notification(wire.MethodLog, `"level":"info","data":"reading"`, wire.MetaCall, m.Meta.Get(wire.MetaCall))
			case "write":
				log := fmt.Sprintf(`"level":"info","data":%s`, m.Body.Get("arguments"))
				after = notification(wire.MethodLog, log, wire.MetaSession, m.Meta.Get(wire.MetaSession))
			}
		}
		var response []byte
		if m.IsRequest() && result != nil {
			response = bytes.Join([][]byte{[]byte(`{"jsonrpc":"2.0","id":`), m.ID, []byte(`,"result":`), result, []byte("}")}, nil)
		}
		for _, frame := range [][]byte{before, response, after} {
			if frame == nil {
				continue
			}
			if err := conn.Write(f.ctx, websocket.MessageText, frame); err != nil {
				return err
			}
		}
	}
}

// notification returns one with these members of params, and one key in _meta.
func notification(method, params, key string, value wire.Raw) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{%s,"_meta":{%q:%s}}}`, method, params, key, value)
}

// each runs work for the numbers from one up to another, several at a time.
func each(t testing.TB, from, to int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := from; i < to; i++ {
		group.Go(func() error { return work(i) })
	}
	testkit.Check(t, group.Wait())
}

// grow attaches hosts, each in its tenant.
func (f *fleet) grow(from, to int, tenant func(int) string) {
	each(f.t, from, to, func(i int) error {
		_, err := f.attach(tenant(i), fmt.Sprint("h", i))
		return err
	})
}

// callAll has each host serve a call.
func (f *fleet) callAll(from, to int, tenant func(int) string) {
	client, sent := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}, prose(1000)
	defer client.CloseIdleConnections()
	each(f.t, from, to, func(i int) error {
		answer, err := fetch(
			f.ctx,
			client,
			f.url+"/mcp",
			tenant(i),
			fmt.Sprintf(
				`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"h%d_echo","arguments":{"text":"%[1]d%s"}}}`,
				i,
				sent.encoded,
			),
		)
		if err == nil && !strings.Contains(answer, fmt.Sprintf(`"text":"%d%s"`, i, sent.encoded)) {
			err = fmt.Errorf("host %d answered %.200s", i, answer)
		}
		return err
	})
}

func fetch(ctx context.Context, client *http.Client, url, tenant, body string) (string, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	r.Header = http.Header{"Authorization": {"Bearer " + testkit.Token}, tenantHeader: {tenant}, "Content-Type": {"application/json"}}
	response, err := client.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer bytes.Buffer
	_, err = answer.ReadFrom(response.Body)
	return answer.String(), err
}

// live returns the bytes of heap and stacks that a node has in use.
func (p *process) live() (n float64) {
	answer, err := fetch(p.t.Context(), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, p.url+"/memory", "", "")
	testkit.Check(p.t, err)
	_, err = fmt.Sscan(answer, &n)
	testkit.Check(p.t, err)
	return n
}

// memory is the bytes that a host adds once it has attached, and once it has also served a call.
type memory struct {
	name         string
	idle, called float64
}

func fleetSize() int { return sized(10_000, 20) }

func oneTenant(int) string { return "" }

// measureResident is the real bridge-server's memory: at once, garbage and all, and after its hosts have been idle.
func measureResident(t *testing.T, bin commands) (atOnce, later memory) {
	server := bin.server(t)
	f, n, before := newFleet(t, server.url), fleetSize(), server.resident()
	sample := func() (atOnce, later float64) {
		atOnce = (server.resident() - before) / float64(n)
		time.Sleep(sized(cli.ReturnEvery+5*time.Second, 0))
		return atOnce, (server.resident() - before) / float64(n)
	}
	atOnce.name, later.name = "Resident in `bridge-server`, one tenant", "The same, 35 s later"
	f.grow(0, n, oneTenant)
	atOnce.idle, later.idle = sample()
	f.callAll(0, n, oneTenant)
	atOnce.called, later.called = sample()
	return atOnce, later
}

// crowd is what one tenant's work takes on a node with other tenants' hosts, as a ratio to an empty node.
type crowd struct {
	name               string
	call, list, attach float64
}

// measureCrowd fills a node with hosts, perTenant to a tenant, and compares it with an empty one.
func measureCrowd(t *testing.T, spread string, perTenant int) (crowds []crowd, m memory) {
	node, empty := startNode(t), startNode(t)
	tenant := func(i int) string { return fmt.Sprint("t", i/perTenant) }
	f, n := newFleet(t, node.url), fleetSize()
	quiet, busy := ownWork(t, newFleet(t, empty.url)), ownWork(t, f)
	before, from := node.live(), 0
	for _, to := range []int{n / 10, n} {
		f.grow(from, to, tenant)
		from = to
		if to == n {
			m = memory{name: "Heap and stacks, " + spread, idle: (node.live() - before) / float64(n)}
			f.callAll(0, n, tenant)
			m.called = (node.live() - before) / float64(n)
		}
		var times [3][]float64
		for range sized(21, 1) {
			for i := range times {
				times[i] = append(times[i], quiet[i].round(t, sized(30*time.Millisecond, 0))/busy[i].round(t, sized(30*time.Millisecond, 0)))
			}
		}
		crowds = append(
			crowds,
			crowd{fmt.Sprintf("%s, %s", thousands(float64(to)), spread), median(times[0]), median(times[1]), median(times[2])},
		)
	}
	return crowds, m
}

// ownWork is what a tenant with one host does: call, list, and attach and detach another.
func ownWork(t *testing.T, f *fleet) [3]*side {
	_, err := f.attach("", "own")
	testkit.Check(t, err)
	l := dialLight(t, target{url: f.url + "/mcp", tool: "own_echo", revision: wire.Stateful})
	list := func(int64, text) error {
		result, err := l.request(wire.MethodListTools)
		if tools := result.Get(
			"tools",
		); err == nil &&
			(!bytes.Contains(tools, []byte(`"own_echo"`)) || bytes.Contains(tools, []byte(`"h0_echo"`))) {
			err = fmt.Errorf("the list is %.200s", result.Raw())
		}
		return err
	}
	attach := func(int64, text) error {
		conn, err := f.attach("", "passing")
		if err != nil {
			return err
		}
		return conn.Close(websocket.StatusNormalClosure, "")
	}
	return [3]*side{{agents: []agent{l.call}, text: prose(64)}, {agents: []agent{list}}, {agents: []agent{attach}}}
}
