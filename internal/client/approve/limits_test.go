package approve

import (
	"strconv"
	"testing"
)

func TestLimitOfAnswersForThisSession(t *testing.T) {
	g := &Gate{Changed: func() {}}
	request := func(n int) Request { return Request{Caller: Caller{Session: "s"}, Key: strconv.Itoa(n)} }
	for n := 1; n <= 4097; n++ {
		g.settle(&Question{Request: request(n)}, ForSession)
		if asked, _, err := g.enqueue(request(1)); err != nil || (asked != nil) != (n > 4096) {
			t.Fatalf("after %d answers the first is asked again: %v, with the error %v", n, asked != nil, err)
		}
	}
}
