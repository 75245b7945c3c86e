package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/terminal"
	"github.com/mcpbridge/mcpbridge/internal/client/tui"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// desktop holds the flags of the command tui.
type desktop struct {
	hosting
	name, title string
	guarded     []string
	headless    bool
}

func tuiCommand(c *common) *cobra.Command {
	d := &desktop{hosting: hosting{files: files{common: c}}}
	cmd := &cobra.Command{
		Use: "tui", Short: "Give agents terminals that you watch and approve", Args: cobra.NoArgs,
		Long: "Give agents terminals that you watch and approve, and publish the servers of --config beside them.",
		Example: "  bridge-client tui\n" +
			"  bridge-client tui --config ~/.cursor/mcp.json --approve '*'\n" +
			"  bridge-client tui --headless --config rules.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	f := cmd.Flags()
	d.flags(f)
	f.StringVar(&d.name, "name", "terminal", "the `name` of the host that has the terminal tools")
	f.StringVar(&d.title, "title", "", "`text` that tells this host from others of its name")
	f.StringSliceVar(&d.guarded, "approve", nil, "ask before each call to the servers of these `names`; * is all")
	f.BoolVar(&d.headless, "headless", false, "show nothing and ask nobody: only what the config's rules allow is done")
	completeFlag(cmd, "approve", d.entries(false))
	return cmd
}

func (d *desktop) run(ctx context.Context) error {
	source, c, badConfig := d.load()
	dir, noDir := os.Getwd()
	err := cmp.Or(badConfig, noDir, ident.Labels{Name: d.name, Title: d.title}.Check())
	switch {
	case err != nil:
		return err
	case d.headless && len(c.Terminals) == 0:
		return errors.New(`--headless would deny every terminal; give --config a file with rules, ` +
			`such as {"mcpbridge": {"terminals": [{"command": "git status"}]}}`)
	case !d.headless && (!cli.IsTerminal(os.Stdin) || !cli.IsTerminal(os.Stdout)):
		return errors.New("there is no terminal to ask you on; to run under rules alone, give --headless")
	}
	if err := c.Guard(d.guarded); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40) // A busy terminal makes a lot of garbage, and the live heap is small.
	}
	feed := tui.NewFeed()
	d.base.Persist = true
	if !d.headless {
		d.gate.Changed, d.log = feed.Changed, feed.Logger()
		slog.SetDefault(d.log)
	}
	servers, err := d.supervisor(ctx, feed.Changed)
	if err != nil {
		return err
	}
	terminals := &terminal.Set{Gate: &d.gate, Dir: dir, Changed: feed.Changed, Log: d.log}
	defer terminals.Close()
	terminals.SetRules(c.Terminals)
	servers.Publish(d.name, func(s *publish.Server) {
		s.Open, s.Title, s.Asks, s.Events = terminals.Open, d.title, terminal.Asking, true
	})
	servers.Follow(source, c, func(c *config.Config) {
		if err := c.Guard(d.guarded); err != nil {
			d.log.Warn(err.Error())
		}
		terminals.SetRules(c.Terminals)
		d.gate.SetTimeout(c.ApprovalTimeout)
	})
	if d.headless {
		<-servers.Context().Done()
	} else {
		err = tui.Run(servers.Context(), tui.Desktop{
			Bridge: d.base.Dialer.Bridge.String(), Servers: servers, Terminals: terminals, Gate: &d.gate, Feed: feed,
		})
	}
	return cmp.Or(servers.Close(), err)
}
