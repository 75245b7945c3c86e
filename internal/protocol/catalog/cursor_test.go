package catalog

import (
	"context"
	"fmt"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestCursorsThatLeadInACircleEndTheList(t *testing.T) {
	pages := 0
	source := Source{Name: "app", NameLength: DefaultNameLength}
	source.Call = func(context.Context, string, wire.Object) (*wire.Message, error) {
		pages++
		return wire.Result(wire.Raw(fmt.Sprintf(`{"prompts":[{"name":"p%d"}],"nextCursor":"%d"}`, pages, pages%2)).Object()), nil
	}
	list, err := source.Read(t.Context(), Prompts)
	if err != nil || len(list.Entries) != 3 || len(list.Withheld) != 0 {
		t.Fatalf("read %d pages: %v", pages, err)
	}
}
