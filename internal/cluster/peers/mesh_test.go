package peers_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node echoes on the service "echo", and hands the streams of "hold" to the test.
type node struct {
	*peers.Mesh
	joined chan string
	held   chan *peers.Stream
	echoed atomic.Int64
}

func join(t testing.TB, bus peers.Bus) *node {
	n := &node{
		Mesh:   peers.New(peers.NewID(), bus, slog.New(slog.DiscardHandler)),
		joined: make(chan string, 100),
		held:   make(chan *peers.Stream, 1),
	}
	n.Handle("echo", func(s *peers.Stream) {
		var head string
		for body, err := s.Receive(context.Background(), &head); err == nil; body, err = s.Receive(context.Background(), &head) {
			n.echoed.Add(1)
			_ = s.Send(context.Background(), s.Tenant+head, body)
		}
	})
	n.Handle("hold", func(s *peers.Stream) {
		n.held <- s
		<-s.Context().Done()
	})
	testkit.Check(t, n.Join(func(id string) { n.joined <- id }))
	t.Cleanup(n.Close)
	return n
}

func pair(t *testing.T, test func(t *testing.T, a, b *node, bus *testkit.Bus)) {
	synctest.Test(t, func(t *testing.T) {
		var network testkit.Network
		bus := network.Bus()
		a, b := join(t, network.Bus()), join(t, bus)
		testkit.Equal(t, []string{<-a.joined, <-b.joined}, []string{b.ID, a.ID})
		test(t, a, b, bus)
	})
}

func (n *node) echo(t testing.TB, to *node, body []byte) error {
	var head string
	back, err := n.Ask(t.Context(), to.ID, "echo", "acme", "<x>", body, &head)
	if err == nil && (head != "acme<x>" || !bytes.Equal(back, body)) {
		t.Errorf("%d bytes came back as %d, under %q", len(body), len(back), head)
	}
	return err
}

func noise(random *rand.Rand, size int) []byte {
	return bytes.Repeat(fmt.Append(nil, random.Int()), size/8+1)[:size]
}

func TestMessagesOfEverySizeArriveWholeAndInOrder(t *testing.T) {
	pair(t, func(t *testing.T, a, b *node, _ *testkit.Bus) {
		var streams sync.WaitGroup
		for seed := range uint64(8) {
			streams.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				s, err := a.Open(b.ID, "echo", "")
				testkit.Check(t, err)
				defer s.Close()
				var sent [][]byte
				for range 20 { // many lie at the edge of a frame
					sent = append(sent, noise(random, []int{0, 1, 32<<10 - random.IntN(100), random.IntN(100_000)}[random.IntN(4)]))
				}
				sent = append(sent, noise(random, int(seed/7)*5<<20))
				streams.Go(func() {
					for _, body := range sent {
						testkit.Check(t, s.Send(t.Context(), nil, body))
					}
				})
				for _, want := range sent {
					got, err := s.Receive(t.Context(), nil)
					testkit.Equal(t, []any{err, bytes.Equal(got, want)}, []any{nil, true})
				}
			})
		}
		streams.Wait()
	})
}

func TestStreamThatIsNotReadHoldsUpOnlyItself(t *testing.T) {
	pair(t, func(t *testing.T, a, b *node, _ *testkit.Bus) {
		s, err := a.Open(b.ID, "hold", "")
		testkit.Check(t, err)
		var sent atomic.Int64
		go func() {
			for s.Send(t.Context(), nil, make([]byte, 256<<10)) == nil {
				sent.Add(1)
			}
		}()
		theirs := <-b.held
		time.Sleep(time.Minute)
		testkit.Equal(t, sent.Load(), 4)
		testkit.Check(t, a.echo(t, b, make([]byte, 3<<20)))
		_, err = theirs.Receive(t.Context(), nil)
		synctest.Wait()
		testkit.Equal(t, []any{err, sent.Load()}, []any{nil, int64(5)})
		s.Abort("enough")
		<-theirs.Context().Done()
		testkit.Equal(t, context.Cause(theirs.Context()).Error(), "enough")
	})
}

func TestWhatCameBeforeTheEndIsStillReceived(t *testing.T) {
	pair(t, func(t *testing.T, a, b *node, _ *testkit.Bus) {
		s, err := a.Start(t.Context(), b.ID, "hold", "", nil, nil)
		testkit.Check(t, err)
		theirs := <-b.held
		testkit.Check(t, errors.Join(theirs.Send(t.Context(), nil, []byte("1")), theirs.Finish(t.Context(), nil, []byte("2"))))
		<-s.Context().Done()
		for _, want := range []string{"1 <nil>", "2 <nil>", " " + io.EOF.Error(), " " + io.EOF.Error()} {
			body, err := s.Receive(peers.Now, nil)
			testkit.Equal(t, fmt.Sprintf("%s %v", body, err), want)
		}
		_, err = a.Ask(t.Context(), b.ID, "of a later version", "", nil, nil, nil)
		testkit.Equal(t, errors.Is(err, peers.ErrUnreachable), true)
	})
}

func TestLostMessageBreaksTheStreamsAndIsNeverSentAgain(t *testing.T) {
	pair(t, func(t *testing.T, a, b *node, bus *testkit.Bus) {
		bus.Lose(func(message []byte) bool { return bytes.Contains(message, []byte("lose me")) })
		began := time.Now()
		testkit.Equal(t, a.echo(t, b, []byte("lose me")), peers.ErrBroken)
		testkit.Equal(t, time.Since(began) <= 2*peers.Beat, true)
		testkit.Equal(t, <-a.joined, b.ID)
		testkit.Check(t, a.echo(t, b, nil))
		testkit.Equal(t, b.echoed.Load(), 1)
	})
}

func TestSilentNodeIsGivenUpAndMayComeBack(t *testing.T) {
	pair(t, func(t *testing.T, a, b *node, bus *testkit.Bus) {
		time.Sleep(time.Minute) // beats alone keep it
		bus.Lose(func([]byte) bool { return true })
		began := time.Now()
		testkit.Equal(t, a.echo(t, b, make([]byte, 8<<20)), peers.ErrUnreachable) // its end was never sent
		testkit.Equal(t, time.Since(began) > peers.Silence-peers.Beat && time.Since(began) <= peers.Silence+peers.Beat, true)
		testkit.Equal(t, []any{a.echo(t, b, nil), len(a.Peers(true))}, []any{peers.ErrUnreachable, 0})
		bus.Lose(nil)
		testkit.Equal(t, <-a.joined, b.ID)
		testkit.Check(t, a.echo(t, b, make([]byte, 8<<20)))
	})
}

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func (l lines) await(t *testing.T, part string) {
	for line := range l {
		testkit.Equal(t, strings.Contains(line, "s3cret"), false)
		if strings.Contains(line, part) {
			return
		}
	}
}

func TestOnNATS(t *testing.T) {
	config := filepath.Join(t.TempDir(), "nats.conf")
	testkit.Check(t, os.WriteFile(config, []byte("max_payload: 4096\nauthorization { user: u, password: s3cret }"), 0o600))
	server, log := servers.StartNATS(t, "--config", config), make(lines, 1000)
	dial := func(password, cluster string) *node {
		bus, err := peers.DialNATS(strings.Replace(server.URL, "//", "//u:"+password+"@", 1), cluster, slog.New(slog.NewTextHandler(log, nil)))
		testkit.Check(t, err)
		return join(t, bus)
	}
	stranger, a, b := dial("s3cret", "other"), dial("s3cret", "ours"), dial("s3cret", "ours")
	testkit.Equal(t, <-a.joined, b.ID)
	testkit.Check(t, a.echo(t, b, noise(rand.New(rand.NewPCG(1, 1)), 3<<20)))
	testkit.Equal(t, a.echo(t, stranger, nil), peers.ErrUnreachable)

	s, err := a.Start(t.Context(), b.ID, "hold", "", nil, nil)
	testkit.Check(t, err)
	<-b.held
	server.Stop()
	<-s.Context().Done()
	testkit.Equal(t, a.echo(t, b, nil), peers.ErrUnreachable)
	server.Start()
	testkit.Equal(t, <-a.joined, b.ID)
	testkit.Check(t, a.echo(t, b, nil))
	testkit.Equal(t, b.echoed.Load(), 2)

	dial("wrong-s3cret", "ours")
	log.await(t, "uthorization")
	badURLs := []string{
		"nats://u:s3cret%@host",
		"nats://u:s3cret/x@host",
		"nats://u:1#s3cret@host",
		"http://u:s3cret@host",
		"nats://127.0.0.1,u:s3cret@",
	}
	for _, url := range badURLs {
		_, err := peers.DialNATS(url, "ours", nil)
		testkit.Contains(t, fmt.Sprint(err), "must be given as URLs")
		testkit.Equal(t, strings.Contains(err.Error(), "s3cret"), false)
	}
}

func TestErrorThatEndsTheLibrarysConnectionDoesNotEndOurs(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	defer listener.Close()
	defer time.AfterFunc(10*time.Second, func() { _ = listener.Close() }).Stop()
	var dialling sync.WaitGroup
	defer dialling.Wait()
	dialling.Go(func() {
		if bus, err := peers.DialNATS("nats://"+listener.Addr().String(), "ours", slog.New(slog.DiscardHandler)); err == nil {
			join(t, bus)
		}
	})
	for range 2 {
		conn, err := listener.Accept()
		testkit.Check(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "INFO {\"proto\":1,\"max_payload\":4096}\r\n")
		for lines, subscribed := bufio.NewScanner(conn), 0; subscribed < 2; {
			testkit.Equal(t, lines.Scan(), true)
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			} else if strings.HasPrefix(lines.Text(), "SUB ") {
				subscribed++
			}
		}
		fmt.Fprint(conn, "-ERR 'Maximum Payload Violation'\r\n")
	}
}
