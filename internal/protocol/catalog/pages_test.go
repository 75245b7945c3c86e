package catalog

import (
	"context"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestEmptyCursorIsFollowedUnlessItMeansTheEnd(t *testing.T) {
	const first = `"result":{"prompts":[{"name":"a"}],"nextCursor":""}`
	for next, want := range map[string]int{`"result":{"prompts":[{"name":"b"}]}`: 2, first: 1, `"error":{"code":-32602,"message":""}`: 1} {
		page := func(_ context.Context, _ string, params wire.Object) (*wire.Message, error) {
			m, _ := wire.Parse([]byte(`{"jsonrpc":"2.0","id":1,` + map[bool]string{true: first, false: next}[params == nil] + `}`))
			return m, m.Err()
		}
		list, err := Source{Name: "app", NameLength: MaxNameLength, Call: page}.Read(t.Context(), Prompts)
		if err != nil || len(list.Entries) != want || list.Withheld != nil {
			t.Errorf("after %s: got %+v, %v", next, list, err)
		}
	}
}
