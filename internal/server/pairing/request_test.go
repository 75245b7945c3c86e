package pairing

import (
	"strconv"
	"strings"
	"testing"
)

func TestWaitingRequestsDifferInHowTheirCodesStart(t *testing.T) {
	for range 50 { // By chance alone, two of the codes would start alike in more than a third of the rounds.
		s, starts := new(Store), map[string]bool{}
		for i := range MaxWaiting {
			r, err := s.Ask(Page{Origin: strconv.Itoa(i)})
			if err != nil {
				t.Fatal(err)
			}
			if starts[r.CodeStart] || !strings.HasPrefix(r.Code, r.CodeStart) {
				t.Fatalf("the code %s is shown as %q, after %v", r.Code, r.CodeStart, starts)
			}
			starts[r.CodeStart] = true
		}
	}
}

func TestABrowserIsNamedInFixedWords(t *testing.T) {
	const webKit = "AppleWebKit/537.36 (KHTML, like Gecko) "
	for userAgent, want := range map[string]string{
		"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0":                   "Firefox on Linux",
		"Mozilla/5.0 (Linux; Android 10; K) " + webKit + "Chrome/140.0 Mobile Safari/537.36":       "Chrome on Android",
		"Mozilla/5.0 (Windows NT 10.0) " + webKit + "Chrome/140.0 Safari/537.36 Edg/140.0":         "Edge on Windows",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) " + webKit + "Mobile Safari/604.1": "Safari on iPhone",
		"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) " + webKit:                                "macOS",
		"<b>Approve me</b>": "",
	} {
		if got := Browser(userAgent); got != want {
			t.Errorf("%s: got %q, want %q", userAgent, got, want)
		}
	}
}
