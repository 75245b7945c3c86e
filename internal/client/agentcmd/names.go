package agentcmd

import (
	"context"
	"regexp"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Listing is a kind of thing whose names a shell can complete.
type Listing struct{ method, tool, key string }

// The listings.
var (
	ToolNames    = Listing{method: wire.MethodListTools, key: "tools"}
	EventNames   = Listing{method: wire.MethodListEvents, key: "events"}
	HostNames    = Listing{wire.MethodCallTool, "bridge_list_hosts", "hosts"}
	PatternNames = Listing{wire.MethodCallTool, "bridge_list_patterns", "patterns"}
)

// Hosts write these names and descriptions, and completion scripts expand what they are given.
var (
	plainName = regexp.MustCompile(`^\w[\w./-]*$`)
	notProse  = regexp.MustCompile(`[^\pL\pN .,_/-]`)
)

// Complete returns the names on the first page, each with a tab and the start of its description if
// it has one. A name that a shell might act on is left out.
func (l Listing) Complete(ctx context.Context, socket wire.Socket, limit int) (names []string, err error) {
	result, err := ask(ctx, socket, limit, l.method, wire.Object{}.WithText("name", l.tool))
	if l.tool != "" {
		result = result.Get("structuredContent").Object()
	}
	for _, entry := range result.Get(l.key).Items() {
		if name := entry.Get("name").Text(); plainName.MatchString(name) {
			if about := summary(notProse.ReplaceAllString(entry.Get("description").Text(), " "), 60); about != "" {
				name += "\t" + about
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
