package bridge_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// These tests let little time pass, which a cluster's heartbeats would make slow. The flag -cluster runs every test on a cluster.
func TestAcrossNodesAsOnOne(t *testing.T) {
	testkit.RunOnCluster(t,
		TestCutCallIsResumedWithoutLossOrRepeat,
		TestTabsAreRankedByTheirLastFocusInWhateverOrderTheyDial,
		TestBadRequestNamesItsCauseAndOtherCallsGoOn,
	)
}
