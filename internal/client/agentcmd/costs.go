package agentcmd

import (
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// costsByHost says what each host adds to a list of the shared endpoint. The bridge's own tools count as a host.
func costsByHost(tools []wire.Raw) map[string]catalog.Cost {
	costs := map[string]catalog.Cost{}
	for _, tool := range tools {
		host, _, _ := catalog.SplitName(tool.Get("name").Text())
		cost := costs[host]
		cost.Add(tool)
		costs[host] = cost
	}
	return costs
}

// printCosts writes to standard error, so that a script still reads one tool a line from standard output.
func (p Printer) printCosts(tools []wire.Raw) error {
	table := tabwriter.NewWriter(p.Err, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(cells ...any) { _, _ = fmt.Fprintf(table, "%v\t%v\t%v\t%v\t\n", cells...) } // Flush reports an error.
	_, _ = fmt.Fprintln(table)
	row("host", "tools", "bytes", "tokens (estimate)")
	costs := costsByHost(tools)
	for _, host := range slices.Sorted(maps.Keys(costs)) {
		row(summary(host, 64), costs[host].Tools, costs[host].Bytes, costs[host].Tokens)
	}
	var total catalog.Cost
	for _, tool := range tools {
		total.Add(tool)
	}
	row("in all", total.Tools, total.Bytes, total.Tokens)
	return table.Flush()
}
