package bridge_test

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	call     = "tools/call"
	progress = "notifications/progress"
	logged   = "notifications/message"
	canceled = "notifications/cancelled"
	elicit   = "elicitation/create"
	sample   = "sampling/createMessage"

	toolsChanged = "notifications/tools/list_changed"
)
