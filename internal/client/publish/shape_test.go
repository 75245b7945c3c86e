package publish_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func shaped(shapes publish.Shapes) publish.Server {
	return publish.Server{Policy: publish.Policy{Shapes: shapes}}
}

func TestRenamedToolIsListedAndCalledUnderItsNewNameAlone(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		c := <-start(t, b, shaped(publish.Shapes{"t": {Name: "find", Description: new("Finds a note.")}}))
		a := b.Agent("/mcp/app", `{}`)
		testkit.JSON(t, a.Do(wire.MethodListTools, `{}`).Body.Get("tools"),
			`[{"name":"find","description":"Finds a note.","inputSchema":{"type":"object"}}]`)
		testkit.Failed(t, a.Call("t").Next(), "unknown_tool", "no", `renamed the tool "t" to "find"`)

		call := b.Agent("/mcp", `{}`).Call("app_find")
		m := <-c.inbox
		testkit.Equal(t, m.Body.Get("name").Text(), "t")
		c.send(`"id":%s,"result":{}`, m.ID)
		testkit.Check(t, call.Next().Err())
	})
}

func TestToolWhoseNameWasGivenToAnotherIsHidden(t *testing.T) {
	runLong(t, func(t *testing.T, b *testkit.Bridge) {
		<-start(t, b, shaped(publish.Shapes{"other": {Name: "t"}}))
		testkit.Equal(t, b.Agent("/mcp/app", `{}`).Tools(), []string{})
	})
}
