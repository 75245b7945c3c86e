// Package agents tests the built commands with real agents: Claude Code, Codex, opencode and Gemini CLI,
// at the versions in package.json. It needs Linux, and is behind the build tag "agents":
//
//	(cd internal/test/agents && npm ci)
//	go test -tags agents ./internal/test/agents
//
// No real model is involved. The tests run in a network namespace that has only loopback, and each agent
// gets an empty environment, a fresh home and a dummy key. A test plays the model, one step at a time:
//
//	func TestSomething(t *testing.T) {
//		forEachAgent(t, func(t *testing.T, u *user) {
//			u.startBridge()
//			u.configure("stdio")
//			u.attachProbe("probe")
//			c := u.converse(u.project("shop")) // The agent starts, and asks the model what to do.
//			result := c.call("probe_whoami", `{}`) // The model calls a tool, and is sent its result.
//			c.end() // The model says that it is done, and the agent exits.
//		})
//	}
//
// Begin with user_test.go and conversation_test.go, which have what a scenario can do. agents_test.go says
// how each agent is run, and model_test.go speaks the APIs of their models.
package agents
