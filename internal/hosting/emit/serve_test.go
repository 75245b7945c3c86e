package emit_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestBacklogComesInPagesAndWhatIsTooOldIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := func(wire.Raw) (func(wire.Raw) bool, error) { return func(wire.Raw) bool { return true }, nil }
		set, kind, sent := &emit.Set{}, emit.NewType(wire.Object{}.WithText("name", "e"), all, emit.DefaultReplay), make(chan *wire.Message, 100)
		set.Add(kind)
		c := set.Serve(t.Context(), func(m *wire.Message) { sent <- m })
		t.Cleanup(c.Wait)
		cursor := wire.Raw("null")
		ask := func(method, more string) *wire.Message {
			c.Handle(wire.New(method, wire.Raw(fmt.Sprintf(`{"name":"e","cursor":%s%s}`, cursor, more)).Object()).WithID(wire.Int(1)))
			return <-sent
		}
		cursor = ask(wire.MethodPollEvents, "").Body.Get("cursor")
		for i := range int64(8) {
			testkit.Check(t, kind.Emit("", wire.Object{}.With("n", wire.Int(i)).WithText("text", strings.Repeat("x", 210<<10)).Raw()))
			time.Sleep(time.Second)
		}
		page := ask(wire.MethodPollEvents, "").Body
		testkit.Equal(t, []any{len(page.Get("events").Items()), page.Get("hasMore").IsTrue()}, []any{5, true})
		page = ask(wire.MethodPollEvents, `,"maxAgeMs":2500`).Body
		testkit.Equal(t, []any{len(page.Get("events").Items()), page.Get("truncated").IsTrue()}, []any{2, true})

		testkit.Equal(t, ask(wire.MethodStreamEvents, "").Method, wire.MethodEventsActive)
		for i := range int64(8) {
			testkit.Equal(t, (<-sent).Body.Get("data", "n"), wire.Int(i))
		}
	})
}
