package relay

import (
	"strings"
	"testing"
)

func TestOnlyAValidTraceparentHasAnID(t *testing.T) {
	const id, span = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	zeros := strings.Repeat("0", 32)
	for parent, valid := range map[string]bool{
		"00-" + id + "-" + span + "-01":                  true,
		"01-" + id + "-" + span + "-01-more":             true,
		"00-" + id + "-" + span + "-01-more":             false,
		"ff-" + id + "-" + span + "-01":                  false,
		"00-" + strings.ToUpper(id) + "-" + span + "-01": false,
		"00-" + zeros + "-" + span + "-01":               false,
		"00-" + id + "-0000000000000000-01":              false,
	} {
		if got := traceID(parent); (got == id) != valid || !valid && got != "" {
			t.Errorf("%s has the ID %q", parent, got)
		}
	}
}
