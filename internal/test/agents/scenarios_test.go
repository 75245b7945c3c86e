//go:build agents && linux

package agents

import "testing"

func TestAgentCallsAHostThroughStdio(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		u.startBridge()
		u.configure("stdio")
		u.attachProbe("probe")
		c := u.converse(u.project("shop"))
		t.Log(sessionIn(t, c.call("probe_whoami", `{}`)))
		c.end()
	})
}
