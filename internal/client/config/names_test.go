package config

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestGuardLeavesNoCallOfItsServersOut(t *testing.T) {
	c := loadEntry(
		t,
		`{"command": "x", "alwaysAllow": ["rm"]}, "b": {"command": "y", "approve": true, "auto_approve": ["ls"]}, "c": {"disabled": true}`,
	)
	testkit.Check(t, c.Guard([]string{"A", "c"}))
	a, b := c.Servers[0], c.Servers[1]
	testkit.Equal(t, [][]string{a.Approve, a.AutoApprove, b.AutoApprove}, [][]string{{"*"}, nil, {"ls"}})
	testkit.Contains(t, c.Guard([]string{"d", "a"}).Error(), `no server is named "d"`)
}
