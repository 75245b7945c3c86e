package relay_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// ofHosts leaves the bridge's own tools out of a list.
func ofHosts(list wire.Raw) wire.Raw {
	return wire.Array(slices.DeleteFunc(list.Items(), func(e wire.Raw) bool { return strings.HasPrefix(e.Get("name").Text(), "bridge_") }))
}

func TestPagedListIsReadWholeAndRefreshedOnChange(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Scripted("name=app", testkit.Script{PageSize: 2, Lists: map[string][]string{"tools": {"a", "b", "c", "d", "e"}}})
		a, direct := b.Agent("/mcp", `{}`), b.Agent("/mcp/app", `{}`)
		testkit.Equal(t, a.Tools(), []string{"app_a", "app_b", "app_c", "app_d", "app_e"})
		testkit.Equal(t, testkit.Texts(direct.Do("tools/list", `{"cursor":"4"}`).Body.Get("tools"), "name"), []string{"e"})
		testkit.Failed(t, a.Do("tools/list", `{"cursor":"4"}`), "invalid_params", "no", "cursor")

		streams := []*testkit.Stream{a.Get(""), direct.Get("")}
		for kind, entry := range map[catalog.Kind]string{
			catalog.Tools: "f", catalog.Prompts: `{"name":"p"}`,
			catalog.Resources: `{"name":"r","uri":"a://b"}`, catalog.Templates: `{"name":"r","uriTemplate":"a://{b}"}`,
		} {
			h.Change(kind, entry)
			for _, s := range streams {
				s.Expect(catalog.ChangeMethod(kind.Capability))
			}
			testkit.Equal(t, len(ofHosts(a.Do(kind.Method, `{}`).Body.Get(kind.Field)).Items()), 1)
		}
	})
}

func TestLargeSharedListComesInPages(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		tool := `{"name":"t","inputSchema":{"type":"object"},"description":"` + strings.Repeat("x", relay.PageSize/2) + `"}`
		b.Host("name=a", tool)
		b.Host("name=b", tool)
		a := b.Agent("/mcp", `{}`)
		first := a.Do("tools/list", `{}`).Body
		last := a.Do("tools/list", `{"cursor":%s}`, first.Get("nextCursor")).Body
		testkit.Equal(t, testkit.Texts(ofHosts(first.Get("tools")), "name"), []string{"a_t"})
		testkit.Equal(t, testkit.Texts(last.Get("tools"), "name"), []string{"b_t"})
		testkit.Equal(t, last.Get("nextCursor"), nil)
	})
}

func TestOddNamesBecomeSafeDistinctAndRouteBack(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		long := strings.Repeat("x", 59)
		toolsByHost := map[string][]string{"my-app": {"a/b", "a.b", "a_b", "größe"}, strings.Repeat("h", 30): {long + "1", long + "2"}}
		for host, tools := range toolsByHost {
			h, a := b.Host("name="+host, tools...), b.Agent("/mcp?tools="+host+"_*", `{}`)
			names := a.Tools()
			testkit.Equal(t, len(names), len(tools))
			for i, name := range names {
				if !regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`).MatchString("mcp__bridge__" + name) {
					t.Errorf("an agent cannot use the name %q", name)
				}
				testkit.Equal(t, h.Serve(a.Call(name)).Body.Get("name").Text(), tools[i])
			}
		}
		// Permissions are granted by name, so this may never change.
		testkit.Equal(t, b.Agent("/mcp?tools=my-app_*", `{}`).Tools()[:3], []string{"my-app_a_b_c14cddc0", "my-app_a_b_2e7336dc", "my-app_a_b"})
	})
}

func TestToolArrivesUnchangedButForItsName(t *testing.T) {
	const rest = `"inputSchema":{"type":"object","$defs":{"n":{"type":"integer","maximum":9007199254740993}},` +
		`"properties":{"a":{"$ref":"#/$defs/n"}},"additionalProperties":false},"x-own":[1.50],` +
		`"outputSchema":{"type":"object"},"annotations":{"readOnlyHint":true},"_meta":{"k":null}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=app", `{"name":"t",`+rest)
		testkit.Equal(t, string(ofHosts(b.Agent("/mcp", `{}`).Do("tools/list", `{}`).Body.Get("tools")).Items()[0]), `{"name":"app_t",`+rest)
		testkit.Equal(t, string(b.Agent("/mcp/app", `{}`).Do("tools/list", `{}`).Body.Get("tools").Items()[0]), `{"name":"t",`+rest)
	})
}

func TestBrokenToolIsWithheldAloneAndItsHostIsTold(t *testing.T) {
	for why, rest := range map[string]string{
		`"type":"object"`:   `"inputSchema":{"type":"string"}`,
		"wrong type":        `"inputSchema":{"type":"object"},"description":7`,
		"points at nothing": `"inputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/gone"}}}`,
		"is not a type":     `"inputSchema":{"type":"object","properties":{"a":{"type":"text"}}}`,
		"list of names":     `"inputSchema":{"type":"object","required":true}`,
	} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Host("name=app", "before", `{"name":"bad",`+rest+`}`, "after")
			told := h.Expect(wire.MethodWithheld).Body
			testkit.Equal(t, told.Get("name").Text(), "bad")
			testkit.Contains(t, told.Get("reason").Text(), why)
			a := b.Agent("/mcp", `{}`)
			testkit.Equal(t, a.Tools(), []string{"app_before", "app_after"})
			testkit.Equal(t, b.Agent("/mcp/app", `{}`).Tools(), []string{"before", "after"})
			testkit.Failed(t, a.Call("app_bad").Next(), "unknown_tool", "no", "withheld", why)
			h.Serve(a.Call("app_after"))
		})
	}
}

func TestAnnouncedCapabilitiesAreTrue(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		const hello = `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}`
		shared := b.Sessionless("/mcp").Do("initialize", hello).Body
		testkit.Equal(t, shared.Get("protocolVersion").Text(), "2025-06-18")
		a := b.Agent("/mcp", `{}`)
		for _, kind := range catalog.Kinds {
			testkit.JSON(t, shared.Get("capabilities", kind.Capability, "listChanged"), `true`)
			testkit.Equal(t, a.Do(kind.Method, `{}`).Body.Get(kind.Field).IsArray(), true)
		}
		testkit.JSON(t, a.Do("tasks/list", `{}`).Payload(), `{"tasks":[]}`)
		testkit.Failed(t, b.Sessionless("/mcp/app").Do("initialize", hello), "not_connected", "no", `"app"`)

		b.Scripted(
			"name=app",
			testkit.Script{
				Capabilities: `{"prompts":{},"tasks":{"list":{}},"experimental":{"x":{}}}`,
				Lists:        map[string][]string{"prompts": {`{"name":"p"}`}},
			},
		)
		testkit.JSON(t, b.Sessionless("/mcp/app").Do("initialize", hello).Payload(), `{"protocolVersion":"2025-06-18","instructions":"be brief",
			"capabilities":{"prompts":{},"tasks":{"list":{}},"experimental":{"x":{}}},"serverInfo":{"name":"scripted","version":"1"}}`)
		testkit.JSON(
			t,
			b.Stateless("/mcp/app", `{}`).Do("server/discover", `{}`).Body.Get("capabilities"),
			`{"prompts":{},"experimental":{"x":{}}}`,
		)
		testkit.JSON(t, a.Do("completion/complete", `{"ref":{"type":"ref/prompt","name":"app_p"}}`).Payload(), `{"completion":{"values":[]}}`)
	})
}
