package config

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestYAMLEntryMergesOthersAndItsOwnKeysWin(t *testing.T) {
	c := load(t, "c.yaml", `
mcpServers:
  a: &a {command: x, deny_tools: [w], title: A}
  b: &b {command: y, roots: true}
  c: {title: C, <<: [*a, *b]}
`)
	s := c.Servers[2]
	testkit.Equal(t, []any{s.Command, s.Deny, s.Title, s.Roots, len(c.Warnings)}, []any{[]string{"x"}, []string{"w"}, "C", true, 0})
}

func TestOwnKeyWinsOverAMergedOneOfAnotherSpelling(t *testing.T) {
	c := load(t, "c.yaml", `
mcpServers:
  a: &a {command: x, allow_tools: ["*"]}
  b: {<<: *a, allowTools: [read]}
`)
	testkit.Equal(t, c.Servers[1].Allow, []string{"read"})
}
