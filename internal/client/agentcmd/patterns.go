package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Patterns uses the bridge's pattern tools. It opens no MCP session, because a pattern would belong to
// that session, and neither the next command nor [Watch] could see it.
type Patterns struct {
	Printer
	Socket wire.Socket // it is the caller's to close
	Limit  int
}

// call prints a tool's result as JSON if that is asked for, and otherwise what describe makes of it.
func (p Patterns) call(ctx context.Context, tool string, arguments wire.Raw, describe func(wire.Raw) []string) error {
	result, err := ask(ctx, p.Socket, p.Limit, wire.MethodCallTool, wire.Object{}.WithText("name", tool).With("arguments", arguments))
	switch {
	case err != nil:
		return err
	case result.Get("isError").IsTrue():
		blocks := append(result.Get("content").Items(), nil)
		return errors.New(blocks[0].Get("text").Text()) // a further block has the grammar, for a model
	case p.JSON:
		return p.printJSON(result.Get("structuredContent"))
	default:
		return p.table(describe(result.Get("structuredContent")))
	}
}

// ask returns the result of one request outside any session. If ctx ends, it closes socket.
func ask(ctx context.Context, socket wire.Socket, limit int, method string, params wire.Object) (wire.Object, error) {
	defer context.AfterFunc(ctx, func() { _ = socket.Close(wire.CloseNormal, "") })()
	bridge := &rpc.Server{Revision: wire.Stateless}
	if err := socket.Write(bridge.Request(method, params).WithID(wire.Int(1)).Encode()); err != nil {
		return nil, err
	}
	for {
		switch m, bad, err := wire.Receive(socket, limit); {
		case bad != nil:
			return nil, bad
		case err != nil:
			return nil, errors.Join(context.Cause(ctx), err)
		case m.IsResponse():
			return m.Body, m.Err()
		}
	}
}

func (p Printer) table(rows []string) error {
	table := tabwriter.NewWriter(p.Out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.TrimRight(row, "\t")) // Flush reports it
	}
	return table.Flush()
}

// row keeps each cell on one line and in its column, whatever a host has put in it.
func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = summary(cell, 400)
	}
	return strings.Join(cells, "\t")
}

func joinItems(list wire.Raw, separator string, text func(wire.Raw) string) string {
	var texts []string
	for _, item := range list.Items() {
		texts = append(texts, text(item))
	}
	return strings.Join(texts, separator)
}

func named(name string) wire.Raw { return wire.Object{}.WithText("name", name).Raw() }

// Create creates a pattern.
func (p Patterns) Create(ctx context.Context, document wire.Raw) error {
	return p.call(ctx, "bridge_create_pattern", document, func(created wire.Raw) []string {
		line := created.Get("name").Text() + " is " + created.Get("state").Text()
		if waiting := waitingFor(created); waiting != "" {
			line += ", and " + waiting
		}
		return []string{row(line)}
	})
}

// Delete deletes a pattern.
func (p Patterns) Delete(ctx context.Context, name string) error {
	return p.call(ctx, "bridge_delete_pattern", named(name), func(wire.Raw) []string { return []string{row(name + " is deleted")} })
}

// List prints the session's patterns.
func (p Patterns) List(ctx context.Context) error {
	return p.call(ctx, "bridge_list_patterns", wire.Empty, func(result wire.Raw) (rows []string) {
		for _, pattern := range result.Get("patterns").Items() {
			rows = append(rows, patternRow(pattern))
		}
		return rows
	})
}

// Show prints how a pattern stands.
func (p Patterns) Show(ctx context.Context, name string) error {
	return p.call(ctx, "bridge_inspect_pattern", named(name), func(detail wire.Raw) []string {
		rows := []string{patternRow(detail), ""}
		for _, source := range detail.Get("sources").Items() {
			state := "not connected"
			if source.Get("connected").IsTrue() {
				state = "connected"
			}
			rows = append(rows, row("source", source.Get("event").Text(), fmt.Sprintf("%s, covered until %s, revision %s %s",
				state, source.Get("coveredUntil").Text(), source.Get("completenessRevision"), source.Get("problem").Text())))
			for _, gap := range source.Get("gaps").Items() {
				if gap.Get("from").Exists() && !gap.Get("repaired").IsTrue() {
					about := fmt.Sprintf("%s from %s to %s", gap.Get("cause").Text(), gap.Get("from").Text(), gap.Get("to").Text())
					rows = append(rows, row("gap", gap.Get("id").Text(), about))
				}
			}
		}
		outcomes := detail.Get("outcomes").Items()
		slices.Reverse(outcomes)
		return append(rows, outcomeRows(append(outcomes, detail.Get("pending").Items()...))...)
	})
}

// DryRun prints what a pattern would have found since a span before now, or a time.
func (p Patterns) DryRun(ctx context.Context, document wire.Raw, since string) error {
	arguments := wire.Object{}.With("pattern", document).WithText("since", since).Raw()
	return p.call(ctx, "bridge_dry_run_pattern", arguments, func(found wire.Raw) []string {
		rows := []string{row(fmt.Sprintf("%s: %s in %s events", document.Get("name").Text(), counts(found), found.Get("eventsRead")))}
		for _, warning := range found.Get("warnings").Items() {
			rows = append(rows, row(warning.Text()))
		}
		return append(rows, outcomeRows(append(found.Get("outcomes").Items(), found.Get("pending").Items()...))...)
	})
}

func counts(of wire.Raw) string {
	text := fmt.Sprintf("%s matched, %s inconclusive", of.Get("counts", "matched"), of.Get("counts", "inconclusive"))
	if n, _ := of.Get("counts", "budget_exceeded").Int(); n > 0 {
		text += fmt.Sprintf(", %d over budget", n)
	}
	return text
}

func patternRow(pattern wire.Raw) string {
	note := cmp.Or(pattern.Get("problem").Text(), waitingFor(pattern))
	return row(pattern.Get("name").Text(), pattern.Get("state").Text(), counts(pattern), note)
}

// waitingFor says which of a pattern's event types nothing has offered yet, if any.
func waitingFor(pattern wire.Raw) string {
	events := joinItems(pattern.Get("waitingFor"), ", ", wire.Raw.Text)
	if events == "" {
		return ""
	}
	return "waits for a host or sender of " + events
}

func outcomeRows(outcomes []wire.Raw) (rows []string) {
	for _, o := range outcomes {
		evidence := joinItems(o.Get("events"), ", ", func(e wire.Raw) string { return e.Get("name").Text() + " " + e.Get("eventId").Text() })
		rows = append(rows, row(o.Get("outcome").Text(), o.Get("start").Text(), string(o.Get("key"))+" "+evidence))
		for _, d := range o.Get("doubts").Items() {
			rows = append(rows, row("", "", fmt.Sprintf("%s: %s from %s to %s %s",
				d.Get("name").Text(), d.Get("cause").Text(), d.Get("start").Text(), d.Get("end").Text(), d.Get("detail").Text())))
		}
	}
	return rows
}
