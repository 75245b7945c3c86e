package config

import (
	"os"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestChangeOfPermissionsIsAChange(t *testing.T) {
	path := write(t, t.TempDir(), "c.json", "{}")
	testkit.Check(t, os.Chmod(path, 0))
	unreadable := stampOf(path)
	testkit.Check(t, os.Chmod(path, 0o600))
	testkit.Equal(t, stampOf(path) == unreadable, false)
}
