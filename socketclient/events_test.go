package socketclient_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

type (
	saved struct {
		Path string `json:"path"`
	}
	onlyPath struct {
		Path string `json:"path,omitempty"`
	}
)

func paths(s *testkit.Stream) (told []string) {
	for _, m := range s.Drain() {
		word := m.Body.Get("data", "path").Text() + m.Meta.Get(wire.MetaGap, "cause").Text() + string(m.Body.Get("error", "code"))
		if word != "" {
			told = append(told, word)
		}
	}
	return told
}

func TestEventsAreFilteredReplayedAndHonestlyTruncated(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			server := whoCalls()
			host := connect(t, b, server, socketclient.Options{Protocol: revision})
			testkit.Check(t, host.WaitAttached(t.Context()))
			emitter := socketclient.AddEvent(server, socketclient.EventType[onlyPath, saved]{Name: "file.saved", Replay: 3})
			synctest.Wait()
			emit := func(names ...string) {
				for _, name := range names {
					testkit.Check(t, emitter.Emit(saved{name}))
				}
			}
			emit("before")
			all := b.Stateless("/mcp?session=mine", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.file.saved"}`)
			one := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.file.saved","arguments":{"path":"b"}}`)
			all.Expect(wire.MethodEventsActive)
			one.Expect(wire.MethodEventsActive)
			emit("a", "b")
			testkit.Check(t, emitter.EmitTo("mine", saved{"b"}))
			time.Sleep(time.Hour) // heartbeats keep it alive
			testkit.Equal(t, [][]string{paths(all), paths(one)}, [][]string{{"a", "b", "b"}, {"b"}})

			for _, c := range []struct{ away, want []string }{
				{[]string{"c", "d"}, []string{"c", "d"}},
				{[]string{"e", "f", "g", "h"}, []string{"truncated", "f", "g", "h"}},
			} {
				a := b.Stateless("/mcp", `{}`)
				cursor := a.Do(wire.MethodPollEvents, `{"name":"app.file.saved"}`).Body.Get("cursor")
				b.CutAll()
				emit(c.away...)
				time.Sleep(time.Minute)
				all = a.Start(wire.MethodStreamEvents, `{"name":"app.file.saved","cursor":%s}`, cursor)
				testkit.Equal(t, paths(all), c.want)
			}
			testkit.Contains(t, fmt.Sprint(emitter.Emit(saved{strings.Repeat("x", wire.MaxEvent)})), "255 KiB")
			emitter.Remove()
			time.Sleep(time.Minute)
			testkit.Equal(t, paths(all), []string{"-32023"})
			testkit.Contains(t, fmt.Sprint(emitter.Emit(saved{})), "removed")
		})
	}
}

func TestHostServesPollsInPages(t *testing.T) {
	ours, theirs := wire.Pipe()
	server := whoCalls()
	emitter := socketclient.AddEvent(server, socketclient.EventType[onlyPath, saved]{
		Name: "saved", Match: func(args onlyPath, data saved) bool { return strings.HasPrefix(data.Path, args.Path) },
	})
	done := make(chan error)
	go func() { done <- socketclient.Serve(t.Context(), server, theirs, nil) }()
	poll := func(params string, args ...any) *wire.Message {
		testkit.Check(
			t,
			ours.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"events/poll","params":{"name":"saved",`+params+`}}`, args...)),
		)
		m, _, err := wire.Receive(ours, 1<<20)
		testkit.Check(t, err)
		return m
	}
	cursor := poll(`"cursor":null`).Body.Get("cursor")
	for _, path := range []string{"a1", "a2", "b", "a3"} {
		testkit.Check(t, emitter.Emit(saved{path}))
	}
	for _, want := range []string{"[a1 a2] true", "[a3] false", "[] false"} {
		page := poll(`"arguments":{"path":"a"},"maxEvents":2,"cursor":%s`, cursor).Body
		testkit.Equal(t, fmt.Sprint(testkit.Texts(page.Get("events"), "data", "path"), " ", string(page.Get("hasMore"))), want)
		testkit.Equal(t, page.Get("truncated").IsTrue(), false)
		cursor = page.Get("cursor")
	}
	stale := poll(`"cursor":"of another process"`).Body
	testkit.Equal(t, []any{stale.Get("truncated").IsTrue(), len(stale.Get("events").Items())}, []any{true, 4})
	testkit.Equal(t, poll(`"arguments":{"path":1}`).ErrorCode(), wire.CodeInvalidParams)
	testkit.Check(t, ours.Close(wire.CloseNormal, ""))
	testkit.Check(t, <-done)
}

func TestEventsEmittedJustBeforeCloseArrive(t *testing.T) {
	for _, count := range []int{1, 2500} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			server := whoCalls()
			emitter := socketclient.AddEvent(server, socketclient.EventType[onlyPath, saved]{Name: "file.saved"})
			host := connect(t, b, server, socketclient.Options{})
			testkit.Check(t, host.WaitAttached(t.Context()))
			stream := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.file.saved"}`)
			stream.Expect(wire.MethodEventsActive)
			synctest.Wait()
			var want []string
			for i := range count {
				want = append(want, fmt.Sprint(i))
				testkit.Check(t, emitter.Emit(saved{want[i]}))
			}
			began := time.Now()
			testkit.Check(t, host.Close())
			testkit.Equal(t, time.Since(began), 0)
			time.Sleep(time.Second)
			testkit.Equal(t, paths(stream), want)
		})
	}
}

func TestLastEventsHoldUpAHostForOneSecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := wire.Pipe()
		server := whoCalls()
		emitter := socketclient.AddEvent(server, socketclient.EventType[onlyPath, saved]{Name: "saved"})
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- socketclient.Serve(ctx, server, theirs, nil) }()
		testkit.Check(t, ours.Write([]byte(`{"jsonrpc":"2.0","id":1,"method":"events/stream","params":{"name":"saved"}}`)))
		_, _, err := wire.Receive(ours, 1<<20)
		testkit.Check(t, err)
		testkit.Check(t, emitter.Emit(saved{"never read"}))
		began := time.Now()
		stop()
		testkit.Check(t, <-done)
		testkit.Equal(t, time.Since(began), time.Second)
	})
}
