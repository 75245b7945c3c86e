package wire

import "testing"

func TestOurCodeIsOutsideTheReservedRange(t *testing.T) {
	if code := Failure(Lostf("timeout", "")).ErrorCode(); code >= -32768 && code <= -32000 {
		t.Fatalf("it is %d", code)
	}
}
