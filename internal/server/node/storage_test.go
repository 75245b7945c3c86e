package node_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// ticker is a host with one stream of the event type tick.
type ticker struct {
	host   *testkit.ScriptedHost
	stream *wire.Message
}

// accept takes the bridge's next stream, which must start at a cursor.
func (k *ticker) accept(t *testing.T, cursor string) {
	t.Helper()
	k.stream = k.host.Next()
	for k.stream.Method != wire.MethodStreamEvents {
		k.stream = k.host.Next()
	}
	testkit.Equal(t, k.stream.Body.Get("cursor").Text(), cursor)
	push(k.host, k.stream, "active", `"cursor":"c0"`)
}

func (k *ticker) emit(from, through int) {
	for n := from; n <= through; n++ {
		push(k.host, k.stream, "event",
			fmt.Sprintf(`"eventId":"%d","name":"tick","timestamp":%q,"data":{},"cursor":"c%[1]d"`, n, time.Now().Format(time.RFC3339)))
	}
}

// follow reads a stream up to an event. It returns the number of events, and each gap with the event that followed it.
func follow(s *testkit.Stream, last int) (story string, cursor wire.Raw) {
	count, afterGap := 0, false
	for {
		m := s.Next()
		if m.Body.Get("truncated").IsTrue() {
			story, afterGap = story+m.Meta.Get(wire.MetaGap, "cause").Text()+" ", true
		}
		id := m.Body.Get("eventId").Text()
		if id == "" {
			continue
		}
		count++
		if afterGap {
			story, afterGap = story+"before "+id+", ", false
		}
		if id == fmt.Sprint(last) {
			return story + fmt.Sprint(count, " events"), m.Body.Get("cursor")
		}
	}
}

// subscribeToTicks attaches a host to one bridge, and returns a stream of its events from another, both confirmed.
func subscribeToTicks(t *testing.T, hosts, agents *testkit.Bridge) (*ticker, *testkit.Stream) {
	k := &ticker{host: hosts.Scripted("name=app", ticking)}
	s := agents.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
	k.accept(t, "")
	s.Expect(wire.MethodEventsActive)
	return k, s
}

func TestStorageFaultsOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := servers.StartPostgres(t)
	for name, test := range map[string]func(*testing.T, *servers.Postgres){
		"a restore while the bridge is stopped": func(t *testing.T, s *servers.Postgres) { restoreGivesAGap(t, s, true) },
		"a restore under a running bridge":      func(t *testing.T, s *servers.Postgres) { restoreGivesAGap(t, s, false) },
		"the holder is refused by the database": func(t *testing.T, s *servers.Postgres) { holderLosesTheDatabase(t, s, false) },
		"the holder's connections hang":         func(t *testing.T, s *servers.Postgres) { holderLosesTheDatabase(t, s, true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func restoreGivesAGap(t *testing.T, server *servers.Postgres, stopped bool) {
	options := attach.Options{Database: server.NewDatabase(t)}
	b := testkit.Start(t, options, bridge.Options{})
	k, s := subscribeToTicks(t, b, b)
	k.emit(1, 10)
	follow(s, 10)
	restore := server.Dump(t, options.Database)
	k.emit(11, 110)
	story, cursor := follow(s, 110)
	testkit.Equal(t, story, "100 events")

	if stopped {
		b.Close()
		restore()
		b = testkit.Start(t, options, bridge.Options{})
		k.host = b.Scripted("name=app", ticking)
	} else {
		restore()
		k.emit(111, 111) // storing its cursor would skip all that the restore took
	}
	k.accept(t, "c10")
	k.emit(201, 350)
	if stopped {
		s = b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick","cursor":%s}`, cursor)
	}
	story, _ = follow(s, 350)
	testkit.Equal(t, story, "rerouted before 201, 150 events")
	story, _ = follow(b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick","cursor":%s}`, cursor), 350)
	testkit.Equal(t, story, "rerouted before 201, 150 events") // now that the log has grown past that cursor
}

// awaitReadiness asks again and again, since a node finds out by the real clock.
func awaitReadiness(t *testing.T, b *testkit.Bridge, status int, part string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for {
		answer := b.Request(http.MethodGet, "/readyz", "")
		if answer.Status() == status && strings.Contains(answer.Body(), part) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("/readyz says %d %s", answer.Status(), answer.Body())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func holderLosesTheDatabase(t *testing.T, server *servers.Postgres, hangs bool) {
	url, nats, way, role := server.NewDatabase(t), servers.StartNATS(t), &proxy{}, fmt.Sprint("holder_", hangs)
	server.Execute(t, url, "CREATE ROLE "+role+" SUPERUSER LOGIN")
	start := func(url string) *testkit.Bridge {
		return testkit.Start(t, attach.Options{Database: url, NATS: nats.URL}, bridge.Options{})
	}
	holder := start(way.start(t, strings.Replace(url, "postgres@", role+"@", 1)))
	testkit.Check(t, holder.Sessionless("/mcp").Do(wire.MethodCallTool, `{"name":"bridge_list_patterns"}`).Err()) // it takes the lease
	others := []*testkit.Bridge{start(url), start(url)}
	k, first := subscribeToTicks(t, others[0], others[0])
	second := others[1].Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
	second.Expect(wire.MethodEventsActive)

	if hangs {
		way.set(true)
	} else {
		server.Execute(t, url, "ALTER ROLE "+role+" NOLOGIN")
		server.Execute(t, url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '"+role+"'")
	}
	k.accept(t, "c0")
	k.emit(1, 25)
	for _, s := range []*testkit.Stream{first, second} { // one of them is on neither the old holder nor the new
		story, _ := follow(s, 25)
		testkit.Equal(t, story, "25 events")
	}
	awaitReadiness(t, holder, http.StatusServiceUnavailable, "though others can\ndatabase_unreachable: ")
	for _, other := range others {
		awaitReadiness(t, other, http.StatusOK, "ok\n")
	}

	way.set(false)
	server.Execute(t, url, "ALTER ROLE "+role+" LOGIN")
	awaitReadiness(t, holder, http.StatusOK, "ok\n")
}
