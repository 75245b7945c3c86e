package patternrun_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAcrossNodesAsOnOne(t *testing.T) {
	testkit.OnCluster(t)
	t.Run("probe", TestAHostThatCanBePolledIsAskedAtTheDeadline)
}
