package faults

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// statelessMeta describes an agent of the stateless revision.
var statelessMeta = fmt.Sprintf(`%q:%q,%q:{"elicitation":{"form":{}}},%q:"info"`,
	wire.MetaVersion, wire.Stateless, wire.MetaCapabilities, wire.MetaLogLevel)

// endpoint is where an agent sends its requests.
type endpoint struct {
	client *http.Client
	url    string
}

// send makes one HTTP request. The MCP session may be empty.
func (e endpoint) send(ctx context.Context, method, session, body string, headers ...string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, e.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	headers = append(headers, "Authorization", "Bearer "+token, "Content-Type", mcphttp.JSON,
		"Accept", mcphttp.JSON+", "+mcphttp.EventStream, mcphttp.SessionID, session)
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			r.Header.Set(headers[i], headers[i+1])
		}
	}
	if strings.Contains(body, wire.MetaVersion) {
		m, err := wire.Parse([]byte(body))
		if err != nil {
			return nil, err
		}
		r.Header.Set(mcphttp.Version, wire.Stateless)
		mcphttp.Set(r.Header, mcphttp.Standard(m))
	}
	return e.client.Do(r)
}

// reply is what came of a request, besides its messages.
type reply struct {
	status  int
	session string
	lastID  string // of the last whole event
}

// exchange makes a request, and passes on each message that comes back. The error is nil only if the
// bridge ended its response properly.
func (e endpoint) exchange(ctx context.Context, method, session, body string, each func(wire.Raw), headers ...string) (reply, error) {
	response, err := e.send(ctx, method, session, body, headers...)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	got := reply{status: response.StatusCode, session: response.Header.Get(mcphttp.SessionID)}
	if response.Header.Get("Content-Type") != mcphttp.EventStream {
		whole, err := io.ReadAll(response.Body)
		if err == nil && len(whole) > 0 {
			each(whole)
		}
		return got, err
	}
	var id, data []byte
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return got, nil
		}
		if err != nil {
			return got, err
		}
		switch field, value, _ := bytes.Cut(line[:len(line)-1], []byte(": ")); {
		case string(field) == "id":
			id = value
		case string(field) == "data":
			data = value
		case len(line) == 1:
			if len(id) > 0 {
				got.lastID = string(id)
			}
			if len(data) > 0 {
				each(data)
			}
			id, data = nil, nil
		}
	}
}

// post returns the last message that comes back, if any.
func (e endpoint) post(ctx context.Context, session, body string) (last wire.Raw, got reply, err error) {
	got, err = e.exchange(ctx, http.MethodPost, session, body, func(m wire.Raw) { last = m })
	return last, got, err
}
