package agentcmd_test

import (
	"sync"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCompletionGivesAShellNothingToActOn(t *testing.T) {
	ours, theirs := wire.Pipe()
	var bridge sync.WaitGroup
	defer bridge.Wait()
	bridge.Go(func() {
		_, _, _ = theirs.Read()
		_ = theirs.Write(
			[]byte(`{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"$(date)"},{"name":"a b"},{"name":"--json"},{"name":"x\n:0"},` +
				`{"name":"read.file","description":"Read $(date)\n\u001b[2J'it'; *"},{"name":"list"}]}}`),
		)
	})
	names, err := agentcmd.ToolNames.Complete(t.Context(), ours, 1<<20)
	testkit.Check(t, err)
	testkit.Equal(t, names, []string{"list", "read.file\tRead date 2J it"})
}
