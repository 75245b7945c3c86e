package config

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// pointsAt reports whether the entry shows that its server is the bridge itself. Publishing it would list
// the bridge's tools without end. A loop that a script hides is found once it runs, by package publish.
func (s *Server) pointsAt(bridge *url.URL) bool {
	// An argument may be the URL too, for a proxy such as mcp-remote.
	for _, address := range append([]string{s.URL}, s.Command...) {
		if isEndpointOf(bridge, address) {
			return true
		}
	}
	return s.runsStdioOn(bridge)
}

// isEndpointOf reports whether an address is the bridge's /mcp, or below it.
func isEndpointOf(bridge *url.URL, address string) bool {
	u, err := url.Parse(address)
	if err != nil || !sameServer(u, bridge) {
		return false
	}
	endpoint := bridge.JoinPath("/", "mcp").Path
	return strings.HasPrefix(strings.Trim(u.Path, "/")+"/", strings.Trim(endpoint, "/")+"/")
}

// runsStdioOn reports whether the command is "bridge-client stdio" for this bridge.
func (s *Server) runsStdioOn(bridge *url.URL) bool {
	program := slices.IndexFunc(s.Command, func(word string) bool {
		return strings.TrimSuffix(path.Base(strings.ReplaceAll(word, `\`, "/")), ".exe") == "bridge-client"
	})
	if program < 0 || !slices.Contains(s.Command[program:], "stdio") {
		return false
	}
	target := s.Env["MCPBRIDGE_BRIDGE"]
	for i, word := range s.Command {
		if value, ok := strings.CutPrefix(word, "--bridge="); ok {
			target = value
		} else if i > 0 && s.Command[i-1] == "--bridge" {
			target = word
		}
	}
	if target == "" {
		return true
	}
	u, err := dial.ParseBridge(target)
	return err == nil && sameServer(u, bridge) && strings.Trim(u.Path, "/") == strings.Trim(bridge.Path, "/")
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func portOf(u *url.URL) string { return cmp.Or(u.Port(), defaultPorts[u.Scheme]) }

// sameServer reports whether two URLs lead to one port of one machine.
func sameServer(a, b *url.URL) bool {
	local := func(u *url.URL) bool { return tokenfile.IsLoopback(u.Hostname()) || u.Hostname() == "0.0.0.0" }
	return portOf(a) == portOf(b) && (strings.EqualFold(a.Hostname(), b.Hostname()) || local(a) && local(b))
}
