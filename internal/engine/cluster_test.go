package engine_test

import (
	"testing"

	. "github.com/mcpbridge/mcpbridge/internal/testkit"
)

func TestAcrossNodesAsOnOne(t *testing.T) {
	OnCluster(t)
	t.Run("probe", TestAHostThatCanBePolledIsAskedAtTheDeadline)
}
