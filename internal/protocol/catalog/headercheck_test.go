package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestHeaderAnnotationsAreCheckedAsTheSpecificationAsks(t *testing.T) {
	const good = `{"type":"string","x-mcp-header":"Region"}`
	for properties, want := range map[string]string{
		`"a":` + good: "<nil>",
		`"a":{"type":"object","properties":{"b":` + good + `}}`:             "<nil>",
		`"a":{"type":["integer","null"],"x-mcp-header":"N"}`:                "<nil>",
		`"x-mcp-header":{"type":"object","default":{"x-mcp-header":"a b"}}`: "<nil>",
		`"a":{"type":"string","x-mcp-header":""}`:                           "not the name",
		`"a":{"type":"string","x-mcp-header":"A b"}`:                        "not the name",
		`"a":{"type":"string","x-mcp-header":"A\n"}`:                        "not the name",
		`"a":{"type":"string","x-mcp-header":"Région"}`:                     "not the name",
		`"a":{"type":"string","x-mcp-header":7}`:                            "not the name",
		`"a":` + good + `,"b":{"type":"string","x-mcp-header":"REGION"}`:    "twice",
		`"a":{"type":"number","x-mcp-header":"N"}`:                          "not a string",
		`"a":{"type":{},"x-mcp-header":"N"}`:                                "not a string",
		`"a":{"type":"null","x-mcp-header":"N"}`:                            "not a string",
		`"a":{"type":"array","items":` + good + `}`:                         "not reached",
		`"a":{"anyOf":[{"properties":{"b":` + good + `}}]}`:                 "not reached",
		`"a":{"$defs":{"default":` + good + `}}`:                            "not reached",
	} {
		tool := wire.Raw(`{"name":"t","inputSchema":{"type":"object","properties":{` + properties + `}}}`)
		got := fmt.Sprint(CheckHeaders(tool))
		if !strings.Contains(got, want) || want != "<nil>" && Headers(tool) != nil {
			t.Errorf("%s: got %s, want %s", properties, got, want)
		}
	}
}
