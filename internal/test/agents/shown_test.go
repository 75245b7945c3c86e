//go:build agents && linux

package agents

import (
	"maps"
	"slices"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// shown returns the names of the bridge's tools that the model was just sent, and their size in the format of its API.
func (c *conversation) shown() (names []string, size int) {
	tools := c.tools()
	for _, definition := range tools {
		size += len(definition)
	}
	names = slices.Sorted(maps.Keys(tools))
	c.t.Logf("the model is sent %d bytes for %v", size, names)
	return names, size
}

func TestSearchFindsAndCallsALateHost(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		u.startBridge()
		u.configure("stdio", "--search")
		u.attachProbe("early")
		c := u.converse(u.project("shop"))
		want := []string{"bridge_call_read_only_tool", "bridge_call_tool", "bridge_search_tools"}
		names, size := c.shown()
		testkit.Equal(t, names, want)
		testkit.Equal(t, size < 3000, true)
		testkit.Contains(t, string(c.tools()["bridge_search_tools"]), "early: whoami")

		u.attachProbe("late")
		testkit.Contains(t, c.call("bridge_search_tools", `{"query":"who is calling on late"}`), "late_whoami", "inputSchema")
		testkit.Contains(t, c.dispatch("late_whoami", `{}`), "host=late")
		testkit.Contains(t, c.call("bridge_call_read_only_tool", `{"name":"late_whoami"}`), "not marked read-only")
		testkit.Contains(t, c.call("bridge_call_read_only_tool", `{"name":"bridge_list_hosts"}`), "early_whoami")
		names, _ = c.shown()
		testkit.Equal(t, names, want)
		c.end()
	})
}

func TestAutoBeginsSmallAndGrowsWithALateHost(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		u.run("bridge-client", "connect", u.agent.name)
		u.startBridge()
		c := u.converse(u.project("shop"))
		listsOnce := u.agent.name == "codex"
		want := []string{"bridge_list_hosts"}
		if listsOnce {
			want = []string{"bridge_call_read_only_tool", "bridge_call_tool", "bridge_list_hosts", "bridge_list_tools"}
		}
		names, size := c.shown()
		testkit.Equal(t, names, want)
		testkit.Equal(t, size < 1500, true)

		// A second instance is what makes bridge_use_host worth listing.
		u.attachProbe("late")
		u.attachProbe("late")
		testkit.Contains(t, c.reach("late_whoami", `{}`), "host=late")
		testkit.Contains(t, c.reach("bridge_use_host", `{"name":"late"}`), "late_whoami")
		if listsOnce {
			testkit.Contains(t, c.call("bridge_list_tools", `{}`), "late_whoami", "bridge_use_host")
		}
		testkit.Equal(t, c.offers("bridge_create_pattern"), false)
		if u.agent.name == "gemini" {
			testkit.Contains(t, string(c.tools()["bridge_list_hosts"]), "wait_for_previous")
			testkit.Contains(t, c.call("bridge_list_hosts", `{"wait_for_previous":true}`), "late_whoami")
		}
		c.end()
	})
}
