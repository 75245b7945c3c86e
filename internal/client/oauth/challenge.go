package oauth

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"regexp"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// challenge is what a server's WWW-Authenticate header says about logging in.
type challenge struct {
	metadataURL string
	scopes      []string
}

var challengeParam = regexp.MustCompile(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))`)

// parseChallenge picks out the parameters that we use. Real headers have empty values and lack
// commas, so it does not insist on the grammar.
func parseChallenge(header string) (c challenge) {
	for _, param := range challengeParam.FindAllStringSubmatch(header, -1) {
		value := strings.ReplaceAll(param[2], `\`, "") + param[3]
		switch strings.ToLower(param[1]) {
		case "resource_metadata":
			c.metadataURL = value
		case "scope":
			c.scopes = strings.Fields(value)
		}
	}
	return c
}

// askServer sends the server requests with no token, to be told where to log in. If none is refused,
// the challenge is empty: some servers ask for a login only at a call.
func (a *Account) askServer(ctx context.Context, header http.Header) (challenge, error) {
	header = maps.Clone(header)
	if header == nil {
		header = http.Header{}
	}
	header.Set("Content-Type", mcphttp.JSON)
	header.Set("Accept", mcphttp.JSON+", "+mcphttp.EventStream)
	status, answer, err := a.knock(ctx, http.MethodPost, header, wire.New(wire.MethodInitialize, rpc.Hello(wire.Stateful, nil)))
	switch {
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed: // An SSE server takes only a GET.
		_, answer, err = a.knock(ctx, http.MethodGet, header, nil)
	case status/100 == 2: // Anyone may open a session, but perhaps not list the tools.
		if id := answer.Get(mcphttp.SessionID); id != "" {
			header.Set(mcphttp.SessionID, id)
			defer func() { _, _, _ = a.knock(ctx, http.MethodDelete, header, nil) }() // The session may as well expire.
		}
		_, answer, _ = a.knock(ctx, http.MethodPost, header, wire.New(wire.MethodListTools, nil))
	}
	return parseChallenge(strings.Join(answer.Values("WWW-Authenticate"), ", ")), err
}

// knock sends the server one request, whose message may be nil, and returns the head of the response.
// The user's headers go along, so it follows redirects only within the server's origin.
func (a *Account) knock(ctx context.Context, method string, header http.Header, m *wire.Message) (int, http.Header, error) {
	var body []byte
	if m != nil {
		body = m.WithID(wire.Int(1)).Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, a.server.String(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = header.Clone()
	client := *a.client
	client.CheckRedirect = func(next *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects || mcphttp.Origin(next.URL) != mcphttp.Origin(a.server) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	_ = response.Body.Close()
	return response.StatusCode, response.Header, nil
}
