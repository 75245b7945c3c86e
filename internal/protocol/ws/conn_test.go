package ws_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// slow is the client's end of a link that stops for ten seconds after each burst, as TCP does
// behind a full buffer. A burst of zero is full speed.
type slow struct {
	net.Conn
	up, down   int
	sent, read int
	dead       atomic.Bool
	closed     chan struct{}
	closing    atomic.Bool
}

func (s *slow) pace(count *int, burst int) {
	if s.dead.Load() {
		<-s.closed
	} else if burst > 0 && *count >= burst {
		*count = 0
		time.Sleep(10 * time.Second)
	}
}

func (s *slow) Write(p []byte) (int, error) {
	s.pace(&s.sent, s.up)
	s.sent += len(p)
	return s.Conn.Write(p)
}

func (s *slow) Read(p []byte) (int, error) {
	s.pace(&s.read, s.down)
	n, err := s.Conn.Read(p)
	s.read += n
	return n, err
}

func (s *slow) Close() error {
	if !s.closing.Swap(true) {
		close(s.closed)
	}
	return s.Conn.Close()
}

// listen returns a client that dials over link, and the socket that the server then accepts.
func listen(t *testing.T, link *slow) (*http.Client, <-chan *ws.Conn) {
	listener, dial := testkit.Listen()
	accepted := make(chan *ws.Conn, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := ws.Accept(w, r, wire.DefaultMaxMessage, ws.DefaultKeepalive, nil)
		testkit.Check(t, err)
		t.Cleanup(func() { _ = conn.Close(wire.CloseNormal, "") })
		accepted <- conn
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_, _ = server.Close(), link.Close()
		time.Sleep(time.Minute) // until the link has ended its pauses
	})
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (_ net.Conn, err error) {
		link.closed = make(chan struct{})
		link.Conn, err = dial(ctx, "", "")
		return link, err
	}}}, accepted
}

func pair(t *testing.T, link *slow) (client, server *ws.Conn) {
	dialer, accepted := listen(t, link)
	client, _, err := ws.Dial(t.Context(), testkit.URL, dialer, nil, wire.DefaultMaxMessage) //nolint:bodyclose // the library closes it
	testkit.Check(t, err)
	t.Cleanup(func() { _ = client.Close(wire.CloseNormal, "") })
	return client, <-accepted
}

// barePair has coder/websocket as it comes for a client, which gives each pong five seconds.
func barePair(t *testing.T, link *slow) (*websocket.Conn, *ws.Conn) {
	dialer, accepted := listen(t, link)
	client, _, err := websocket.Dial( //nolint:bodyclose // the library closes it
		t.Context(),
		testkit.URL,
		&websocket.DialOptions{HTTPClient: dialer},
	)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = client.CloseNow() })
	client.SetReadLimit(-1)
	return client, <-accepted
}

type received struct {
	frame []byte
	err   error
}

func receive(c *ws.Conn) <-chan received {
	all := make(chan received, 10)
	go func() {
		for err := error(nil); err == nil; {
			var frame []byte
			frame, _, err = c.Read()
			all <- received{frame, err}
		}
	}()
	return all
}

func TestTheLargestMessageCrossesASlowLinkEitherWay(t *testing.T) {
	large := bytes.Repeat([]byte("x"), wire.DefaultMaxMessage)
	for _, link := range []*slow{{up: 1 << 20}, {down: 1 << 20}} {
		synctest.Test(t, func(t *testing.T) {
			from, to := pair(t, link)
			if link.down > 0 {
				from, to = to, from
			}
			back, there, began := receive(from), receive(to), time.Now()
			testkit.Check(t, from.Write(large))
			got := <-there
			testkit.Check(t, got.err)
			testkit.Equal(t, bytes.Equal(got.frame, large) && time.Since(began) > 5*time.Minute, true)
			time.Sleep(time.Hour)
			testkit.Check(t, to.Write([]byte("thanks")))
			testkit.Equal(t, <-back, received{frame: []byte("thanks")})
		})
	}
}

func TestAPeerThatPingsOrSendsOneLongFrameIsKept(t *testing.T) {
	large := bytes.Repeat([]byte("x"), 4<<20)
	synctest.Test(t, func(t *testing.T) {
		peer, server := barePair(t, &slow{up: 256 << 10, down: 256 << 10})
		echoed := make(chan received, 2)
		go func() {
			for range cap(echoed) {
				_, frame, err := peer.Read(t.Context())
				echoed <- received{frame, err}
			}
		}()
		there := receive(server)
		testkit.Check(t, peer.Write(t.Context(), websocket.MessageText, large))
		testkit.Check(t, (<-there).err)
		pinged := make(chan error, 1)
		time.AfterFunc(11*time.Second, func() { pinged <- peer.Ping(t.Context()) })
		testkit.Check(t, server.Write(large))
		testkit.Check(t, <-pinged)
		testkit.Equal(t, len((<-echoed).frame), len(large))
	})
}

func TestAPeerThatDiesWithinAMessageIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &slow{}
		_, server := barePair(t, link)
		link.dead.Store(true)
		there, began := receive(server), time.Now()
		testkit.Equal(t, server.Write(make([]byte, 1<<20)) != nil, true)
		testkit.Contains(t, (<-there).err.Error(), "none of 3 pings")
		testkit.Equal(t, time.Since(began) <= 5*ws.DefaultKeepalive, true)
	})
}

func TestAMessageThatIsCutShortIsNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &slow{}
		_, server := barePair(t, link)
		_, err := link.Write([]byte("\x01\x82\x00\x00\x00\x00{}")) // a fragment that is not the last
		testkit.Check(t, errors.Join(err, link.Close()))
		testkit.Equal(t, <-receive(server), received{err: io.ErrUnexpectedEOF})
	})
}

func TestAPeerThatPingsAndNeverReadsIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &slow{}
		_, server := barePair(t, link)
		there := receive(server)
		ping := append([]byte("\x89\xfd\x00\x00\x00\x00"), make([]byte, 125)...)
		go func() { _, _ = link.Write(bytes.Repeat(ping, 20_000)) }()
		testkit.Contains(t, (<-there).err.Error(), "does not read the answers")
	})
}

// This runs over real TCP, since only there is a frame written in part by the sender and in part in the background.
func TestTryWriteKeepsOrderAndGivesUpWhenThePeerDoesNotRead(t *testing.T) {
	accepted := make(chan *ws.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := ws.Accept(w, r, wire.DefaultMaxMessage, ws.DefaultKeepalive, nil)
		testkit.Check(t, err)
		accepted <- conn
	}))
	defer server.Close()
	client, _, err := ws.Dial(t.Context(), server.URL, nil, nil, wire.DefaultMaxMessage) //nolint:bodyclose // the library closes it
	testkit.Check(t, err)
	defer client.Close(wire.CloseNormal, "")
	sender := <-accepted

	frame := func(n int) []byte { return fmt.Appendf(nil, "%010000d", n) }
	taken := 0
	for sender.TryWrite(frame(taken), taken > 1000) {
		taken++
	}
	testkit.Equal(t, taken > 0, true)
	closed := make(chan error, 1)
	go func() { closed <- errors.Join(sender.Write(frame(taken)), sender.Close(wire.CloseNormal, "")) }()
	there := receive(client)
	for n := range taken + 1 {
		testkit.Equal(t, <-there, received{frame: frame(n)})
	}
	testkit.Equal(t, <-there, received{err: io.EOF})
	testkit.Check(t, <-closed)
}
