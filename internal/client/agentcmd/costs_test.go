package agentcmd

import (
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCostsCountCompactJSONByHost(t *testing.T) {
	tools := []wire.Raw{wire.Raw(`{ "name": "b_x" }`), wire.Raw(`{"name":"a_é"}`), wire.Raw(`{"name":"b_y_z"}`)}
	var aside strings.Builder
	testkit.Check(t, Printer{Err: &aside}.printCosts(tools))
	testkit.Equal(t, aside.String(), `
    host  tools  bytes  tokens (estimate)
       a      1     15                  4
       b      2     30                  8
  in all      3     45                 12
`)
}
