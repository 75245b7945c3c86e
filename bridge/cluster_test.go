package bridge_test

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// These let little time pass, which is what a cluster's beats make slow. The flag -cluster runs all so.
func TestAcrossNodesAsOnOne(t *testing.T) {
	testkit.OnCluster(t)
	for _, test := range []func(*testing.T){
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
		TestCutCallIsResumedWithoutLossOrRepeat,
		TestTabsAreRankedByTheirLastFocusInWhateverOrderTheyDial,
		TestBadRequestNamesItsCauseAndOtherCallsGoOn,
		TestChangedRootsAreToldOnlyToHostsThatTheAgentHasCalled,
		TestAgentsProgressWithAQuestionReachesTheHostThatAsked,
		TestQuestionAfterItsCallGoesToItsSessionAlone,
		TestUnknownKindOfSubscriptionPassesToOneHostAndEndsWithIt,
		TestRoundAfterAReloadGoesToTheSameInstanceOrFails,
		TestTaskOutlivesAReloadAndItsResultsLinksCanBeReadBack,
		TestProgressOfATaskGoesOnAfterTheCallThatStartedIt,
		TestStatelessHostsCancellationEndsASubscriptionAndFakesNoResultOfACall,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".Test")+len(".Test"):], test)
	}
}
