package config

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestDenialReachesAServerHoweverItsRuleNamesIt(t *testing.T) {
	for rule, want := range map[string][]string{
		"mcp__my.files__v2__w": {"w"}, "mcp__my_files__v2__w": {"w"}, "mcp__my_files__v2__a__b": {"a__b"}, "mcp__my_files__v2": {"*"},
		"mcp__*": {"*"}, "mcp__my*": {"*"}, "mcp__*__delete_*": {"delete_*"},
		"mcp__my": nil, "mcp__other__*": nil, "my.files__v2": nil,
	} {
		c := load(t, "c.json", `{"mcpServers": {"my.files__v2": {"command": "x"}}, "permissions": {"deny": ["`+rule+`"]}}`)
		testkit.Equal(t, []any{rule, c.Servers[0].Deny}, []any{rule, want})
	}
}
