package httpconn

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCutStreamIsResumedAfterItsLastWholeEventAndNoSoonerThanAsked(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		p.call().events("id: 0\nretry: 5000\ndata:\n\nid: half\ndata: {").end()
		for i := range 2 * MaxResumes {
			cut, v := time.Now(), p.expect(http.MethodGet)
			testkit.Equal(t, []any{v.place(), time.Since(cut) >= 5*time.Second}, []any{fmt.Sprint("one ", i), true})
			v.events(fmt.Sprintf("id: %d\n%s", i+1, logged)).end()
			testkit.Equal(t, p.next().Method, wire.MethodLog)
		}
		p.expect(http.MethodGet).events(answered).end()
		testkit.Check(t, p.next().Err())
		p.quiet()
	})
}

func TestLongCallOutlastsAProxyThatCutsQuietStreams(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		v := p.call().events("id: 0\ndata:\n\n")
		for range 2 * MaxResumes {
			time.Sleep(time.Minute)
			v.end()
			v = p.expect(http.MethodGet).events("")
		}
		v.events(answered).end()
		testkit.Check(t, p.next().Err())
	})
}

func TestCallThatCannotBeResumedFailsAndIsNotSentAgain(t *testing.T) {
	for status, tries := range map[int]int{200: MaxResumes, 503: MaxResumes, 429: MaxResumes, 408: MaxResumes, 404: 1, 405: 1} {
		withPeer(t, New, false, func(t *testing.T, p *peer) {
			p.handshake()
			p.call().events("id: 0\ndata:\n\n").end()
			for range tries {
				p.expect(http.MethodGet).status(status)
			}
			testkit.Failed(t, p.next(), "connection_lost", "unknown")
			p.quiet()
		})
	}
}

func TestHandshakeIsResumedInTheSessionThatItOpened(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.ask(wire.MethodInitialize)
		p.expect(wire.MethodInitialize).session("one").events("id: 0\ndata:\n\n").end()
		v := p.expect(http.MethodGet)
		testkit.Equal(t, v.place(), "one 0")
		v.events(answered).end()
		testkit.Check(t, p.next().Err())
	})
}

func TestStandaloneStreamKeepsItsPlaceUnlessThatIsRefused(t *testing.T) {
	withPeer(t, New, true, func(t *testing.T, p *peer) {
		p.handshake()
		p.expect(http.MethodGet).events("id: 7\ndata:\n\n").end()
		for _, status := range []int{503, 429, 400} {
			v := p.expect(http.MethodGet)
			testkit.Equal(t, v.place(), "one 7")
			v.status(status)
		}
		testkit.Equal(t, p.expect(http.MethodGet).place(), "one ")
	})
}

func TestFailedRenewalFailsOnlyItsCall(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		p.ask(wire.MethodSetLevel)
		p.expect(wire.MethodSetLevel).events(answered).end()
		p.next()
		p.call().status(http.StatusNotFound)
		p.expect(wire.MethodInitialize).status(http.StatusServiceUnavailable)
		testkit.Failed(t, p.next(), "unreachable", "no", "ended the session", "503")

		p.call().status(http.StatusNotFound)
		p.expect(wire.MethodInitialize).session("two").events(answered).end()
		p.expect(wire.MethodInitialized).status(http.StatusAccepted)
		p.expect(wire.MethodSetLevel).status(http.StatusInternalServerError)
		v := p.expect(wire.MethodCallTool)
		testkit.Equal(t, v.place(), "two ")
		v.events(answered).end()
		testkit.Check(t, p.next().Err())
	})
}

// badAnswers are events that answer request 1, by the reason for which they cannot be relayed.
var badAnswers = [][2]string{
	{"too_large", `data: {"result":{"a":"` + padding + `"},"jsonrpc":"2.0","id":1}`},
	{"too_large", `data: {"result":[` + strings.Repeat("\ndata: 1234567,", limit/8) + "\ndata: 0],\"jsonrpc\":\"2.0\",\"id\":1}"},
	{"too_large", "data: {\"result\":{\ndata: \"a\":\"" + padding + "\"\ndata: },\"jsonrpc\":\"2.0\",\"id\":1}"},
	{"invalid_json", `data: {"jsonrpc":"2.0","id":1,"result":{"a":NaN}}`},
}

func TestBadAnswerFailsItsCallAtOnce(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		for _, bad := range badAnswers {
			p.call().events("id: 0\n" + bad[1] + "\n\n")
			testkit.Failed(t, p.next(), bad[0], "unknown")
			v := p.call()
			fmt.Fprint(v.w, strings.ReplaceAll(bad[1], "data: ", "  "))
			v.end()
			testkit.Failed(t, p.next(), bad[0], "unknown")
		}
		p.quiet()
	})
}

func TestOtherBadFramesLeaveACallAloneAndAQuestionIsRefused(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		v := p.call().events("data: hello\n\n" + `data: {"jsonrpc":"2.0","id":2,"result":NaN}` + "\n\n" +
			`data: {"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{"a":"` + padding + "\"}}\n\n")
		refusal := p.expect(http.MethodPost)
		testkit.Failed(t, refusal.m, "too_large", "no")
		refusal.status(http.StatusAccepted)
		v.events(answered).end()
		testkit.Check(t, p.next().Err())
	})
}
