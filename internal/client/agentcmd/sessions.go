package agentcmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Sessions prints the live conversations of the bridge at a base URL. The options say how to reach it.
func (p Printer) Sessions(ctx context.Context, bridge *url.URL, options httpconn.Options) error {
	list, err := get(ctx, bridge.JoinPath("api", "sessions"), options)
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

// get returns the JSON object that a route of the bridge's API answers with.
func get(ctx context.Context, route *url.URL, options httpconn.Options) (wire.Raw, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, route.String(), nil)
	if err != nil {
		return nil, err
	}
	if request.Header, err = options.Header(); err != nil {
		return nil, err
	}
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Transport: options.Transport, Timeout: dial.Timeout, CheckRedirect: noRedirect}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reached: %w", options.Peer, dial.WithoutURL(err))
	}
	defer response.Body.Close()
	body, err := wire.ReadFrame(response.Body, options.Limit)
	if err != nil {
		return nil, fmt.Errorf("the answer of %s cannot be read: %w", options.Peer, err)
	}
	var answer wire.Raw
	_ = json.Unmarshal(body, &answer) // a page that is no JSON gets the last error below
	switch message := answer.Get("error", "message").Text(); {
	case response.StatusCode == http.StatusOK && answer.IsObject():
		return answer, nil
	case message != "" && response.StatusCode != http.StatusNotFound:
		return nil, fmt.Errorf("%s has refused: %s", options.Peer, message)
	}
	return nil, fmt.Errorf("%s answered HTTP %d; is that the base URL of a bridge of this version?", options.Peer, response.StatusCode)
}
