package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestModelsCredentialIsNotSentHoweverItIsNamed(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "hunter22")
	for _, keys := range []string{
		`"url": "https://a.example/?k=${env:ANTHROPIC_API_KEY}"`,
		`"headers": {"A": "${env.ANTHROPIC_API_KEY}"}`,
		`"headers": {"A": "{env:ANTHROPIC_API_KEY}"}`,
		`"headers": {"A": "${ANTHROPIC_${ANTHROPIC_API_KEY}API_KEY}"}`,
		`"headers": {"A": "$ANTHROPIC_API_KEY"}, "trust": true`,
		`"env_http_headers": {"A": "ANTHROPIC_API_KEY"}`,
		`"bearer_token_env_var": "ANTHROPIC_API_KEY"`,
		`"oauth": {"clientId": "${ANTHROPIC_API_KEY}"}`,
	} {
		c := load(t, ".mcp.json", `{"mcpServers": {"a": {"url": "https://a.example", `+keys+`}}}`)
		if s := c.Servers[0]; strings.Contains(fmt.Sprint(s.URL, s.Headers, s.OAuth), "hunter22") || !strings.Contains(c.Text(), "is not sent") {
			t.Errorf("%s: %s", keys, c.Text())
		}
	}
	c := load(t, ".mcp.json", `{"mcpServers": {"a": {"command": "x", "env": {"A": "${ANTHROPIC_API_KEY}"}}}}`)
	testkit.Equal(t, c.Servers[0].Env["A"], "hunter22")
}
