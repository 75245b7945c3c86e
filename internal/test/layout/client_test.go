package layout

import (
	"slices"
	"testing"
)

// Every conversation of an agent starts bridge-client, and the validator compiles its own schemas as soon as a program starts.
func TestBridgeClientDoesNotLinkTheSchemaValidator(t *testing.T) {
	const validator = module + "/internal/protocol/schema"
	if slices.Contains(goList(t, "linux", "-deps", "./cmd/bridge-client"), validator) {
		t.Errorf("bridge-client imports %s, which costs each of its processes about 2 MB", validator)
	}
}
