package main

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// agent holds the flags of the commands that act as an agent.
type agent struct {
	*common
	host, session             string
	tools                     []string
	dispatch, json            bool
	project, thisConversation bool
	shown                     shownTools
}

// viewFlags adds the flags that choose what the agent sees.
func (a *agent) viewFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&a.host, "host", "", "use only the host of this `name`, with its names untouched")
	f.StringVar(&a.session, "session", "", "the `session` to act in")
	f.BoolVar(&a.thisConversation, "this-conversation", false, "act in the conversation of the agent whose shell runs this command")
	f.BoolVar(&a.project, "project", false, "use the hosts whose location is the working directory, or the nearest above it")
	cli.SetVariable(f.Lookup("project"), "MCPBRIDGE_USE_PROJECT") // MCPBRIDGE_PROJECT is the directory of the commands that publish
	completeFlag(cmd, "host", a.names(agentcmd.HostNames))
}

// toolFlags adds the flags of an agent that lists or calls tools.
func (a *agent) toolFlags(cmd *cobra.Command) {
	a.viewFlags(cmd)
	cmd.Flags().StringSliceVar(&a.tools, "tools", nil, "use only the tools that match these `globs`")
}

// command gives cmd the flags of an agent, and has it run work on a connection to the bridge.
func (a *agent) command(cmd *cobra.Command, work func(*httpconn.Conn, []string) error) *cobra.Command {
	a.toolFlags(cmd)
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
	options, err := a.endpoint()
	if err != nil {
		return nil, err
	}
	return httpconn.New(options), nil
}

// endpoint describes the MCP endpoint that the flags name.
func (a *agent) endpoint() (httpconn.Options, error) {
	bridge, badBridge := dial.ParseBridge(a.bridge)
	transport, badCA := dial.Transport(a.caFile)
	query, badView := a.query()
	if err := cmp.Or(badBridge, badCA, badView); err != nil {
		return httpconn.Options{}, err
	}
	endpoint := bridge.JoinPath("mcp", a.host)
	endpoint.RawQuery = dial.Query(bridge, query)
	return httpconn.Options{
		URL: endpoint, Peer: "the bridge at " + bridge.String(), Limit: a.limit(), Log: a.log, Transport: transport,
		Header: func() (http.Header, error) { return dial.Authorization(bridge, "", a.data) },
	}, nil
}

// query says what the agent asks to see.
func (a *agent) query() (url.Values, error) {
	if a.host != "" {
		if err := ident.CheckName(a.host); err != nil {
			return nil, err
		}
	}
	session := a.session
	if a.thisConversation && session == "" {
		var err error
		session, err = ident.ConversationOfShell()
		if err != nil {
			return nil, err
		}
	}
	query := url.Values{"tools": a.tools}
	for key, value := range map[string]string{"location": a.location, "session": session} {
		if value != "" {
			query.Set(key, value)
		}
	}
	if a.dispatch {
		query.Set("dispatch", "1")
	}
	a.shown.addTo(query)
	if a.project {
		query["project"] = projectDirectory()
	}
	return query, nil
}

// projectDirectory returns the working directory, also with its links resolved, since a host may know it by either name.
// Desktop apps start their servers in the root or the home directory, which are no project.
func projectDirectory() []string {
	dir, err := os.Getwd()
	home, _ := os.UserHomeDir()
	if err != nil || dir == home || dir == filepath.Dir(dir) {
		return nil
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir {
		return []string{dir, resolved}
	}
	return []string{dir}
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

func listCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "list", Short: "List the tools that an agent would see, and what they cost", Args: cobra.NoArgs,
		Example: "  bridge-client list\n  bridge-client list --host fs --json",
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print the tools as JSON, with their schemas")
	a.shown.addFlags(cmd)
	return a.command(cmd, func(conn *httpconn.Conn, _ []string) error {
		printer := a.printer()
		printer.Costs = a.host == ""
		return printer.List(cmd.Context(), conn, a.limit())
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
	a.shown.addFlags(cmd)
	return a.command(cmd, func(conn *httpconn.Conn, args []string) error {
		arguments, err := agentcmd.Arguments(argumentOr(args, 1, "{}"), os.Stdin, a.limit())
		if err != nil {
			return err
		}
		return a.printer().Call(cmd.Context(), conn, a.limit(), args[0], arguments)
	})
}
