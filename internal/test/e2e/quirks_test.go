//go:build unix

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const logFrame = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}`

// quirks are the ways of bending the rules that the official TypeScript client puts up with. To cover a new
// report, add its quirk here.
var quirks = map[string]quirk{
	"none": {stdio: true},

	// Statuses.
	"created":      {write: writing(http.StatusCreated, mcphttp.JSON, "%s")},
	"notified-200": {before: refusing(wire.MethodInitialized, 0, withPage(http.StatusOK, "ok"))},
	"get-500":      {before: refusing(http.MethodGet, 0, withPage(http.StatusInternalServerError, ""))},
	"get-404":      {before: refusing(http.MethodGet, 0, withPage(http.StatusNotFound, ""))},
	"answers-on-get": {write: func(v *quirkyCall, frame string) {
		if v.message.Method == wire.MethodInitialize {
			v.reply(http.StatusOK, mcphttp.JSON, frame)
			return
		}
		v.WriteHeader(http.StatusAccepted)
		v.server.standalone <- frame
	}},
	"redirect": {before: func(v *quirkyCall) bool {
		moved := !strings.HasSuffix(v.request.URL.Path, "/")
		if moved {
			http.Redirect(v, v.request, v.request.URL.Path+"/", http.StatusTemporaryRedirect)
		}
		return moved
	}},

	// Bodies.
	"array":       {write: writing(http.StatusOK, mcphttp.JSON, "["+logFrame+",%s]")},
	"bom":         {write: writing(http.StatusOK, "Application/JSON; charset=utf-8", "\ufeff%s\n")},
	"stream-cr":   {write: writing(http.StatusOK, mcphttp.EventStream, "event: message\rdata: %s\r\r: end\r")},
	"stream-junk": {write: writing(http.StatusOK, mcphttp.EventStream, "data: hello\n\nevent: ping\ndata: {}\n\ndata:%s\r\n\r\n")},
	"bad-byte":    {stdio: true, rewrite: replacing(`"text":"echo"`, "\"text\":\"caf\xe9\""), text: "caf\ufffd"},
	"old-draft":   {stdio: true, rewrite: replacing("2025-11-25", "2024-10-07")},
	"string-id": {stdio: true, write: writing(http.StatusOK, mcphttp.EventStream, "data: %s\n\n"),
		rewrite: func(_ *wire.Message, frame string) string {
			return regexp.MustCompile(`"id":(\d+)`).ReplaceAllString(frame, `"id":"$1"`)
		}},
	"strict-fields": {stdio: true, rewrite: func(m *wire.Message, frame string) string {
		if m.Body.Get("capabilities", "elicitation", "form") != nil {
			return failure(m, -32603, `Unrecognized field "form"`)
		}
		return frame
	}},

	// State that HTTP keeps.
	"cookie": {before: func(v *quirkyCall) bool {
		if v.message.Method == wire.MethodInitialize {
			http.SetCookie(v, &http.Cookie{Name: "backend", Value: "one", Path: "/"})
		} else if v.request.Header.Get("Cookie") != "backend=one" {
			v.WriteHeader(http.StatusNotFound)
			return true
		}
		return false
	}},
	"changed-id": {write: func(v *quirkyCall, frame string) {
		if v.message.Method == wire.MethodCallTool {
			v.setSession()
		}
		v.reply(http.StatusOK, mcphttp.JSON, frame)
	}},

	// Lists.
	"first-list-fails": {before: refusing(wire.MethodListTools, 1, withError(http.StatusOK, "warming up"))},
	"first-list-503":   {before: refusing(wire.MethodListTools, 1, withPage(http.StatusServiceUnavailable, ""))},
	"prompts-404":      {before: refusing("prompts/list", 0, withPage(http.StatusNotFound, ""))},
	"prompts-hang":     {stdio: true, rewrite: ignoring("prompts/list")},
	"empty-cursor":     {stdio: true, rewrite: replacing(`{"tools":[`, `{"nextCursor":"","tools":[`)},

	// Pings.
	"ping-ignored": {stdio: true, aboutPings: true, rewrite: ignoring(wire.MethodPing)},
	"ping-404":     {aboutPings: true, before: refusing(wire.MethodPing, 0, withPage(http.StatusNotFound, ""))},
	"ping-500":     {aboutPings: true, before: refusing(wire.MethodPing, 0, withPage(http.StatusInternalServerError, ""))},

	// Ways to say that a session is lost.
	"lost-404":      {lost: withError(http.StatusNotFound, "Session not found")},
	"lost-400":      {lost: withError(http.StatusBadRequest, "Bad Request: No valid session ID provided")},
	"lost-400-page": {lost: withPage(http.StatusBadRequest, "Invalid or missing session ID")},
	"lost-401":      {lost: withPage(http.StatusUnauthorized, "Unauthorized: Session not found")},
	"lost-410":      {lost: withPage(http.StatusGone, "")},
	"lost-400-bare": {lost: withPage(http.StatusBadRequest, ""), costsACall: true},
	"lost-500":      {lost: withPage(http.StatusInternalServerError, ""), costsACall: true},
	"lost-200":      {lost: withError(http.StatusOK, "Server not initialized"), costsACall: true},
}

func ignoring(method string) func(*wire.Message, string) string {
	return func(m *wire.Message, frame string) string {
		if m.Method == method {
			return ""
		}
		return frame
	}
}

// quirkyEntry is a server of a config file.
type quirkyEntry struct {
	URL     string            `json:"url,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`

	quirk  quirk
	server *quirkyServer // It is nil over stdio.
}

// startQuirks returns a fresh server for each quirk and transport, by name.
func startQuirks(t *testing.T) map[string]quirkyEntry {
	entries := map[string]quirkyEntry{}
	for name, q := range quirks {
		server := newQuirkyServer(q)
		entries[name] = quirkyEntry{URL: serveHTTP(t, server.ServeHTTP) + "/mcp", quirk: q, server: server}
		if q.stdio {
			entries["io-"+name] = quirkyEntry{Command: os.Args[0], Args: []string{name}, Env: map[string]string{"E2E_ROLE": "quirky"}, quirk: q}
		}
	}
	return entries
}

// directOutcome is what peers/direct-client.ts says of a server.
type directOutcome struct {
	Texts []string
	Error string
}

func tryDirectly(t *testing.T, entries any) (outcomes map[string]directOutcome) {
	client := start(t, nil, "node", append(nodeTypeScript("direct-client.ts"), string(wire.Marshal(entries)))...)
	testkit.Check(t, json.Unmarshal([]byte(client.await(`outcomes: (.*)\n`)), &outcomes))
	return outcomes
}

// clientState is a line of bridge-client status.
type clientState struct {
	Name, State string
	LastError   string `json:"last_error"`
}

// awaitState returns the status of a server once it has this state. Nothing signals that, so it asks.
func (s *server) awaitState(t *testing.T, name, state string) (last clientState) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		var reports []struct{ Servers []clientState }
		testkit.Check(t, json.Unmarshal([]byte(s.client(t, "status", "--json")), &reports))
		for _, each := range reports[0].Servers {
			if each.Name == name {
				last = each
			}
		}
		if last.State == state {
			return last
		}
	}
	t.Fatalf("got %+v, want the state %s", last, state)
	return last
}

func TestServerThatWorksWithTheOfficialClientWorksThroughTheBridge(t *testing.T) {
	t.Parallel()
	direct := tryDirectly(t, startQuirks(t))
	s, entries := startServer(t), startQuirks(t)
	config := saveConfig(t, t.TempDir(), `{"mcpServers": %s}`, wire.Marshal(entries))
	host := start(t, s.env, built("bridge-client"), "--keepalive", "3s", "--config", config)
	agent := goAgent(t, s, "/mcp", wire.Stateful)
	call := func(name string) string {
		agent.start("callTool", fmt.Appendf(nil, `{"name":"%s_echo","arguments":{"nonce":%q}}`, name, rand.Text()))
		return agent.outcome()
	}
	for name, entry := range entries {
		host.read = 0
		host.await(`attached name=` + name + ` `)
		t.Run(name, func(t *testing.T) {
			text := cmp.Or(entry.quirk.text, "echo")
			testkit.Equal(t, direct[name], directOutcome{Texts: []string{text, text}})
			if strings.HasPrefix(name, "first-list") {
				s.awaitState(t, name, "attached")
			}
			want := fmt.Sprintf(`"text":"%s"`, text)
			testkit.Contains(t, call(name), want)
			if entry.quirk.aboutPings && entry.server != nil {
				<-entry.server.pinged
			} else if entry.quirk.aboutPings {
				host.read = 0
				host.await(`name=` + name + ` stderr=pinged`)
			}
			if entry.quirk.costsACall {
				call(name) // It works if a ping has found the loss out first.
			}
			testkit.Contains(t, call(name), want)
			if entry.server != nil {
				sessions := 1
				if entry.quirk.lost != nil || name == "strict-fields" {
					sessions = 2
				}
				testkit.Equal(t, []int{entry.server.mostRuns(), entry.server.handshakes()}, []int{1, sessions})
			}
		})
	}
}

func TestServerThatLosesEverySessionIsAskedWithBackoffAndNotCalledAttached(t *testing.T) {
	t.Parallel()
	server := newQuirkyServer(quirk{before: func(v *quirkyCall) bool {
		lost := v.message.Method != wire.MethodInitialize
		if lost {
			v.WriteHeader(http.StatusNotFound)
		}
		return lost
	}})
	s, began := startServer(t), time.Now()
	s.publish(t, "--name", "h", "--url", serveHTTP(t, server.ServeHTTP))
	testkit.Contains(t, s.awaitState(t, "h", "failing").LastError, "tools/list fails", "404", "new session")
	// The waits between sessions are at least 125 ms, 250 ms, 500 ms and so on.
	sessions := server.handshakes()
	if least := (time.Second/8)<<max(sessions-2, 0) - time.Second/8; time.Since(began) < least {
		t.Errorf("%d sessions were opened in %v", sessions, time.Since(began))
	}
}

func TestOfficialSSEClientUsesTheBridgeWithAnAPIKey(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.publish(t, "--name", "h", "--url", serveHTTP(t, newQuirkyServer(quirk{}).ServeHTTP))
	over := func(path, key string) map[string]any {
		return map[string]any{"type": "sse", "url": s.url + path, "headers": map[string]string{"X-API-Key": key}}
	}
	outcomes := tryDirectly(t, map[string]any{
		"all": over("/sse?session=one", s.token()), "one": over("/sse/h", s.token()), "wrong": over("/sse", "wrong"),
	})
	works := directOutcome{Texts: []string{"echo", "echo"}}
	testkit.Equal(t, []directOutcome{outcomes["all"], outcomes["one"]}, []directOutcome{works, works})
	testkit.Contains(t, outcomes["wrong"].Error, "401")
}
