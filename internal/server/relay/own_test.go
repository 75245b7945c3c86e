package relay_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	withEvents = `{"tools":{"listChanged":true},"extensions":{"io.modelcontextprotocol/events":{"listChanged":true}}}`
	tickEvent  = `{"name":"tick","delivery":["poll"]}`
	readTool   = `{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`
)

// definitions returns the tools that an agent is shown, as the JSON that it is sent.
func definitions(t *testing.T, a *testkit.Agent) wire.Raw {
	t.Helper()
	m := a.Do(wire.MethodListTools, `{}`)
	testkit.Check(t, m.Err())
	return m.Body.Get("tools")
}

func listedNames(t *testing.T, a *testkit.Agent) string {
	t.Helper()
	return strings.Join(testkit.Texts(definitions(t, a), "name"), " ")
}

// startTool starts a call with arguments.
func startTool(a *testkit.Agent, tool, arguments string) *testkit.Stream {
	return a.Start(call, `{"name":%q,"arguments":%s}`, tool, arguments)
}

// output calls one of the bridge's tools, which must succeed.
func output(t *testing.T, a *testkit.Agent, tool, arguments string) wire.Raw {
	t.Helper()
	m := startTool(a, tool, arguments).Next()
	if !m.Body.Get("structuredContent").Exists() {
		t.Fatalf("%s answered %s", tool, m.Encode())
	}
	return m.Body.Get("structuredContent")
}

func TestOwnToolsKeepToTheirBudgets(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for query, budget := range map[string]int{"": 5000, "own=auto": 1500, "own=auto&dispatch=1": 1500, "own=none": len("[]")} {
			size := len(definitions(t, b.Agent("/mcp?"+query, `{}`)))
			t.Logf("/mcp?%s lists %d bytes", query, size)
			if size > budget {
				t.Errorf("/mcp?%s lists more than %d bytes", query, budget)
			}
		}
	})
}

func TestAutoListsToolsWhenTheyBecomeUseful(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?own=auto&session=s", `{}`)
		testkit.Equal(t, listedNames(t, a), "bridge_list_hosts")
		testkit.JSON(t, output(t, a, "bridge_list_patterns", `{}`), `{"patterns":[]}`)

		b.Host("name=app&instance=1", "save")
		testkit.Equal(t, listedNames(t, a), "bridge_list_hosts app_save")
		second := b.Host("name=app&instance=2", "save")
		testkit.Equal(t, listedNames(t, a), "bridge_list_hosts bridge_use_host app_save")
		output(t, a, "bridge_use_host", `{"name":"app","instance":"2"}`)
		second.Leave()
		testkit.Contains(t, listedNames(t, a), "bridge_use_host") // It is the only way out of the pin.
		output(t, a, "bridge_use_host", `{"name":"app"}`)

		clock := b.Scripted("name=clock", testkit.Script{Capabilities: withEvents})
		testkit.Equal(t, listedNames(t, a), "bridge_list_hosts app_save")
		stream := a.Get("")
		stream.Drain()
		clock.Change(catalog.Events, tickEvent)
		stream.Expect(toolsChanged)
		testkit.Contains(t, listedNames(t, a), "bridge_wait_for_event", "bridge_create_pattern")
		testkit.Equal(t, listedNames(t, b.Agent("/mcp?own=auto&tools=app_*", `{}`)), "bridge_list_hosts app_save")
	})
}

func TestAutoKeepsTheToolsForAPatternWhoseHostHasLeft(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		clock := b.Scripted("name=clock", testkit.Script{Capabilities: withEvents, Lists: map[string][]string{"events": {tickEvent}}})
		a := b.Agent("/mcp?own=auto&session=s", `{}`)
		created := startTool(a, "bridge_create_pattern", `{"name":"p","event":"clock.tick"}`)
		clock.Reply(clock.Expect(wire.MethodPollEvents), `{"events":[],"cursor":"0"}`)
		testkit.Equal(t, created.Next().Body.Get("structuredContent", "name").Text(), "p")
		clock.Leave()
		testkit.Contains(t, listedNames(t, a), "bridge_wait_for_event", "bridge_delete_pattern")
		testkit.Equal(t, listedNames(t, b.Agent("/mcp?own=auto&session=other", `{}`)), "bridge_list_hosts")
	})
}

func TestAgentThatListsOnceFindsOwnToolsByDispatch(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?own=auto&dispatch=1", `{}`)
		testkit.JSON(t, output(t, a, "bridge_list_tools", `{}`), `{"tools":[]}`)
		b.Scripted("name=clock", testkit.Script{Capabilities: withEvents, Lists: map[string][]string{"events": {tickEvent}}})
		testkit.Contains(t, string(output(t, a, "bridge_list_tools", `{}`)), `"name":"bridge_wait_for_event"`)
		testkit.Contains(t, string(output(t, a, "bridge_call_tool", `{"name":"bridge_list_events"}`)), "clock.tick")
	})
}

func TestNoneLeavesOnlyTheHostsTools(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "save"), b.Agent("/mcp?own=none", `{}`)
		testkit.Equal(t, listedNames(t, a), "app_save")
		h.Serve(a.Call("app_save"))
		testkit.Failed(t, a.Call("bridge_list_hosts").Next(), "unknown_tool", "no", "own=none")
		refused := b.Sessionless("/mcp?own=some").Call("app_save")
		testkit.Equal(t, refused.Status(), http.StatusBadRequest)
		testkit.Failed(t, refused.Next(), "bad_query", "no", "all, auto or none")
	})
}

func TestOwnToolsAcceptWhatAgentsAdd(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "save"), b.Agent("/mcp?dispatch=1", `{}`)
		for _, tool := range testkit.Texts(definitions(t, a), "name") {
			if strings.HasPrefix(tool, "bridge_") {
				with, without := startTool(a, tool, `{"wait_for_previous":true}`).Next(), startTool(a, tool, `{}`).Next()
				testkit.JSON(t, with.Body.Raw(), string(without.Body.Raw()))
			}
		}
		sent := h.Serve(startTool(a, "bridge_call_tool", `{"name":"app_save","arguments":{"a":1},"wait_for_previous":true}`))
		testkit.JSON(t, sent.Body.Get("arguments"), `{"a":1}`)
	})
}

func TestGrammarComesOnDemandAndWithAMistake(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp", `{}`)
		grammar := output(t, a, "bridge_dry_run_pattern", `{}`).Get("grammar").Text()
		examples := 0
		for line := range strings.Lines(grammar) {
			if strings.HasPrefix(line, "{") {
				_, err := pattern.Parse([]byte(line))
				testkit.Check(t, err)
				examples++
			}
		}
		testkit.Equal(t, examples, 5)
		for _, tool := range definitions(t, a).Items() {
			if tool.Get("name").Text() == "bridge_create_pattern" {
				for _, field := range tool.Get("inputSchema", "properties").Object() {
					testkit.Contains(t, grammar, field.Key)
				}
			}
		}

		const bad = `{"name":"p","count":{"of":"a.b","within":"1m"}}`
		for tool, arguments := range map[string]string{"bridge_create_pattern": bad, "bridge_dry_run_pattern": `{"pattern":` + bad + `}`} {
			texts := testkit.Texts(startTool(a, tool, arguments).Next().Body.Get("content"), "text")
			testkit.Contains(t, texts[0], "count.times")
			testkit.Equal(t, texts[1:], []string{grammar})
		}
		absentHost := startTool(a, "bridge_create_pattern", `{"name":"p","event":"a.b"}`).Next()
		testkit.Equal(t, len(absentHost.Body.Get("content").Items()), 1)
	})
}

func TestReadOnlyDispatcherRunsNothingElse(t *testing.T) {
	const tool = "bridge_call_read_only_tool"
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", readTool, "write"), b.Agent("/mcp?dispatch=1", `{}`)
		testkit.Equal(t, h.Serve(startTool(a, tool, `{"name":"app_read"}`)).Body.Get("name").Text(), "read")
		testkit.Contains(t, string(output(t, a, tool, `{"name":"bridge_list_hosts"}`)), "app_write")
		for _, name := range []string{"app_write", "bridge_use_host", "bridge_delete_pattern"} {
			testkit.Failed(t, startTool(a, tool, `{"name":"`+name+`"}`).Next(), "not_read_only", "no", "bridge_call_tool")
		}
		nested := startTool(a, tool, `{"name":"bridge_call_tool","arguments":{"name":"app_write"}}`).Next()
		testkit.Contains(t, string(nested.Encode()), `"isError":true`, "cannot call")
		h.Quiet()

		// What counts is the mark of the instance that would get the call.
		newer := b.Host("name=app", "read")
		testkit.Failed(t, startTool(a, tool, `{"name":"app_read"}`).Next(), "not_read_only", "no")
		newer.Quiet()
	})
}
