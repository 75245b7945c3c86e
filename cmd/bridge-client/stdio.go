package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/client/stdioproxy"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

func stdioCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	var start bool
	var waking waking
	cmd := &cobra.Command{
		Use: "stdio", Short: "Serve the bridge's /mcp to an agent on standard input and output", Args: cobra.NoArgs,
		Long: "Serve the bridge's /mcp to an agent on standard input and output. Each conversation gets a session of its\n" +
			"own, and the agent stays connected while the bridge is down. The command connect puts it in an agent's config.\n" +
			"For an agent that connect does not know, add it as a server yourself:\n\n" +
			`  {"mcpServers": {"bridge": {"command": "bridge-client", "args": ["stdio", "--start", "--project"]}}}`,
		Example: "  bridge-client stdio --project\n  bridge-client stdio --tools 'fs_read_*,fs_list_*'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := a.proxyOptions()
			if err == nil {
				options.Wake, err = waking.options(a)
			}
			if err == nil && start {
				options.Start, err = starter(options.Bridge, a.data)
			}
			if err != nil {
				return err
			}
			return serveStdio(cmd.Context(), options)
		},
	}
	a.toolFlags(cmd)
	a.shown.addFlags(cmd)
	waking.addFlags(cmd)
	cmd.Flags().BoolVar(&a.dispatch, "dispatch", false, "add bridge_list_tools and bridge_call_tool")
	cmd.Flags().BoolVar(&start, "start", false, "start a bridge in the background when the agent needs one and none is running")
	return cmd
}

// serveStdio runs the proxy on standard input and output.
func serveStdio(ctx context.Context, options stdioproxy.Options) error {
	// Each conversation has a proxy of its own, so its memory counts for more than a few collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	input := os.Stdin
	if polled, restore := stdio.Poll(os.Stdin, os.Stdout, os.Stderr); polled != nil {
		defer restore()
		input = polled
		// A call passes from one goroutine to the next, and waking a second thread costs more than it gains.
		// An input that blocks needs that thread.
		if os.Getenv("GOMAXPROCS") == "" {
			runtime.GOMAXPROCS(1)
		}
	}
	return stdioproxy.Serve(ctx, stdio.New(input, os.Stdout, options.Limit), options)
}

// starter returns a function that has the background bridge started.
func starter(base *url.URL, data string) (func(context.Context) error, error) {
	_, notLocal := background.Address(base)
	local, noData := background.In(data)
	if err := cmp.Or(notLocal, noData); err != nil {
		return nil, fmt.Errorf("--start: %w", err)
	}
	return func(ctx context.Context) error { return local.Request(ctx, base) }, nil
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
	options.FindToken = func() (string, error) { return tokenfile.Find(bridge.Hostname(), a.data) }
	switch {
	case a.shown.searches() && a.host != "":
		return options, errors.New("--search cannot go with --host; to search one host, give --tools '" + a.host + "_*'")
	case a.shown.searches():
		options.OfflineTools = stdioproxy.SearchTools
	case a.dispatch && a.host == "":
		options.OfflineTools = stdioproxy.DispatchTools
	}
	return options, nil
}
