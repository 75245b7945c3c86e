package main

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

func (s *settings) scheme() string {
	if s.tlsCert != "" {
		return "https://"
	}
	return "http://"
}

// banner returns the text that a bridge prints when it starts, which says what to do next.
// The token and the login link are shown only on a terminal.
func (s *settings) banner(addr net.Addr, source string, terminal bool, loginLink func(base string) (string, error)) string {
	hostname, port, _ := net.SplitHostPort(addr.String())
	if net.ParseIP(hostname).IsUnspecified() {
		hostname = "127.0.0.1"
	}
	local := s.scheme() + net.JoinHostPort(hostname, port)
	base := cmp.Or(strings.TrimRight(s.bridge.PublicURL, "/"), local)
	var headers, note, flags string
	if source != "" {
		headers = fmt.Sprintf(",\n    \"headers\": {\"Authorization\": %q}", "Bearer ${"+tokenfile.Variable+"}")
		note = fmt.Sprintf("The token is in %s.\n", source)
		if terminal {
			note += fmt.Sprintf("Over HTTP, or from another machine, set %s=%s\n", tokenfile.Variable, s.bridge.Token)
		}
	}
	if s.tlsCert != "" { // The certificate is only valid for the public name.
		flags = " --bridge " + cli.QuoteArgument(base)
	} else if local != dial.DefaultBridge {
		flags = " --bridge " + cli.QuoteArgument(local)
	}
	if s.data != "" && source != tokenfile.Variable && source != "" {
		flags += " --data " + cli.QuoteArgument(s.data)
	}
	console := "For a link to the console, run: bridge-server login" + flags
	if source == "" {
		console = "Open the console: " + base + "/"
	} else if terminal {
		if link, err := loginLink(base); err == nil { // The bridge logs a failure itself.
			console = "Open the console (this link works once): " + link
		}
	}
	return fmt.Sprintf(`mcpbridge is listening on %s
%s
Connect your agents, and publish a server for them to call:

  bridge-client connect%s
  bridge-client%s --name fs -- npx -y @modelcontextprotocol/server-filesystem .

An agent can also use HTTP. This is for Claude Code's .mcp.json, and the console's Set up view has the others:

  {"mcpServers": {"bridge": {
    "type": "http",
    "url": %q%s
  }}}

%s

`, s.scheme()+addr.String(), note, flags, flags, base+"/mcp", headers, console)
}
