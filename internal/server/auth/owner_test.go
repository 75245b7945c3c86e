package auth

import (
	"fmt"
	"testing"
)

func TestTokenThatEndedFirstIsForgottenFirst(t *testing.T) {
	var all endedTokens
	for i := range MaxEnded + 1 {
		all.add(fmt.Sprint(i), kindToken, endedToken{})
		all.add(fmt.Sprint(i), kindToken, endedToken{})
		all.add(fmt.Sprint("pass", i), kindPass, endedToken{})
	}
	_, hasFirst := all.byPrincipal["0"]
	_, hasSecond := all.byPrincipal["1"]
	if hasFirst || !hasSecond || len(all.byPrincipal) != MaxEnded {
		t.Errorf("it has %d tokens; the first: %v, the second: %v", len(all.byPrincipal), hasFirst, hasSecond)
	}
}
