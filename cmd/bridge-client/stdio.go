package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/client/stdioproxy"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

func stdioCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "stdio", Short: "Serve the bridge's /mcp to an agent on standard input and output", Args: cobra.NoArgs,
		Long: "Serve the bridge's /mcp to an agent on standard input and output. Each conversation gets a session of its\n" +
			"own, and the agent stays connected while the bridge is down. Put it in the agent's config as a server:\n\n" +
			`  {"mcpServers": {"bridge": {"command": "bridge-client", "args": ["stdio", "--project"]}}}`,
		Example: "  bridge-client stdio --project\n  bridge-client stdio --tools 'fs_read_*,fs_list_*'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := a.proxyOptions()
			if err != nil {
				return err
			}
			return stdioproxy.Serve(cmd.Context(), stdio.New(os.Stdin, os.Stdout, a.limit()), options)
		},
	}
	a.toolFlags(cmd)
	a.shown.addFlags(cmd)
	cmd.Flags().BoolVar(&a.dispatch, "dispatch", false, "add bridge_list_tools and bridge_call_tool")
	return cmd
}

func (a *agent) proxyOptions() (stdioproxy.Options, error) {
	bridge, badBridge := dial.ParseBridge(a.bridge)
	endpoint, badEndpoint := a.endpoint()
	if err := cmp.Or(badBridge, badEndpoint); err != nil {
		return stdioproxy.Options{}, err
	}
	// The directory is only for the list of conversations, so one that the bridge would refuse is left out.
	if dir, err := os.Getwd(); err == nil && ident.CheckLocation(dir) == nil {
		query := endpoint.URL.Query()
		query.Set("directory", dir)
		endpoint.URL.RawQuery = query.Encode()
	}
	options := stdioproxy.Options{Options: endpoint, Bridge: bridge}
	if a.dispatch && a.host == "" {
		options.OfflineTools = stdioproxy.DispatchTools
	}
	return options, nil
}
