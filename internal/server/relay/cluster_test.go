package relay_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// These tests let little time pass, which a cluster's heartbeats would make slow. The flag -cluster runs every test on a cluster.
func TestAcrossNodesAsOnOne(t *testing.T) {
	testkit.RunOnCluster(t,
		TestAgentsWithEqualIDsEachGetTheirOwnAnswer,
		TestProgressReachesItsOwnAgentWithItsOwnToken,
		TestCancellationReachesOnlyThatAgentsCall,
		TestDroppedSocketFailsItsCallsAtOnceAndNothingRunsTwice,
		TestUnknownMethodsPassThroughToOneHost,
		TestPagedListIsReadWholeAndRefreshedOnChange,
		TestToolArrivesUnchangedButForItsName,
		TestBrokenToolIsWithheldAloneAndItsHostIsTold,
		TestSubscriptionIsSharedAndMovesToTheNextHost,
		TestUntaggedQuestionIsNeverGuessedAt,
		TestEachAgentHasItsOwnLogLevel,
		TestMessagesOutsideACallReachOnlyAnAgentThatTheyMustBeFor,
		TestNextRoundReturnsToTheInstanceThatAsked,
		TestRoundsBecomeNestedRequests,
		TestStatelessHeadersMustMatchTheBody,
		TestBridgeWritesItsOwnMetaAndPassesTheRest,
		TestClaimingHostGetsOnlyItsSessions,
		TestPinnedSessionNeverFallsBack,
		TestCallsWaitForAReloadingHostButNotForEver,
		TestChangedRootsAreToldOnlyToHostsThatTheAgentHasCalled,
		TestAgentsProgressWithAQuestionReachesTheHostThatAsked,
		TestQuestionAfterItsCallGoesToItsSessionAlone,
		TestUnknownKindOfSubscriptionPassesToOneHostAndEndsWithIt,
		TestRoundAfterAReloadGoesToTheSameInstanceOrFails,
		TestTaskOutlivesAReloadAndItsResultsLinksCanBeReadBack,
		TestProgressOfATaskGoesOnAfterTheCallThatStartedIt,
		TestStatelessHostsCancellationEndsASubscriptionAndFakesNoResultOfACall,
		TestSearchKeepsToFilterScopeAndRouting,
		TestResourceIsReadByTheURIThatItsHostGaveIt,
	)
}
