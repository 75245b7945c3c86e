package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errNoClient = errors.New("no bridge-client is publishing with this --data directory, and no bridge runs servers with it; " +
	"bridge-server start runs those that you have added")

func statusCommand(c *common) *cobra.Command {
	asJSON := false
	cmd := &cobra.Command{
		Use: "status", Short: "Show the state and the last error of each server that this machine publishes", Args: cobra.NoArgs,
		Example: "  bridge-client status\n  bridge-client status --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			reports, err := supervise.Ask(cmd.Context(), c.data, "")
			switch {
			case len(reports) == 0:
				return cmp.Or(err, errNoClient)
			case asJSON:
				fmt.Println(cli.Printable(string(wire.Marshal(reports))))
			default:
				fmt.Print(cli.Printable(supervise.Table(reports)))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as JSON")
	return cmd
}

func restartCommand(c *common) *cobra.Command {
	return &cobra.Command{
		Use: "restart NAME", Short: "Restart one server that this machine publishes", Args: cobra.ExactArgs(1),
		Example: "  bridge-client restart fs", ValidArgsFunction: firstArgument(c.published()),
		RunE: func(cmd *cobra.Command, args []string) error {
			reports, err := supervise.Ask(cmd.Context(), c.data, config.Normalize(args[0]))
			if len(reports) == 0 {
				return cmp.Or(err, errNoClient)
			}
			if !slices.ContainsFunc(reports, func(r supervise.Report) bool { return r.Error == "" }) {
				return errors.Join(errors.New(reports[0].Error), err)
			}
			return err
		},
	}
}
