package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// apiClient calls the HTTP API of a bridge that is running.
type apiClient struct {
	base, data, tenant string
	config             string   // The bridge's config file, if any.
	publicURL          string   // What that file gives as the public address.
	after              string   // The cursor of the next page of a list.
	url                *url.URL // The parsed base, which ask sets.
}

func (api *apiClient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&api.base, "bridge", dial.DefaultBridge, "the bridge's base `URL`")
	cmd.Flags().StringVar(&api.data, "data", "", "the `directory` of the token (default: mcpbridge in your config directory)")
	cmd.Flags().StringVar(&api.tenant, "tenant", "", "the `tenant`; only the bridge's own token can name another than its own")
	cmd.Flags().StringVar(&api.config, "config", "", "the bridge's config `file`, in place of --bridge and --data")
	cli.SetVariable(cmd.Flags().Lookup("config"), configVariable)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("tenant") && api.tenant == "" { // An unset shell variable must not select the default tenant.
			return errors.New("--tenant needs a name")
		}
		return api.readConfig(cmd.Flags())
	}
}

// readConfig takes the bridge's address and data directory from its config file, unless flags or variables give them.
func (api *apiClient) readConfig(given *pflag.FlagSet) error {
	if api.config == "" {
		return nil
	}
	s := new(settings)
	flags := s.command().Flags()
	if err := cli.FromEnvironment(flags, "listen", "public-url", "tls-cert"); err != nil {
		return err
	}
	if err := configFormat(flags, map[string]*attach.Limits{}).Load(api.config); err != nil {
		return err
	}
	api.data, api.publicURL = cmp.Or(api.data, s.data), s.bridge.PublicURL
	if given.Changed("bridge") {
		return nil
	}
	hostname, port, err := net.SplitHostPort(s.listen)
	if err != nil {
		return fmt.Errorf("%s: listen: %w", api.config, err)
	}
	if hostname == "" || net.ParseIP(hostname).IsUnspecified() {
		hostname = "127.0.0.1"
	}
	api.base = s.scheme() + net.JoinHostPort(hostname, port)
	if s.tlsCert != "" { // The certificate is only valid for the public name.
		api.base = cmp.Or(api.publicURL, api.base)
	}
	return nil
}

// address returns the base URL at which others reach the bridge, as far as it is known.
func (api *apiClient) address() string {
	base, _, _ := strings.Cut(api.url.String(), "?")
	return strings.TrimRight(cmp.Or(api.publicURL, base), "/")
}

// ask sends body, unless it is nil, and reads the answer into result.
func (api *apiClient) ask(ctx context.Context, method, path string, body, result any) (err error) {
	api.url, err = dial.ParseBridge(api.base)
	if err != nil {
		return err
	}
	target, query, content := api.url.JoinPath(path), url.Values{}, []byte{}
	for key, value := range map[string]string{"tenant": api.tenant, "after": api.after} {
		if value != "" {
			query.Set(key, value)
		}
	}
	target.RawQuery = dial.Query(api.url, query)
	if body != nil {
		content = wire.Marshal(body)
	}
	ctx, cancel := context.WithTimeout(ctx, dial.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header, err = dial.Authorization(api.url, "", api.data)
	if err != nil {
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
	case answer.Decode(&failure) == nil && failure.Error.Message != "" && failure.Error.Data.Reason != wire.ReasonNoRoute:
		return errors.New(failure.Error.Message)
	}
	return fmt.Errorf("%s answered HTTP %d; is that the bridge's base URL?", api.url, response.StatusCode)
}
