//go:build agents && linux

package agents

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// conversation is a running agent that is waiting for its model, which the test plays.
type conversation struct {
	*process
	agent    *agent
	dir      string
	requests <-chan modelRequest
	request  modelRequest // The agent is waiting for the reply to this one.
}

// converse starts the agent in dir, and returns once it asks the model for a first step.
func (u *user) converse(dir string) *conversation {
	u.t.Helper()
	return u.launch(dir, "")
}

// resume starts the agent again on a conversation that has ended.
func (u *user) resume(ended *conversation) *conversation {
	u.t.Helper()
	found := u.agent.conversationID.FindStringSubmatch(ended.text())
	if found == nil {
		u.t.Fatal("the agent did not print the ID of its conversation")
	}
	return u.launch(ended.dir, found[1])
}

func (u *user) launch(dir, resume string) *conversation {
	u.t.Helper()
	url, requests := startModel(u.t, u.agent.api)
	env, args := u.agent.launch(url, resume)
	c := &conversation{agent: u.agent, dir: dir, requests: requests}
	c.process = startProcess(u.t, dir, append(env, u.env...), installed(u.agent.name), args...)
	c.awaitRequest()
	return c
}

func (c *conversation) awaitRequest() {
	c.t.Helper()
	select {
	case c.request = <-c.requests:
	case <-c.exited:
		c.t.Fatal("the agent exited before it asked the model")
	case <-time.After(patience):
		c.t.Fatal("the agent did not ask the model")
	}
}

// tools returns the definitions that the model was just sent of the bridge's tools, by their names on /mcp.
func (c *conversation) tools() map[string]wire.Raw {
	tools := map[string]wire.Raw{}
	for name, definition := range c.agent.api.tools(c.request.body) {
		if name, ours := strings.CutPrefix(name, c.agent.toolPrefix); ours {
			tools[name] = definition
		}
	}
	return tools
}

// offers reports whether the model was just offered a tool of the bridge.
func (c *conversation) offers(tool string) bool { return c.tools()[tool].Exists() }

// call has the model call a tool that it was offered, by its name on /mcp. It returns the text that the model gets back.
func (c *conversation) call(tool, arguments string) string {
	c.t.Helper()
	if !c.offers(tool) {
		c.t.Fatalf("the model was not offered %s, but %v", tool, slices.Sorted(maps.Keys(c.agent.api.tools(c.request.body))))
	}
	c.request.reply <- reply{id: rand.Text(), tool: c.agent.toolPrefix + tool, arguments: arguments}
	c.awaitRequest()
	return c.agent.api.lastResult(c.request.body)
}

// dispatch is like call, by way of bridge_call_tool.
func (c *conversation) dispatch(tool, arguments string) string {
	c.t.Helper()
	return c.call("bridge_call_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

// end has the model end its turn, and waits for the agent to exit with success.
func (c *conversation) end() {
	c.t.Helper()
	c.request.reply <- reply{id: rand.Text()}
	testkit.Equal(c.t, c.wait(), 0)
}
