package e2e

import (
	"bufio"
	"fmt"
	"os"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func init() {
	// A server that answers nothing but initialize until it is told that the handshake is over.
	roles["formal"] = func() {
		initialized := false
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			m, _ := wire.Parse(lines.Bytes())
			initialized = initialized || m.Method == wire.MethodInitialized
			if m.IsRequest() && (initialized || m.Method == wire.MethodInitialize) {
				fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},`+
					`"tools":[{"name":"t","inputSchema":{"type":"object"}}],"content":[{"type":"text","text":"from the %s"}]}}`+"\n", m.ID, os.Args[1])
			}
		}
	}
}

func TestOldAgentIsAnsweredAfterARestartOfTheClient(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	a := cell{sdkAgent: goAgent(t, s, "/mcp", wire.Stateful)}
	for _, which := range []string{"first", "second"} {
		host := s.publish(t, "--name", "h", "--", "env", "E2E_ROLE=formal", os.Args[0], which)
		a.says("t", `{}`, "from the "+which)
		host.stop()
	}
}
