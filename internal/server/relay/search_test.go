package relay_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const searchTools = "bridge_search_tools bridge_call_tool bridge_call_read_only_tool"

func search(t *testing.T, a *testkit.Agent, query string) []string {
	t.Helper()
	return testkit.Texts(output(t, a, "bridge_search_tools", fmt.Sprintf(`{"query":%q}`, query)).Get("tools"), "name")
}

// scoped returns an agent whose token has this scope for calls.
func scoped(t *testing.T, b *testkit.Bridge, path, scope string) *testkit.Agent {
	t.Helper()
	minted := b.Request(http.MethodPost, "/api/tokens", `{"scope":{"call":`+scope+`}}`).Body()
	a := b.Sessionless(path)
	a.Token = wire.Raw(minted).Get("token").Text()
	if a.Token == "" {
		t.Fatal(minted)
	}
	return a
}

func TestSearchFindsAWholeDefinitionThatCanThenBeCalled(t *testing.T) {
	const tool = `"description":"Removes a card for good.","inputSchema":{"type":"object","properties":{"id":{"const":9007199254740993}}}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?search=1", `{}`)
		testkit.Equal(t, listedNames(t, a), searchTools)
		testkit.Equal(t, search(t, a, "cards"), []string{})

		h := b.Host("name=board", "add_card", "move_card", "list_cards", "card_1", "card_2", `{"name":"discard",`+tool)
		testkit.Equal(t, listedNames(t, a), searchTools)
		found := output(t, a, "bridge_search_tools", `{"query":"removing cards"}`).Get("tools").Items()
		testkit.Equal(t, len(found), 5)
		testkit.JSON(t, found[0], `{"name":"board_discard",`+tool)
		testkit.Equal(t, h.Serve(startTool(a, "bridge_call_tool", `{"name":"board_discard"}`)).Body.Get("name").Text(), "discard")

		h.Change(catalog.Tools, "archive_card")
		synctest.Wait()
		testkit.Equal(t, search(t, a, "cards"), []string{"board_archive_card"})
		testkit.Equal(t, search(t, a, "wait for an event")[0], "bridge_wait_for_event")
		testkit.Equal(t, search(t, b.Agent("/mcp?search=1&own=none", `{}`), "wait for an event"), []string{})
	})
}

func TestSearchKeepsToFilterScopeAndRouting(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=app&instance=old", "note_old")
		b.Host("name=app&instance=new", "note_read", "note_wipe", appOnly("note_poll"))
		b.Host("name=far&location=/far", "note_far")
		b.Host("name=theirs&session=theirs", "note_theirs")
		const path = "/mcp?search=1&session=s&location=/near"
		a := b.Agent(path, `{}`)
		testkit.Equal(t, search(t, a, "note"), []string{"app_note_read", "app_note_wipe"})

		for _, narrow := range []*testkit.Agent{b.Agent(path+"&tools=*_read", `{}`), scoped(t, b, path, `{"tools":["app_note_read"]}`)} {
			testkit.Equal(t, search(t, narrow, "note wipe"), []string{"app_note_read"})
			testkit.Equal(t, search(t, narrow, "patterns"), []string{})
			testkit.Equal(t, strings.Contains(string(definitions(t, narrow)), "wipe"), false)
			testkit.Equal(t, startTool(narrow, "bridge_call_tool", `{"name":"app_note_wipe"}`).Next().Error.Get("data", "ran").Text(), "no")
		}
		output(t, a, "bridge_call_tool", `{"name":"bridge_use_host","arguments":{"name":"app","instance":"old"}}`)
		testkit.Equal(t, search(t, a, "note"), []string{"app_note_old"})

		b.Host("name=theirs&session=others", "note_theirs")
		testkit.Equal(t, search(t, b.Sessionless("/mcp?search=1&tools=theirs_*"), "note"), []string{"theirs_note_theirs"})
	})
}

func TestChosenToolsStayListedBesideTheSearch(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=app", "read", "write", "wipe")
		a := b.Agent("/mcp?search=1&keep=app_w*,bridge_list_hosts&tools=app_read,app_write", `{}`)
		testkit.Equal(t, listedNames(t, a), "bridge_list_hosts "+searchTools+" app_write")
		testkit.Equal(t, listedNames(t, b.Agent("/mcp?search=1&dispatch=1&own=auto", `{}`)), searchTools)
	})
}

func TestBadSearchIsRefusedWithItsCause(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for path, cause := range map[string]string{
			"/mcp?search=maybe": "1 or 0",
			"/mcp?keep=a":       "needs search",
			"/mcp/app?search=1": "tools=app_*",
			"/mcp?search=1&keep=" + strings.Repeat("a,", relay.MaxGlobs):     "limit of 256",
			"/mcp?search=1&keep=" + strings.Repeat("a", relay.MaxGlobSize+1): "256 bytes",
		} {
			testkit.Failed(t, b.Sessionless(path).Do(wire.MethodListTools, `{}`), "bad_query", "no", cause)
		}
		testkit.Failed(t, b.Sessionless("/mcp").Call("bridge_search_tools").Next(), "unknown_tool", "no", "search=1")
		long := startTool(b.Sessionless("/mcp?search=1"), "bridge_search_tools", `{"query":"`+strings.Repeat("a", relay.MaxQuery+1)+`"}`)
		testkit.Contains(t, string(long.Next().Encode()), `"isError":true`, "limit of 1024 bytes")
	})
}

func TestSearchListStaysUnder3KBHoweverManyHostsThereAre(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?search=1", `{}`)
		description := func() string { return definitions(t, a).Items()[0].Get("description").Text() }
		testkit.Contains(t, description(), "No host is attached")
		b.Host("name=board&title=Sprint+board", "add_card", "move_card")
		testkit.Contains(t, description(), "\nboard: Sprint board; card, move; be brief")
		title := url.QueryEscape(strings.Repeat("<é>", 40)) // JSON makes each of these characters larger.
		for i := range 100 {
			b.Host(fmt.Sprintf("name=host-with-a-long-name%d&title=%s", i, title), "t")
			if size := len(definitions(t, a)); size >= 3000 {
				t.Fatalf("with %d hosts the list has %d bytes", i+2, size)
			}
			if i == 20 {
				testkit.Contains(t, description(), "name20: <é>", "…")
			}
		}
		testkit.Contains(t, description(), "more hosts)")
	})
}
