package agentcmd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// API is the routes under /api of the bridge at a base URL. The options say how to reach it.
type API struct {
	Bridge  *url.URL
	Options httpconn.Options
}

// apiRequest is one request to such a route.
type apiRequest struct {
	method string
	path   []string // the segments after /api
	query  url.Values
	body   wire.Raw
	key    string // its Idempotency-Key, if any
}

// passing marks a failure that may be over by the next try.
type passing struct{ error }

func (api API) get(ctx context.Context, route string) (wire.Raw, error) {
	return api.once(ctx, apiRequest{method: http.MethodGet, path: []string{route}})
}

// once is [API.do] on a connection of its own.
func (api API) once(ctx context.Context, r apiRequest) (wire.Raw, error) {
	client := api.client()
	defer client.CloseIdleConnections()
	return api.do(ctx, client, r)
}

func (api API) client() *http.Client {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: api.Options.Transport, Timeout: dial.Timeout, CheckRedirect: noRedirect}
}

// do returns the JSON object that the bridge answers with.
func (api API) do(ctx context.Context, client *http.Client, r apiRequest) (wire.Raw, error) {
	route, peer := api.Bridge.JoinPath("api"), api.Options.Peer
	for _, segment := range r.path {
		route = route.JoinPath(url.PathEscape(segment))
	}
	route.RawQuery = dial.Query(api.Bridge, r.query)
	request, err := http.NewRequestWithContext(ctx, r.method, route.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	header, err := api.Options.Header()
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	if r.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if r.key != "" {
		request.Header.Set("Idempotency-Key", r.key)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, passing{fmt.Errorf("%s cannot be reached: %w", peer, dial.WithoutURL(err))}
	}
	defer response.Body.Close()
	body, err := wire.ReadFrame(response.Body, api.Options.Limit)
	if err != nil {
		return nil, passing{fmt.Errorf("the answer of %s cannot be read: %w", peer, err)}
	}
	var answer wire.Raw
	_ = json.Unmarshal(body, &answer) // a page that is no JSON gets the last error below
	status, message, reason := response.StatusCode, answer.Get("error", "message").Text(), answer.Get("error", "data", "reason").Text()
	switch {
	case status == http.StatusOK && answer.IsObject():
		return answer, nil
	case message != "" && (status != http.StatusNotFound || reason == wire.ReasonUnknownEvent):
		err = fmt.Errorf("%s has refused: %s", peer, message)
	default:
		err = fmt.Errorf("%s answered HTTP %d; is that the base URL of a bridge of this version?", peer, status)
	}
	// A limit on how many there may be of something is "busy", and waiting does not cure that.
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests && reason != wire.ReasonBusy {
		return nil, passing{err}
	}
	return nil, err
}
