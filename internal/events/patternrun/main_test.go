package patternrun_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	exact    = `"name":"p","lateness":0,"clockError":0,`
	aThenNoB = `"notFollowedBy":{"first":"app.a","then":"app.b","within":"60s"}`
	all      = `{"outcomes":["matched","inconclusive","budget_exceeded"]}`
)

// world is a bridge with a data directory, a scripted host app with the event types a, b and c, and
// an agent in the session s. Its seconds count from 100 after it began.
type world struct {
	*testkit.Bridge
	t      *testing.T
	dir    string
	zero   time.Time
	mode   string
	agent  *testkit.Agent
	cursor string // of the agent's outcomes

	host    *testkit.ScriptedHost
	streams map[string]wire.Raw // by event type, the ID of the bridge's request
	missed  map[string][]string // by event type, what the next poll brings
	lost    map[string]bool
}

func play(t *testing.T, mode string, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t:      t,
			dir:    t.TempDir(),
			zero:   time.Now().Add(100 * time.Second),
			mode:   mode,
			missed: map[string][]string{},
			lost:   map[string]bool{},
		}
		w.boot()
		w.attach("")
		test(t, w)
	})
}

func (w *world) boot() {
	w.Bridge = testkit.Start(w.t, attach.Options{Data: w.dir}, bridge.Options{})
	w.agent = w.Stateless("/mcp?session=s", `{}`)
}

// crash goes on from a copy of the files as they are, so nothing is stored on the way out.
func (w *world) crash() {
	synctest.Wait()
	copied := filepath.Join(w.t.TempDir(), "data")
	testkit.Check(w.t, os.CopyFS(copied, os.DirFS(w.dir)))
	w.Close()
	w.dir, w.host = copied, nil
	w.boot()
}

func (w *world) attach(query string) {
	var types []string
	for _, name := range []string{"a", "b", "c"} {
		types = append(
			types,
			fmt.Sprintf(`{"name":%q,"delivery":["%s"],"payloadSchema":{"type":"object","properties":{"n":{"type":"integer"}}}}`, name, w.mode),
		)
	}
	w.host = w.Scripted(
		"name=app"+query,
		testkit.Script{Capabilities: `{"extensions":{"io.modelcontextprotocol/events":{}}}`, Lists: map[string][]string{"events": types}},
	)
	w.streams = map[string]wire.Raw{}
}

func (w *world) leave() {
	w.host.Cut()
	w.host = nil
}

// serve answers what the bridge has asked the host, with this cursor.
func (w *world) serve(cursor string) {
	for synctest.Wait(); w.host != nil; {
		asked := w.host.Drain()
		if len(asked) == 0 {
			return
		}
		for _, m := range asked {
			switch name := m.Body.Get("name").Text(); m.Method {
			case wire.MethodStreamEvents:
				w.streams[name] = m.ID
				w.push(name, "active", `"heartbeatMs":86400000,"cursor":`+cursor)
			case wire.MethodPollEvents:
				w.host.Reply(m, `{"events":[%s],"cursor":%s,"truncated":%t}`, strings.Join(w.missed[name], ","), cursor, w.lost[name])
				w.missed[name], w.lost[name] = nil, false
			}
		}
	}
}

func (w *world) push(name, kind, params string) {
	w.host.Send(`"method":"notifications/events/%s","params":{%s,"_meta":{%q:%s}}`, kind, params, wire.MetaSubscription, w.streams[name])
	synctest.Wait()
}

func (w *world) time(second int) time.Time { return w.zero.Add(time.Duration(second) * time.Second) }

// at moves the clock on to a second.
func (w *world) at(second int) *world {
	for w.mode == "poll" && time.Until(w.time(second)) > 0 {
		w.serve(`"c"`)
		time.Sleep(time.Second)
	}
	time.Sleep(time.Until(w.time(second)))
	w.serve(`"c"`)
	return w
}

func (w *world) occurrence(name string, second int) string {
	return fmt.Sprintf(`"eventId":"%s%d","name":%[1]q,"timestamp":%[3]q,"data":{"n":%[2]d}`, name, second, w.time(second).Format(time.RFC3339))
}

// emit sends an event of a second, and waits for that second if it lies ahead.
func (w *world) emit(name string, second int) *world {
	if w.mode == "poll" {
		w.at(second - 1).missed[name] = []string{"{" + w.occurrence(name, second) + "}"}
		return w.at(second)
	}
	w.at(second).push(name, "event", w.occurrence(name, second)+`,"cursor":"c"`)
	return w
}

func (w *world) heartbeat(second int) *world {
	w.at(second)
	for name := range w.streams {
		w.push(name, "heartbeat", `"cursor":"c"`)
	}
	return w
}

func (w *world) gap(name string, start, end int) *world {
	w.heartbeat(start)
	if w.mode == "poll" {
		time.Sleep(time.Until(w.time(end))) // the poll that is open is answered only then
		w.lost[name] = true
		return w.at(end)
	}
	w.at(end).push(name, "active", `"heartbeatMs":86400000,"cursor":"c","truncated":true`)
	return w
}

func (w *world) try(a *testkit.Agent, tool, arguments string) *wire.Message {
	w.t.Helper()
	s := a.Start(wire.MethodCallTool, `{"name":"bridge_%s","arguments":%s}`, tool, arguments)
	w.serve(`"c"`)
	return s.Next()
}

func (w *world) callAs(a *testkit.Agent, tool, arguments string) wire.Raw {
	w.t.Helper()
	m := w.try(a, tool, arguments)
	if m.Body.Get("structuredContent") == nil {
		w.t.Fatalf("got %s", m.Encode())
	}
	return m.Body.Get("structuredContent")
}

func (w *world) call(tool, arguments string) wire.Raw {
	w.t.Helper()
	return w.callAs(w.agent, tool, arguments)
}

func (w *world) refused(a *testkit.Agent, tool, arguments, want string) {
	w.t.Helper()
	m := w.try(a, tool, arguments)
	testkit.Contains(w.t, string(m.Encode()), `"isError":true`)
	testkit.Contains(w.t, m.Body.Get("content").Items()[0].Get("text").Text(), want)
}

func (w *world) create(fields string) *world {
	w.t.Helper()
	w.cursor = w.call("create_pattern", "{"+fields+"}").Get("cursor").Text()
	return w
}

func (w *world) inspect() wire.Raw {
	w.t.Helper()
	return w.call("inspect_pattern", `{"name":"p"}`)
}

// brief writes outcomes as their kind, events and causes.
func brief(outcomes []wire.Raw) string {
	var briefs []string
	for _, o := range outcomes {
		if o.Get("data") != nil {
			o = o.Get("data")
		}
		words := append([]string{o.Get("outcome").Text()}, testkit.Texts(o.Get("events"), "eventId")...)
		briefs = append(briefs, strings.Join(append(words, testkit.Texts(o.Get("doubts"), "cause")...), " "))
	}
	return strings.Join(briefs, "; ")
}

// gives checks what the agent gets by polling since it last did.
func (w *world) gives(want string) *world {
	w.t.Helper()
	synctest.Wait()
	m := w.agent.Do(wire.MethodPollEvents, `{"name":"bridge.pattern","arguments":%s,"cursor":%q}`, all, w.cursor)
	testkit.Check(w.t, m.Err())
	testkit.Equal(w.t, brief(m.Body.Get("events").Items()), want)
	testkit.Equal(w.t, m.Body.Get("truncated").IsTrue(), false)
	w.cursor = m.Body.Get("cursor").Text()
	return w
}

// lastGap returns the ID of the last gap of the pattern's second source, and that source's revision.
func (w *world) lastGap() (id string, revision wire.Raw) {
	w.t.Helper()
	source := w.inspect().Get("sources").Items()[1]
	return source.Get("gaps").Items()[0].Get("id").Text(), source.Get("completenessRevision")
}

func (w *world) repair(id string, revision wire.Raw, events string) (int, string) {
	s := w.Request("POST", "/api/gaps/"+id+"/repair", fmt.Sprintf(`{"expectedCompletenessRevision":%s,"events":[%s]}`, revision, events))
	return s.Status(), s.Body()
}
