package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/agentconfig"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/sharedfile"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// editor is what add and remove share: the background bridge, and the file of servers that it publishes.
type editor struct {
	*common
	cmd   *cobra.Command
	base  *url.URL
	local background.Bridge
	file  sharedfile.File
}

func (e *editor) open() error {
	base, badBridge := dial.ParseBridge(e.bridge)
	local, badData := background.In(e.data)
	if err := cmp.Or(badBridge, badData); err != nil {
		return err
	}
	e.base, e.local, e.file = base, local, sharedfile.Of(local, base)
	return nil
}

func (e *editor) say(format string, args ...any) {
	fmt.Fprint(e.cmd.OutOrStdout(), cli.Printable(fmt.Sprintf(format, args...)))
}

// adder holds the flags of add.
type adder struct {
	editor
	one   serverFlags
	own   *pflag.FlagSet // These flags describe one server.
	env   []string
	from  string
	force bool
}

func addCommand(c *common) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME -- COMMAND [ARG...]", Short: "Add an MCP server to those that the background bridge runs for all your agents",
		Long: "Add an MCP server to mcp.json in the data directory. The background bridge runs one copy of it for all your agents,\n" +
			"and is started if it is not running. A command runs in this directory, with this PATH.\n\n" +
			"With --from, it copies the servers of an agent's config with their rules for tools, or only those that you name.\n" +
			"The agents are " + strings.Join(agentconfig.Names(), ", ") + ".",
		Example: "  bridge-client add fs -- npx -y @modelcontextprotocol/server-filesystem .\n" +
			"  bridge-client add db --env DB_PASSWORD --deny-tools 'drop_*' -- db-server\n" +
			"  bridge-client add docs --url https://docs.example/mcp --header 'X-Team: blue'\n" +
			"  bridge-client add --from claude\n  bridge-client add --from ~/.cursor/mcp.json github",
		ValidArgsFunction: anyFile,
	}
	a := &adder{editor: editor{common: c, cmd: cmd}, own: pflag.NewFlagSet("", pflag.ContinueOnError)}
	a.one.flags().VisitAll(func(f *pflag.Flag) {
		if f.Name != "name" { // The name is an argument.
			a.own.AddFlag(f)
		}
	})
	a.own.StringArrayVar(&a.env, "env", nil, "a variable for the command, as `NAME=value`, or NAME for the value that it has here; repeatable")
	a.own.StringVar(&a.one.Dir, "cwd", "", "the `directory` in which the command runs (default: this one)")
	cmd.Flags().AddFlagSet(a.own)
	cmd.Flags().StringVar(&a.from, "from", "", "the `agent`, or the config file, whose servers to copy")
	cmd.Flags().BoolVar(&a.force, "force", false, "replace a server of the same name")
	completeFlag(cmd, "cwd", anyDirectory)
	completeFlag(cmd, "from", cobra.FixedCompletions(agentconfig.Names(), cobra.ShellCompDirectiveDefault))
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		var command []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 && dash < len(names) {
			names, command = names[:dash], names[dash:]
		}
		if err := a.open(); err != nil {
			return err
		}
		ways := min(len(command), 1) + min(len(a.one.URL), 1) + min(len(a.from), 1)
		switch {
		case ways != 1, a.from == "" && len(names) > 1:
			return errors.New("give a name and either -- COMMAND or --url, or give --from; see --help")
		case a.from != "":
			return a.copyFrom(cmd.Context(), names)
		case len(names) == 1:
			a.one.Name = config.Normalize(names[0])
		case publish.NameOf(command) == "":
			return errors.New("give the server a name, as in: bridge-client add NAME …")
		}
		return a.addOne(cmd.Context(), command)
	}
	return cmd
}

// addOne adds the server that the flags describe.
func (a *adder) addOne(ctx context.Context, command []string) error {
	server, err := a.describe(command)
	if err != nil {
		return err
	}
	read, err := a.file.Check(server)
	if err == nil && command != nil {
		_, err = proc.Command(read.Command, read.Env, read.Dir)
	}
	if err != nil {
		return fmt.Errorf("%s was not added: %w", server.Name, err)
	}
	servers := []config.Server{*server}
	if err := a.save(ctx, servers); err != nil {
		return err
	}
	if server.HasVariables() {
		a.say("The bridge takes each ${…} from its own environment, which is that of whatever starts it.\n")
	}
	return a.start(ctx, servers)
}

// describe returns the server that the flags describe.
func (a *adder) describe(command []string) (*config.Server, error) {
	if command == nil && (a.env != nil || a.one.Dir != "") {
		return nil, errors.New("--env and --cwd are for a command; a remote server takes --header")
	}
	c, err := a.one.entry(a.own, command)
	if err != nil {
		return nil, err
	}
	server := &c.Servers[0]
	server.Env = map[string]string{}
	for _, variable := range a.env {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if !given { // It is not quoted, since it may be a secret that lacks its name.
			return nil, errors.New("an --env is NAME=value, or the name of a variable that is set here")
		}
		server.Env[name] = value
	}
	if a.caFile != "" && server.URL != "" {
		server.CAFile, err = filepath.Abs(a.caFile)
	}
	return server, cmp.Or(err, sharedfile.Anchor(server))
}

// copyFrom adds the servers of another client's config: those of these names, or all.
func (a *adder) copyFrom(ctx context.Context, names []string) error {
	path, from, err := a.readOther()
	if err != nil {
		return err
	}
	copies, skipped, err := a.file.Copies(from, names)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var incomplete error
	for _, entry := range skipped {
		a.say("%s is not copied: %s\n", entry.Name, entry.Reason)
		if entry.Fault || len(names) > 0 {
			incomplete = errors.New("not every server was copied")
		}
	}
	if len(copies) == 0 {
		return fmt.Errorf("%s has no server to copy", path)
	}
	if err := a.save(ctx, copies); err != nil {
		return err
	}
	for _, remark := range slices.Concat(from.Warnings, from.Notes) {
		a.say("Note: %s\n", remark)
	}
	a.say("A copy has the rules, and the values of variables, that hold now and in this directory. It does not follow later changes.\n"+
		"%s is as it was. Remove the servers there, or that agent runs its own as well.\n", path)
	return errors.Join(a.start(ctx, copies), incomplete)
}

// readOther reads the config that --from names.
func (a *adder) readOther() (path string, c *config.Config, err error) {
	a.own.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			err = fmt.Errorf("--%s describes one server, so it does not go with --from", f.Name)
		}
	})
	if err != nil {
		return "", nil, err
	}
	path = a.from
	if agent, unknown := agentconfig.Named(a.from); unknown == nil {
		file, err := agent.Open()
		if err != nil {
			return "", nil, err
		}
		path = file.Path
	} else if _, err := os.Stat(path); err != nil {
		return "", nil, fmt.Errorf("--from: %w, and it is no file: %w", unknown, err)
	}
	_, c, err = (&files{common: a.common, paths: []string{path}}).load()
	return path, c, err
}

// save writes the servers to the file, and says what it has done with each.
func (a *adder) save(ctx context.Context, servers []config.Server) error {
	changes, err := a.file.Add(ctx, servers, a.force)
	if err != nil {
		return err
	}
	for i, server := range servers {
		a.say("%s is %s %s.\n", server.Name, changes[i], a.file.Path)
		if server.Command != nil {
			a.say("  It runs in %s.\n", server.Dir)
		}
		if server.MayAsk() {
			a.say("  Its rules ask a person before some calls. The bridge has nobody to ask, so it denies those.\n")
		}
		if server.HasRules() {
			a.say("  To see its rules, run: %s\n", a.hint("bridge-client check"))
		}
	}
	return nil
}

// start has the background bridge started, and says how the servers are doing there.
func (a *adder) start(ctx context.Context, servers []config.Server) error {
	if _, remote := background.Address(a.base); remote != nil {
		a.say("The bridge at %s does not read that file. To publish it there, run: %s --config %s\n",
			a.base, a.hint("bridge-client"), cli.QuoteArgument(a.file.Path))
		return nil //nolint:nilerr // The servers were added.
	}
	if !background.Serving(ctx, a.base) {
		if err := a.local.Request(ctx, a.base); err != nil {
			return err
		}
		a.say("The bridge is now running in the background at %s.\n", a.base)
	}
	var names []string
	for _, server := range servers {
		names = append(names, server.Name)
	}
	statuses, err := a.file.Await(ctx, names)
	if errors.Is(err, sharedfile.ErrNotPublished) {
		a.sayNotPublished()
		return nil
	}
	for _, status := range statuses {
		switch {
		case status.State == publish.Attached:
			a.say("%s is attached. To see its tools as an agent does, run: %s --tools '%[1]s_*'\n", status.Name, a.hint("bridge-client list"))
		case status.IsStarting():
			a.say("%s is still starting after %v. To see how it goes on, run: %s\n",
				status.Name, sharedfile.StartWait, a.hint("bridge-client status"))
		default:
			a.say("%s is %s: %s\n", status.Name, status.State, status.LastError)
			err = errors.New("not every server is attached; bridge-server logs has their output, and bridge-client remove takes one out")
		}
	}
	return err
}

// sayNotPublished says what to do about a running bridge that has not answered for the file.
func (a *adder) sayNotPublished() {
	if pid, _ := a.local.Process(); pid != 0 {
		a.say("The background bridge does not report on that file. If it is from an older release, run bridge-server stop.\n" +
			"Otherwise bridge-server logs says why, and how its servers are doing.\n")
		return
	}
	a.say("The bridge at %s does not publish that file. Stop it and run bridge-server start, or give it: --publish %s\n",
		a.base, cli.QuoteArgument(a.file.Path))
}

func removeCommand(c *common) *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME...", Short: "Remove an MCP server from those that the background bridge runs", Args: cobra.MinimumNArgs(1),
		Long:    "Remove an MCP server from mcp.json in the data directory. A login to it stays, so run logout first to delete that.",
		Example: "  bridge-client remove fs",
	}
	e := &editor{common: c, cmd: cmd}
	cmd.ValidArgsFunction = lookUp(func(context.Context) ([]string, error) {
		if err := e.open(); err != nil {
			return nil, err
		}
		return e.file.Names()
	})
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		if err := e.open(); err != nil {
			return err
		}
		if err := e.file.Remove(cmd.Context(), names); err != nil {
			return err
		}
		for _, name := range names {
			e.say("%s is removed from %s.\n", name, e.file.Path)
		}
		if _, err := e.file.Await(cmd.Context(), nil); !errors.Is(err, sharedfile.ErrNotPublished) {
			return err
		}
		return nil
	}
	return cmd
}
