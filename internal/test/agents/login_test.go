//go:build agents && linux

package agents

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const publicURL = "http://127.0.0.1:7777"

// logins has, for each agent, a config with nothing but the bridge's URL, and the agent's own command to log in.
var logins = map[*agent]struct {
	config  string
	command []string
}{
	claude: {`{"mcpServers": {"bridge": {"type": "http", "url": "` + publicURL + `/mcp"}}}`, words("mcp login bridge")},
	// By default Codex names a metadata document on its maker's site, which the bridge would have to fetch.
	codex:    {"[mcp_servers.bridge]\nurl = \"" + publicURL + "/mcp\"\n", words("mcp login bridge --oauth-client-registration dcr")},
	opencode: {`{"mcp": {"bridge": {"type": "remote", "url": "` + publicURL + `/mcp"}}}`, words("mcp auth bridge")},
	gemini: {
		`{` + geminiSettings + `, "mcpServers": {"bridge": {"type": "http", "url": "` + publicURL + `/mcp"}}}`,
		words("--yolo -m gemini-2.5-pro -i", "/mcp auth bridge"),
	},
}

func TestAgentLogsInWithOAuthAndGetsOnlyTheHostThatWasPicked(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		if u.agent == claude {
			u.serveClientDocument()
		}
		u.startBridge("--public-url", publicURL, "--oauth", "--allow-webhook", "127.0.0.1")
		u.attachProbe("picked")
		u.attachProbe("other")
		u.write(u.agent.configFile, logins[u.agent].config)
		u.logIn("picked")

		c := u.converse(u.project("shop"))
		testkit.Contains(t, c.call("picked_whoami", `{}`), "host=picked ")
		testkit.Equal(t, c.offers("other_whoami"), false)
		c.end()
		testkit.Contains(t, u.run("bridge-server", "token", "list"), `"tools":["picked_*"]`)
	})
}

// serveClientDocument has Claude Code name a metadata document of ours, in place of the one on its maker's site.
func (u *user) serveClientDocument() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"client_id": %q, "client_name": "Claude Code", "redirect_uris": ["http://localhost/callback"],
			"token_endpoint_auth_method": "none"}`, "https://"+r.Host+"/client")
	}))
	u.t.Cleanup(server.Close)
	authority := u.write("authority.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	u.env = append(u.env, "SSL_CERT_FILE="+authority, "MCP_OAUTH_CLIENT_METADATA_URL="+server.URL+"/client")
}

// logIn runs the agent's login on a terminal, and has a person in Chromium approve one host.
func (u *user) logIn(host string) {
	u.t.Helper()
	// The agent's browser only writes down the address.
	opened := filepath.Join(u.home, "opened")
	browser := u.write("bin/xdg-open", "#!/bin/sh\necho \"<$1>\" >> "+opened+"\n")
	testkit.Check(u.t, os.Chmod(browser, 0o700))
	addresses := startProcess(u.t, u.home, u.env, "tail", "-F", opened)

	url, _ := startModel(u.t, u.agent.api)
	env, _ := u.agent.launch(url, "")
	env = append(append(env, u.env...), "PATH="+filepath.Dir(browser)+":"+os.Getenv("PATH"), "BROWSER="+browser, "DISPLAY=:0", "TERM=xterm")
	login := startOnTerminal(u.t, u.project("shop"), env, installed(u.agent.name), logins[u.agent].command...)
	if u.agent == gemini {
		login.await("Do you want to continue?")
		login.press("\r")
	}
	addresses.await(">\n")
	authorization := regexp.MustCompile(`<(.*)>`).FindStringSubmatch(addresses.text())[1]
	if strings.Contains(authorization, "client_id=https") {
		testkit.Contains(u.t, authorization, "client_id=https%3A%2F%2F127.0.0.1") // The bridge must fetch from no one but us.
	}

	link := strings.TrimSpace(u.run("bridge-server", "login"))
	person := startProcess(u.t, ".", append(os.Environ(), u.env...), "node", "../../../web/test/approve.ts", link, authorization, host)
	testkit.Equal(u.t, person.wait(), 0)
	if u.agent == gemini { // It logs in from its interactive screen, which stays open.
		login.await("Successfully authenticated")
		login.kill()
	} else {
		testkit.Equal(u.t, login.wait(), 0)
	}
}
