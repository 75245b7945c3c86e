package activity

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestAnErrorNeverPassesForAnotherOutcome(t *testing.T) {
	for reason, want := range map[string]string{"denied": "denied", "ok": "error", "running": "error", "": "error", "OK": "error"} {
		if got := Outcome(wire.Failure(wire.Lostf(reason, "no"))); got != want {
			t.Errorf("the reason %q has the outcome %q", reason, got)
		}
	}
}
