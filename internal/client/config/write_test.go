package config

import (
	"path/filepath"
	"reflect"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// checkCopy checks that a server's entry is read as the same server, in a file that belongs to no client.
// Each test of a client's rules calls it.
func checkCopy(t *testing.T, server Server) {
	t.Helper()
	copied, err := Source{Optional: filepath.Join(t.TempDir(), "mcp.json")}.Reread(&server)
	testkit.Check(t, err)
	if !copied.Equal(&server) {
		t.Errorf("the copy of %s is read as %s", server.Entry(), copied.Entry())
	}
}

func TestEverySettingOfAServerSurvivesACopy(t *testing.T) {
	c := load(t, "c.json", `{"mcpServers": {
		"a": {"command": "srv", "args": ["a \"b\"", ""], "env": {"A": "<1>"}, "cwd": "/srv", "title": "T", "roots": true, "per_session": true,
			"timeout": {"startup": "1m30s", "catalog": 1500, "execution": "2s"},
			"allow_tools": [], "deny_tools": ["d"], "approve": true, "auto_approve": ["e"],
			"tools": {"x": {"name": "y", "description": ""}, "z": {"enabled": false}}, "default_tools_approval_mode": "writes"},
		"b": {"url": "https://b.example/mcp", "type": "http", "headers": {"x-a": "1"}, "headersHelper": "./h", "cwd": "/srv", "events": true,
			"standalone_sse": false, "ca_file": "ca.pem",
			"oauth": {"clientId": "i", "clientSecret": "s", "clientMetadataUrl": "https://m.example", "scopes": "a b", "callbackPort": 80}},
		"c": {"url": "https://c.example/mcp", "oauth": false},
		"d": {"url": "https://d.example/mcp", "oauth": {"clientId": "i"}}}}`)
	testkit.Equal(t, names(c), []string{"a", "b", "c", "d"})
	tried := map[string]bool{}
	for _, server := range c.Servers {
		checkCopy(t, server)
		for field, value := range reflect.ValueOf(server).Fields() {
			tried[field.Name] = tried[field.Name] || !field.IsExported() || !value.IsZero()
		}
	}
	for field, set := range tried {
		if !set {
			t.Errorf("no entry of this test sets %s", field)
		}
	}
}

func TestPoliciesOfAnEntry(t *testing.T) {
	with := func(name, want, keys string) []string {
		return []string{name, want, "c.json", `{"mcpServers": {"x": {"command": "srv", ` + keys + `}}}`}
	}
	const denyAll = `{"effect": "deny", "tools": ["*"]}`
	checkRules(t, [][]string{
		with("the last rule decides", "deny allow", `"tool_policies": [[`+denyAll+`, {"effect": "allow", "tools": ["read"]}]]`),
		with("the strictest list wins", "deny deny", `"tool_policies": [[`+denyAll+`], [{"effect": "allow", "tools": ["read"]}]]`),
		with("a condition", "ask allow", `"tool_policies": [[{"effect": "ask", "tools": ["*"], "condition": "unless read-only"}]]`),
		with("any case", "deny allow", `"tool_policies": [[{"effect": "deny", "tools": ["WIPE"], "ignore_case": true}]]`),
		with("lifted", "ask allow",
			`"auto_approve": ["read"], "tool_policies": [[{"effect": "ask", "tools": "*", "unless_auto_approved": true}]]`),
		with("a denial is never lifted", "fault", `"tool_policies": [[{"effect": "deny", "tools": ["*"], "unless_auto_approved": true}]]`),
		with("one list too few", "fault", `"tool_policies": [`+denyAll+`]`),
		with("no list", "fault", `"tool_policies": `+denyAll),
		with("no rule", "fault", `"tool_policies": [["wipe"]]`),
		with("no tools", "fault", `"tool_policies": [[{"effect": "deny"}]]`),
		with("an unknown effect", "fault", `"tool_policies": [[{"effect": "block", "tools": ["*"]}]]`),
		with("an unknown condition", "fault", `"tool_policies": [[{"effect": "deny", "tools": ["*"], "condition": "never"}]]`),
		with("an unknown key", "fault", `"tool_policies": [[{"effect": "deny", "tools": ["*"], "except": ["read"]}]]`),
	})
	testkit.Equal(t, soundsLikeRule.MatchString(fold(policiesKey)), true)
}
