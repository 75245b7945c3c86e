package catalog

import (
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxHeaderDepth is how deep in the arguments x-mcp-header is looked for.
const maxHeaderDepth = 16

// Header ties an argument of a tool to the HTTP header that repeats it.
type Header struct {
	Name string   // the header's name after "Mcp-Param-"
	Path []string // where the value stands in the arguments
}

// Headers finds the x-mcp-header annotations of a tool. If any is invalid there are none, since no
// agent could be asked to send it.
func Headers(tool wire.Raw) []Header {
	if CheckHeaders(tool) != nil {
		return nil
	}
	return headersIn(tool.Get("inputSchema"), nil)
}

func headersIn(schema wire.Raw, path []string) []Header {
	if len(path) == maxHeaderDepth {
		return nil
	}
	var headers []Header
	for _, property := range schema.Get("properties").Object() {
		path := append(slices.Clip(path), property.Key)
		if name := property.Value.Get("x-mcp-header").Text(); name != "" {
			headers = append(headers, Header{name, path})
		}
		headers = append(headers, headersIn(property.Value, path)...)
	}
	return headers
}
