package e2e

import (
	"crypto/x509"
	"database/sql"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// loopbackPEM returns a file with a certificate for 127.0.0.1 and its key.
func loopbackPEM(t *testing.T) string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	testkit.Check(t, err)
	file := filepath.Join(t.TempDir(), "loopback.pem")
	content := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	testkit.Check(t, os.WriteFile(file, append(content, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return file
}

func TestTypeScriptSDKSubscribesInEachMode(t *testing.T) {
	t.Parallel()
	certificate := loopbackPEM(t)
	s := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir(), "SSL_CERT_FILE=" + certificate}}
	s.launch(t, "127.0.0.1:0", "--allow-webhook", "127.0.0.1")
	start(t, append(s.env, "MCPBRIDGE_BRIDGE="+s.url), built("ticker"), "-interval", "50ms").await("attached")
	for _, mode := range []string{"push", "poll", "webhook"} {
		output := run(t, 0, []string{"TOKEN=" + s.token()}, "node", "peers/event-subscriber.mjs", s.url+"/mcp", mode, certificate)
		var first int
		_, _ = fmt.Sscanf(output, mode+" %d", &first)
		testkit.Equal(t, output, fmt.Sprintln(mode, first-first%2, first+2, first+4))
	}
}

func TestTypeScriptSDKIsASourceOnlyWhenOptedIn(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--poll-floor", "50ms")
	address := start(t, nil, "node", "peers/event-source.mjs", "http").await(`listening on (\S+)\n`)
	config := filepath.Join(t.TempDir(), "mcp.json")
	testkit.Check(
		t,
		os.WriteFile(config, []byte(`{"mcpServers":{"http":{"url":"http://`+address+`/mcp","experimental":{"mcp_events":true}}}}`), 0o600),
	)
	s.publish(t, "--config", config)
	s.publish(t, "--name", "stdio", "--events", "--", "node", "peers/event-source.mjs")
	for _, name := range []string{"stdio.pushed", "stdio.polled", "http.pushed", "http.polled"} {
		watch := start(t, s.env, built("bridge-client"), "watch", name, `{"word":"größe"}`, "--count", "1")
		watch.await("watching")
		for _, word := range []string{"other", "größe"} {
			s.client(t, "call", strings.Split(name, ".")[0]+"_emit", `{"word":"`+word+`"}`)
		}
		event := wire.Raw(watch.await(`(\{.*\})\n`))
		testkit.Equal(t, []string{event.Get("name").Text(), event.Get("data", "word").Text()}, []string{name, "größe"})
		testkit.Equal(t, watch.wait(), 0)
	}

	s.publish(t, "--name", "quiet", "--protocol", wire.Stateless, "--", "node", "peers/event-source.mjs")
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "watch", "quiet.pushed"), "does not list it")
	for want, flags := range map[string][]string{"does not offer": nil, "2026-07-28": {"--protocol", wire.Stateful}} {
		testkit.Contains(
			t,
			run(t, 1, s.env, built("bridge-client"), slices.Concat([]string{"--name", "h", "--events"}, flags, featuresCommand())...),
			"events",
			want,
		)
	}
}

type numbered struct {
	N int `json:"n"`
}

// counter is a host whose process outlives the bridge's.
type counter struct {
	server  *mcp.Server
	emitter *socketclient.Emitter[numbered]
	n       int
}

func newCounter() *counter {
	c := &counter{server: featureServer()}
	c.emitter = socketclient.AddEvent(c.server, socketclient.EventType[any, numbered]{Name: "n", Replay: 1 << 20})
	return c
}

func (c *counter) attach(t *testing.T, s *server) *socketclient.Host {
	host, err := socketclient.Connect(t.Context(), c.server, socketclient.Options{Name: "h", Instance: "one", Bridge: s.url, Token: s.token()})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = host.Close() })
	testkit.Check(t, host.WaitAttached(t.Context()))
	return host
}

func (c *counter) emit(t *testing.T, count int) {
	for range count {
		c.n++
		testkit.Check(t, c.emitter.Emit(numbered{c.n}))
	}
}

// checkCounted fails unless the lines of JSON in output are the events from 1 to n, each once.
func checkCounted(t *testing.T, output string, n int) {
	t.Helper()
	checkCountedFrom(t, output, 1, n)
}

func checkCountedFrom(t *testing.T, output string, first, n int) {
	t.Helper()
	last := int64(first - 1)
	for line := range strings.Lines(output) {
		if got, _ := wire.Raw(line).Get("data", "n").Int(); line[0] == '{' && got != last+1 {
			t.Fatalf("after event %d came %s", last, line)
		} else if line[0] == '{' {
			last = got
		}
	}
	testkit.Equal(t, last, int64(n))
}

func TestTwentyKillsInMidStreamLoseNoEventAndRepeatNone(t *testing.T) {
	t.Parallel()
	s, c, output := startServer(t), newCounter(), ""
	address, cursor := strings.TrimPrefix(s.url, "http://"), filepath.Join(t.TempDir(), "cursor")
	for kills := 0; ; kills++ {
		// Both ends are started anew, so as not to wait out their backoff.
		host := c.attach(t, s)
		watch := start(t, s.env, built("bridge-client"), "watch", "h.n", "--cursor-file", cursor)
		watch.await("watching")
		c.emit(t, 20)
		watch.await(fmt.Sprintf(`"n":%d\}`, c.n))
		if kills < 20 {
			c.emit(t, 100+10*kills)
			watch.await(fmt.Sprintf(`"n":%d\}`, c.n-99-10*kills))
			c.emit(t, 100) // some are now in the host, some in a commit, and some on their way out
			testkit.Check(t, s.Process.Kill())
			s.wait()
		}
		watch.stop()
		_ = host.Close()
		output += watch.text()
		if kills == 20 {
			break
		}
		s.launch(t, address)
	}
	checkCounted(t, output, c.n)
}

func TestWatchRunsACommandForEachEventAndStopsBeforeOneThatFails(t *testing.T) {
	t.Parallel()
	s, c, dir := startServer(t), newCounter(), t.TempDir()
	c.attach(t, s)
	args := []string{"watch", "h.n", "--cursor-file", dir + "/cursor", "--exec"}
	watch := start(t, s.env, built("bridge-client"), append(args, `grep -v '"n":3}'`)...)
	watch.await("watching")
	c.emit(t, 1)
	watch.await(`"n":1`)
	s.stop()
	s.launch(t, strings.TrimPrefix(s.url, "http://"))
	c.emit(t, 3)
	testkit.Equal(t, watch.wait(), 1)
	checkCounted(t, watch.text()+s.client(t, append(args, "cat", "--count", "2")...), 4)

	testkit.Check(t, os.WriteFile(dir+"/cursor", []byte("my notes"), 0o600))
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), append(args, "cat")...), "left as it is")
}

func TestSecondServerOnOneDirectoryWarnsAndANewerDatabaseStopsIt(t *testing.T) {
	t.Parallel()
	first := startServer(t)
	second := &server{env: first.env[:1]}
	twice := run(t, 1, second.env, built("bridge-server"), "--listen", strings.TrimPrefix(first.url, "http://"))
	testkit.Equal(t, []bool{strings.Contains(twice, "another address"), strings.Contains(twice, "in memory only")}, []bool{true, false})
	second.launch(t, "127.0.0.1:0")
	testkit.Contains(t, second.text(), "in memory only", "another bridge")
	testkit.Contains(
		t,
		run(t, 1, second.env, built("bridge-server"), "--listen", "127.0.0.1:0", "--public-url", "https://bridge.example"),
		"another bridge",
		"of its own",
	)
	first.stop()
	db, err := sql.Open("sqlite", filepath.Join(strings.TrimPrefix(first.env[0], "MCPBRIDGE_DATA="), store.File))
	testkit.Check(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE meta SET value = '999' WHERE name = 'version'`)
	testkit.Check(t, errors.Join(err, db.Close()))
	testkit.Contains(t, run(t, 1, first.env, built("bridge-server"), "--listen", "127.0.0.1:0"), "newer version")
}

func TestTerminalsExitIsToldOnlyToItsSession(t *testing.T) {
	t.Parallel()
	s, rules := startServer(t), filepath.Join(t.TempDir(), "rules.json")
	testkit.Check(t, os.WriteFile(rules, []byte(`{"mcpbridge": {"terminals": [{"command": "exit *"}]}}`), 0o600))
	s.publish(t, "tui", "--headless", "--name", "tui", "--config", rules)
	watches := map[string]*process{}
	for _, session := range []string{"3", "4"} {
		watches[session] = start(t, s.env, built("bridge-client"), "watch", "tui.exited", "--session", session)
		watches[session].await("watching")
	}
	for _, session := range []string{"3", "4", "3"} { // had one heard of the other's, that would come first
		s.client(t, "call", "--session", session, "tui_open_terminal", `{"command":"exit `+session+`"}`)
		testkit.Equal(t, watches[session].await(`"exit_code":(\d+)`), session)
	}
}

func TestRestartedClientReplaysOnlyIfItIsTheSameInstance(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	address := start(t, nil, "node", "peers/event-source.mjs", "http").await(`listening on (\S+)\n`)
	args := []string{"--events", "--url", "http://" + address + "/mcp", "--name"}
	s.publish(t, append(args, "other")...)
	host := s.publish(t, append(args, "h", "--instance", "one")...)
	watch := start(t, s.env, built("bridge-client"), "watch", "h.pushed")
	watch.await("watching")
	for _, c := range [][2]string{{"one", `"word":"missed"`}, {"two", `"cause":"instance_changed"`}} {
		host.stop()
		s.client(t, "call", "other_emit", `{"word":"missed"}`)
		host = s.publish(t, append(args, "h", "--instance", c[0])...)
		testkit.Contains(t, watch.await(`(\{.*\})\n`), c[1])
	}
}
