package agentcmd

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Sessions prints the live conversations of the bridge at a base URL. The options say how to reach it.
func (p Printer) Sessions(ctx context.Context, bridge *url.URL, options httpconn.Options) error {
	list, err := API{bridge, options}.get(ctx, "sessions")
	if err != nil {
		return err
	}
	if p.JSON {
		return p.printJSON(list)
	}
	if list.Get("incomplete").IsTrue() {
		_, _ = fmt.Fprintln(p.Err, "A node of the cluster did not answer, so some may be missing.")
	}
	sessions := list.Get("sessions").Items()
	if len(sessions) == 0 {
		return p.print("No conversation is live.\n")
	}
	rows := []string{row("SESSION", "AGENT", "DIRECTORY", "LAST CALL", "PINS")}
	for _, s := range sessions {
		id := s.Get("session").Text()
		if s.Get("shared").IsTrue() {
			id += " (shared)"
		}
		pins := joinItems(s.Get("pins"), " ", func(pin wire.Raw) string { return pin.Get("host").Text() + "=" + pin.Get("instance").Text() })
		rows = append(rows, row(id, cmp.Or(s.Get("agent").Text(), "-"), cmp.Or(s.Get("directory").Text(), "-"), lastCall(s), cmp.Or(pins, "-")))
	}
	return p.table(rows)
}

func lastCall(session wire.Raw) string {
	at, err := time.Parse(time.RFC3339, session.Get("lastCall").Text())
	if err != nil {
		return "-"
	}
	return fmt.Sprintf("%s, %v ago", session.Get("lastTool").Text(), max(0, time.Since(at)).Round(time.Second))
}
