package rpc

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

type handlerFunc func(*wire.Message)

func (h handlerFunc) Message(m *wire.Message) { h(m) }
func (handlerFunc) BadFrame(*wire.BadFrame)   {}

// runJoined runs a client's link and a server's, whose messages go to serve. It must be called in a bubble.
func runJoined(t *testing.T, limit int, serve func(server *Link, m *wire.Message)) (client, server *Link) {
	a, b := Join(limit)
	client, server = New(a, "the server", limit), New(b, "the client", limit)
	var running sync.WaitGroup
	running.Go(func() { _ = client.Run(handlerFunc(func(*wire.Message) {})) })
	running.Go(func() { _ = server.Run(handlerFunc(func(m *wire.Message) { serve(server, m) })) })
	t.Cleanup(func() {
		client.Close(wire.CloseNormal, io.EOF)
		running.Wait()
	})
	synctest.Wait()
	return client, server
}

func TestJoinedLinksShareTheBytesOfAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := runJoined(t, 1<<20, func(server *Link, m *wire.Message) { server.Send(wire.Result(m.Body).WithID(m.ID)) })
		text := wire.String("text")
		response, err := client.Call(t.Context(), wire.New("echo", wire.Object{}.With("text", text)))
		if err != nil || &response.Body.Get("text")[0] != &text[0] {
			t.Errorf("got %v and %v, want the very bytes that were sent", response, err)
		}
	})
}

func TestSenderOnAJoinedLinkMayHoldALockThatItsAnswerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := runJoined(t, 1<<20, func(server *Link, m *wire.Message) { server.Send(wire.Result(nil).WithID(m.ID)) })
		lock, answered := make(chan struct{}, 1), make(chan struct{})
		lock <- struct{}{}
		err := client.Start(1, wire.New("ping", nil), func(*wire.Message) {
			lock <- struct{}{}
			close(answered)
		})
		if err != nil {
			t.Fatal(err)
		}
		<-lock
		<-answered
	})
}

func TestJoinedLinkGetsEachSendersMessagesInOrderAndOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = 2000
		last := map[string]int64{} // The race detector guards it.
		client, server := runJoined(t, 1<<20, func(_ *Link, m *wire.Message) {
			if n, _ := m.Body.Get("n").Int(); n == last[m.Method]+1 {
				last[m.Method] = n
			}
		})
		var senders sync.WaitGroup
		for _, method := range []string{"a", "b", "c"} {
			senders.Go(func() {
				for n := range int64(each) {
					client.Send(wire.New(method, wire.Object{}.With("n", wire.Int(n+1))))
				}
			})
		}
		senders.Wait()
		client.Close(wire.CloseConflict, errors.New("why"))
		<-server.Done()
		got := []any{last, server.Err()}
		if want := []any{map[string]int64{"a": each, "b": each, "c": each}, CloseError{wire.CloseConflict, "why"}}; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestLargeRequestsThatWaitOnAJoinedLinkLeaveRoomForOtherMessages(t *testing.T) {
	for _, limit := range []int{wire.DefaultMaxMessage, 1 << 30} {
		synctest.Test(t, func(t *testing.T) {
			release, received := make(chan struct{}), 0
			client, _ := runJoined(t, limit, func(*Link, *wire.Message) {
				<-release
				received++
			})
			go client.Send(wire.New("occupy", nil))
			synctest.Wait()

			// The members share their bytes, so the request is as large as the limit and takes little memory.
			mebibyte := wire.Object{{Key: "text", Value: make(wire.Raw, 1<<20)}}
			large := wire.New("large", slices.Repeat(mebibyte, limit>>20))
			accepted := 0
			for client.Start(client.NextID(), large, func(*wire.Message) {}) == nil {
				accepted++
			}
			client.Send(wire.Cancellation(wire.Int(1), ""))
			err := client.Start(client.NextID(), wire.New("small", nil), func(*wire.Message) {})
			close(release)
			synctest.Wait()
			if err != nil || accepted != 2 || received != 5 {
				t.Errorf("with a limit of %d, %d large requests were accepted and %d messages received, want 2 and 5; the last got %v",
					limit, accepted, received, err)
			}
		})
	}
}

func TestJoinedSocketAlsoCarriesFrames(t *testing.T) {
	a, b := Join(1 << 20)
	const frame = `{"jsonrpc":"2.0","method":"hello"}`
	if err := errors.Join(a.Write([]byte(frame)), a.Close(wire.CloseNormal, "")); err != nil {
		t.Fatal(err)
	}
	got, _, _ := b.Read()
	if _, _, err := b.Read(); string(got) != frame || !errors.Is(err, io.EOF) {
		t.Errorf("got %s and then %v", got, err)
	}
}
