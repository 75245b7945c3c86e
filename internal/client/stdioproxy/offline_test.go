package stdioproxy

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestListAfterARestartWaitsBrieflyForTheHostsThatItHad(t *testing.T) {
	onMachine(t, func(t *testing.T, m *machine, revision string) {
		m.start().Host("name=app", "t")
		a := m.connect(revision, "a", nil)
		restart := func() *testkit.Bridge {
			m.kill()
			testkit.Equal(t, a.tools(), []string{"app_t"})
			b := m.start()
			time.Sleep(probeEvery + time.Millisecond)
			return b
		}
		testkit.Equal(t, a.tools(), []string{"app_t"})

		b := restart()
		a.start(wire.MethodListTools, `{}`)
		time.Sleep(ListWait / 3)
		b.Host("name=app", "t")
		testkit.Contains(t, string((<-a.responses).Body.Get("tools")), `"app_t"`)

		restart()
		began := time.Now()
		testkit.Equal(t, a.tools(), []string{})
		testkit.Equal(t, time.Since(began) <= ListWait+retryPause, true)
	})
}
