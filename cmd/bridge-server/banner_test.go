package main

import (
	"net"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/bridge"
)

func TestSecretsAreShownOnlyOnATerminal(t *testing.T) {
	s := settings{bridge: bridge.Options{Token: "the-token", PublicURL: "https://example.com/bridge/"}}
	for _, terminal := range []bool{true, false} {
		loginLink := func(base string) (string, error) { return base + "/#login=code", nil }
		text := s.banner(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}, "a file", terminal, loginLink)
		shown := map[string]bool{"the-token": terminal, "https://example.com/bridge/#login=code": terminal, "bridge-server login": !terminal}
		for part, want := range shown {
			if strings.Contains(text, part) != want {
				t.Errorf("on a terminal: %v; %q is shown: %v", terminal, part, !want)
			}
		}
	}
}
