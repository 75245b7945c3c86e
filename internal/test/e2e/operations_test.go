package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/cli/logging"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "bridge.yaml")
	testkit.Check(
		t,
		os.WriteFile(file, []byte("max-calls: 1\nmax-sockets: 1\nmax-sessions: 1\ndata: state\ntenants:\n  acme: {max-calls: 9}\n"), 0o600),
	)
	env := []string{"MCPBRIDGE_SERVER_CONFIG=" + file, "MCPBRIDGE_CONFIG=the-clients.json", "MCPBRIDGE_MAX_CALLS=2", "MCPBRIDGE_MAX_SOCKETS=2"}
	testkit.Equal(
		t,
		strings.Join(strings.Fields(run(t, 0, env, built("bridge-server"), "check", "--max-calls", "3")), " "),
		strings.Join([]string{
			"data", dir + "/state", file + ":4", "max-calls 3 --max-calls", "max-sessions 1", file + ":3", "max-sockets 2 MCPBRIDGE_MAX_SOCKETS",
			"tenant acme: max-calls 9", "The settings are valid.",
		}, " "),
	)
	entries, _ := os.ReadDir(dir)
	testkit.Equal(t, len(entries), 1)
}

func TestServerHelpsAndCompletesAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	database := "postgres://me:s3cret@" + servers.FreeAddress(t) + "/x"
	env := []string{"MCPBRIDGE_DATA=" + t.TempDir(), "MCPBRIDGE_LISTEN=127.0.0.1:0", "MCPBRIDGE_DATABASE=" + database}
	for _, c := range []struct {
		code       int
		args, want string
	}{
		{0, "--help", "completion"}, {0, "--version", "bridge-server version "}, {0, "completion bash", "__start_bridge-server"},
		{0, "__complete --log-format j", "json\n"}, {1, database, "unknown command"}, {1, "-database=" + database, "unknown shorthand"},
		{1, "", "the database cannot be opened"}, // and it does not go on in memory
	} {
		said := run(t, c.code, env, built("bridge-server"), strings.Fields(c.args)...)
		testkit.Contains(t, said, c.want)
		testkit.Equal(t, strings.Contains(said, "s3cret"), false)
	}
}

func TestServerKeepsItsEventsInPostgres(t *testing.T) {
	t.Parallel()
	database := servers.StartPostgres(t).NewDatabase(t)
	s, c, cursor := startServer(t, "--database", database), newCounter(), filepath.Join(t.TempDir(), "cursor")
	c.attach(t, s)
	watch := start(t, s.env, built("bridge-client"), "watch", "h.n", "--cursor-file", cursor, "--count", "1")
	watch.await("watching")
	c.emit(t, 2)
	testkit.Equal(t, []int{watch.wait(), s.stop()}, []int{0, 0})
	s.launch(t, strings.TrimPrefix(s.url, "http://"), "--database", database)
	checkCounted(t, watch.text()+s.client(t, "watch", "h.n", "--cursor-file", cursor, "--count", "1"), 2)
	_, err := os.Stat(strings.TrimPrefix(s.env[0], "MCPBRIDGE_DATA=") + "/events.db")
	testkit.Equal(t, os.IsNotExist(err), true)
}

func TestLogAndAuditAreJSONAndSurviveAFloodAndAFullDisk(t *testing.T) {
	t.Parallel()
	for _, audit := range []string{"-", "/dev/full"} {
		s := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir()}}
		s.process = start(t, s.env, built("bridge-server"), "--listen", "127.0.0.1:0", "--log-format", "json", "--audit", audit)
		v := visit(t, s.await(`"msg":"listening","url":"(.*?)"`), nil)
		for range 100 {
			testkit.Equal(t, v.fetch("GET", "/", "", "Origin", "https://other.test").status, 403)
		}
		const trace = "0123456789abcdef0123456789abcdef"
		testkit.Contains(
			t,
			v.fetch(
				"POST",
				"/mcp?session=one",
				`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"gone_a\nb","arguments":{"x":"private"}}}`,
				"Authorization",
				"Bearer "+s.token(),
				"Content-Type",
				"application/json",
				"Accept",
				"application/json, text/event-stream",
				"Traceparent",
				"00-"+trace+"-0123456789abcdef-01",
			).body,
			"not_connected",
		)
		testkit.Contains(
			t,
			v.fetch("GET", "/metrics", "", "Authorization", "Bearer "+s.token()).body,
			"mcpbridge_audit_lost_total 0\n",
			`{reason="bad_origin"} 100`,
		)
		testkit.Equal(t, s.stop(), 0)
		for line := range strings.Lines(s.text()) {
			if !json.Valid([]byte(line)) || strings.Contains(line, "private") || strings.Contains(line, s.token()) {
				t.Fatalf("it printed %s", line)
			}
		}
		if refused := strings.Count(s.text(), "other.test"); refused < logging.Burst || refused == 100 {
			t.Fatalf("%d refusals were logged", refused)
		}
		if audit != "-" {
			testkit.Contains(t, s.text(), `lost at shutdown","count":1`)
			continue
		}
		record := wire.Raw(s.await(`(\{.*"principal".*\})\n`))
		testkit.Contains(t, string(record), `{"time":"20`, `"duration_ms":`, `"outcome":"not_connected"`, `"trace_id":"`+trace+`"`,
			`"tenant":"default","principal":"default","session":"one","host":"gone","method":"tools/call","name":"a\nb"`)
	}
}

func TestServerIsNotReadyAndStillServesDuringTheDrainDelay(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--drain-delay", "1h", "--public-url", "https://example.test/bridge")
	v := visit(t, s.url, nil)
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	s.await("shutting down")
	for path, want := range map[string]int{"/readyz": 503, "/bridge/readyz": 503, "/healthz": 200} {
		testkit.Equal(t, v.fetch("GET", path, "").status, want)
	}
	testkit.Contains(t, s.client(t, "call", "bridge_list_hosts"), "hosts")
	testkit.Equal(t, s.stop(), -1) // the second signal ends it
}
