package httpconn

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// handshakeSSE returns the stream.
func (p *peer) handshakeSSE() *visit {
	p.ask(wire.MethodInitialize)
	stream := p.expect(http.MethodGet).events("event: endpoint\ndata: /messages\n\n")
	p.expect(wire.MethodInitialize).status(http.StatusAccepted)
	stream.events(answered)
	testkit.Check(p.t, p.next().Err())
	return stream
}

func TestBadAnswerOfAnSSEServerFailsItsCallAtOnce(t *testing.T) {
	withPeer(t, NewSSE, false, func(t *testing.T, p *peer) {
		stream := p.handshakeSSE()
		for _, bad := range badAnswers {
			p.call().status(http.StatusAccepted)
			stream.events(bad[1] + "\n\n")
			m := p.next()
			testkit.Failed(t, m, bad[0], "unknown")
			testkit.Equal(t, m.ID, wire.Int(1))
		}
	})
}

func TestSSEServersRefusalFailsACallAnd404EndsTheConnection(t *testing.T) {
	withPeer(t, NewSSE, false, func(t *testing.T, p *peer) {
		p.handshakeSSE()
		p.call().status(http.StatusBadGateway)
		testkit.Failed(t, p.next(), "http_error", "unknown", "502")
		v := p.call()
		conn, _, err := http.NewResponseController(v.w).Hijack()
		testkit.Check(t, err)
		testkit.Check(t, conn.Close())
		testkit.Failed(t, p.next(), "connection_lost", "unknown")
		p.call().status(http.StatusNotFound)
		testkit.Failed(t, p.next(), "http_error", "no", "404")
		testkit.Equal(t, p.next(), nil)
	})
}

func TestSSEServerThatNamesNoEndpointFailsTheHandshake(t *testing.T) {
	withPeer(t, NewSSE, false, func(t *testing.T, p *peer) {
		p.ask(wire.MethodInitialize)
		p.expect(http.MethodGet)
		testkit.Failed(t, p.next(), "unreachable", "no", "30s")
		p.ask(wire.MethodInitialize)
		p.expect(http.MethodGet).events(": hello\n\n")
		testkit.Failed(t, p.next(), "unreachable", "no", "endpoint")
	})
}

func TestCancellationFollowsItsRequestToAnSSEServer(t *testing.T) {
	withPeer(t, NewSSE, false, func(t *testing.T, p *peer) {
		p.handshakeSSE()
		cancel := func() {
			testkit.Check(t, p.conn.Write(wire.New(wire.MethodCancelled, wire.Object{}.With("requestId", wire.Int(1))).Encode()))
			synctest.Wait()
		}
		call := p.call()
		cancel()
		testkit.Equal(t, len(p.visits), 0)
		call.status(http.StatusAccepted)
		synctest.Wait()
		testkit.Equal(t, len(p.visits), 1)
		p.expect(wire.MethodCancelled).status(http.StatusAccepted)

		p.call().status(http.StatusAccepted)
		synctest.Wait()
		cancel()
		p.expect(wire.MethodCancelled).status(http.StatusAccepted)

		p.call() // a server may hold the POST while the call runs
		cancel()
		p.expect(wire.MethodCancelled).status(http.StatusAccepted)
		p.quiet()
	})
}
