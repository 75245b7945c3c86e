package config

import (
	"strings"
	"testing"
)

func TestKeyThatAnotherOverridesIsNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`"remote": {"headers": {"A": "b"}, "url": "https://a.example"}, "headers": {"C": "d"}`:      "headers",
		`"url": "https://a.example", "transport": "sse", "type": "http"`:                            "type",
		`"url": "https://a.example", "transport": "sse", "transport_type": "http"`:                  "transport_type",
		`"url": "https://a.example", "oauth": {"redirectUri": "http://[::1]:1", "callbackPort": 2}`: "callbackPort",
		`"command": "x", "call_timeout": 1, "timeout": 5000`:                                        "timeout",
		`"command": "x", "call_timeout": 1, "lifecycle": {"call_timeout": 2}`:                       "call_timeout",
		`"command": "x", "startup_timeout": 1, "startup_timeout_ms": 2000`:                          "startup_timeout_ms",
		`"command": "x", "startup_timeout": 1, "timeout": {"startup": 2000}`:                        "startup",
	} {
		c := loadEntry(t, "{"+keys+"}")
		if len(c.Servers) != 1 || len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], `"`+want+`" has no effect`) {
			t.Errorf("%s: %s", keys, c.Text())
		}
	}
	spellings := []string{
		`"type": "mcp", "transport_type": "sse"`,
		`"type": "remote", "transport": "sse"`,
		`"type": "sse", "transport": "sse"`,
	}
	for _, keys := range spellings {
		if c := loadEntry(t, `{"url": "https://a.example", `+keys+"}"); len(c.Warnings) != 0 || c.Servers[0].Transport != "sse" {
			t.Errorf("%s: %s", keys, c.Text())
		}
	}
}
