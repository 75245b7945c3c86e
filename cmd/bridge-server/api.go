package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// apiClient calls the HTTP API of a bridge that is running.
type apiClient struct {
	base, data, tenant string
	after              string   // The cursor of the next page of a list.
	url                *url.URL // The parsed base, which ask sets.
}

func (api *apiClient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&api.base, "bridge", dial.DefaultBridge, "the bridge's base `URL`")
	cmd.Flags().StringVar(&api.data, "data", "", "the `directory` of the token (default: mcpbridge in your config directory)")
	cmd.Flags().StringVar(&api.tenant, "tenant", "", "the `tenant`; only the bridge's own token can name another than its own")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("tenant") && api.tenant == "" { // An unset shell variable must not select the default tenant.
			return errors.New("--tenant needs a name")
		}
		return nil
	}
}

// ask sends body, unless it is nil, and reads the answer into result.
func (api *apiClient) ask(ctx context.Context, method, path string, body, result any) (err error) {
	if api.url, err = dial.ParseBridge(api.base); err != nil {
		return err
	}
	target, query, content := api.url.JoinPath(path), url.Values{}, []byte{}
	for key, value := range map[string]string{"tenant": api.tenant, "after": api.after} {
		if value != "" {
			query.Set(key, value)
		}
	}
	target.RawQuery = query.Encode()
	if body != nil {
		content = wire.Marshal(body)
	}
	ctx, cancel := context.WithTimeout(ctx, dial.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(content))
	if err != nil {
		return err
	}
	if request.Header, err = dial.Authorization(api.url, "", api.data); err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would turn a POST or a DELETE into a GET, whose success would pass for theirs.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the bridge at %s cannot be reached: %w", api.url, dial.WithoutURL(err))
	}
	defer response.Body.Close()
	answer := json.NewDecoder(io.LimitReader(response.Body, 64<<20))
	var failure struct {
		Error struct {
			Message string
			Data    struct{ Reason string }
		}
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return errors.New("the token is missing or wrong; set MCPBRIDGE_TOKEN, or give the server's --data")
	case response.StatusCode == http.StatusOK && answer.Decode(result) == nil:
		return nil
	case answer.Decode(&failure) == nil && failure.Error.Message != "" && failure.Error.Data.Reason != "no_route":
		return errors.New(failure.Error.Message)
	}
	return fmt.Errorf("%s answered HTTP %d; is that the bridge's base URL?", api.url, response.StatusCode)
}
