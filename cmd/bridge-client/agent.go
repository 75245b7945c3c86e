package main

import (
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// agent holds the flags of the commands that act as an agent.
type agent struct {
	*common
	host, session  string
	tools          []string
	dispatch, json bool
}

// viewFlags adds the flags that choose what the agent sees.
func (a *agent) viewFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&a.host, "host", "", "use only the host of this `name`, with its names untouched")
	f.StringVar(&a.session, "session", "", "the `session` to act in")
	completeFlag(cmd, "host", a.names(agentcmd.HostNames))
}

// command gives cmd the flags of an agent, and has it run work on a connection to the bridge.
func (a *agent) command(cmd *cobra.Command, work func(*httpconn.Conn, []string) error) *cobra.Command {
	a.viewFlags(cmd)
	cmd.Flags().StringSliceVar(&a.tools, "tools", nil, "use only the tools that match these `globs`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		conn, err := a.connect()
		if err != nil {
			return err
		}
		return work(conn, args)
	}
	return cmd
}

// connect returns a connection to the MCP endpoint that the flags name. Nothing is sent until it is used.
func (a *agent) connect() (*httpconn.Conn, error) {
	bridge, err := dial.ParseBridge(a.bridge)
	if err == nil && a.host != "" {
		err = ident.CheckName(a.host)
	}
	if err != nil {
		return nil, err
	}
	transport, err := dial.Transport(a.caFile)
	if err != nil {
		return nil, err
	}
	query := url.Values{"tools": a.tools}
	for key, value := range map[string]string{"location": a.location, "session": a.session} {
		if value != "" {
			query.Set(key, value)
		}
	}
	if a.dispatch {
		query.Set("dispatch", "1")
	}
	endpoint := bridge.JoinPath("mcp", a.host)
	endpoint.RawQuery = query.Encode()
	return httpconn.New(httpconn.Options{
		URL: endpoint, Peer: "the bridge at " + bridge.String(), Limit: a.limit(), Log: a.log, Transport: transport,
		Header: func() (http.Header, error) { return dial.Authorization(bridge, "", a.data) },
	}), nil
}

func (a *agent) printer() agentcmd.Printer {
	return agentcmd.Printer{Out: os.Stdout, Err: os.Stderr, JSON: a.json, Terminal: cli.IsTerminal(os.Stdout)}
}

// argumentOr returns args[i], or fallback if that argument was left out.
func argumentOr(args []string, i int, fallback string) string {
	if i < len(args) {
		return args[i]
	}
	return fallback
}

func stdioCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "stdio", Short: "Serve the bridge's /mcp to an agent that only has stdio", Args: cobra.NoArgs,
		Long: "Serve the bridge's /mcp to an agent that only has stdio. Put it in the agent's config as a server:\n\n" +
			`  {"mcpServers": {"bridge": {"command": "bridge-client", "args": ["stdio"]}}}`,
		Example: "  bridge-client stdio\n  bridge-client stdio --tools 'fs_read_*,fs_list_*'",
	}
	cmd.Flags().BoolVar(&a.dispatch, "dispatch", false, "add bridge_list_tools and bridge_call_tool")
	return a.command(cmd, func(conn *httpconn.Conn, _ []string) error {
		return agentcmd.Splice(cmd.Context(), stdio.New(os.Stdin, os.Stdout, a.limit()), conn, a.limit())
	})
}

func listCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "list", Short: "List the tools that an agent would see", Args: cobra.NoArgs,
		Example: "  bridge-client list\n  bridge-client list --host fs --json",
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print the tools as JSON, with their schemas")
	return a.command(cmd, func(conn *httpconn.Conn, _ []string) error {
		return a.printer().List(cmd.Context(), conn, a.limit())
	})
}

func callCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "call TOOL [JSON]", Short: "Call a tool and print its result",
		Long:    "Call a tool and print its result. The arguments are a JSON object; - reads them from standard input.",
		Example: `  bridge-client call fs_read_text_file '{"path": "README.md"}'` + "\n  bridge-client call fs_write_file - < arguments.json",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: firstArgument(a.names(agentcmd.ToolNames)),
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print the whole result as JSON")
	return a.command(cmd, func(conn *httpconn.Conn, args []string) error {
		arguments, err := agentcmd.Arguments(argumentOr(args, 1, "{}"), os.Stdin, a.limit())
		if err != nil {
			return err
		}
		return a.printer().Call(cmd.Context(), conn, a.limit(), args[0], arguments)
	})
}
