package stdioproxy

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestBridgeThatIsBackAtOnceWithAnotherTokenGetsThatOne(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		m.start()
		a := m.connect(revision, "a", nil)
		began := time.Now()
		m.kill()
		m.token.Store(new("another-token"))
		m.running.Store(testkit.Start(t, attach.Options{Data: m.data}, bridge.Options{Token: "another-token"}))
		testkit.Check(t, a.do(wire.MethodListTools, `{}`).Err())
		testkit.Equal(t, time.Since(began) < tokenReuse, true)
	})
}
