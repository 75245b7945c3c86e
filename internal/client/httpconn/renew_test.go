package httpconn

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func (p *peer) acceptNewSession() {
	p.t.Helper()
	p.expect(wire.MethodInitialize).session("new").events(answered).end()
	p.expect(wire.MethodInitialized).status(http.StatusAccepted)
}

// succeed answers a request whatever its ID.
func (v *visit) succeed() {
	v.events(fmt.Sprintf(`data: {"jsonrpc":"2.0","id":%s,"result":{}}`+"\n\n", v.m.ID)).end()
}

func TestFailedCallLeavesASessionThatStillWorksAlone(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		v := p.call()
		v.w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(v.w, `{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"no such ticket"}}`)
		v.end()
		p.expect(wire.MethodListTools).succeed()
		testkit.Contains(t, p.next().Err().Error(), "no such ticket")
		p.quiet()
	})
}

func TestCallThatMayHaveRunInALostSessionIsNotSentAgain(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		p.call().status(http.StatusInternalServerError)
		p.expect(wire.MethodListTools).status(http.StatusInternalServerError)
		p.acceptNewSession()
		testkit.Failed(t, p.next(), "http_error", "unknown")
		p.quiet()
		testkit.Equal(t, p.call().place(), "new ")
	})
}

func TestSessionsThatServeNothingAreOpenedWithBackoff(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		began, sessions := time.Now(), 0
		for {
			p.call().status(http.StatusNotFound)
			select {
			case v := <-p.visits:
				p.visits <- v
			case failure := <-p.got:
				testkit.Failed(t, failure, "unreachable", "no", "the next is opened in")
				testkit.Equal(t, []bool{sessions >= 6, sessions <= 7, time.Since(began) > 3*time.Second}, []bool{true, true, true})
				return
			}
			sessions++
			p.acceptNewSession()
			p.expect(wire.MethodCallTool).status(http.StatusNotFound)
			testkit.Failed(t, p.next(), "http_error", "no", "also in a new session")
		}
	})
}

func TestAcceptedCallFailsAtOnceIfNoStreamCanAnswerIt(t *testing.T) {
	withPeer(t, New, false, func(t *testing.T, p *peer) {
		p.handshake()
		p.call().status(http.StatusAccepted)
		testkit.Failed(t, p.next(), "connection_lost", "unknown", "no stream")
	})
}
