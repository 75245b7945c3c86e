package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

func sessionsCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	cmd := &cobra.Command{
		Use: "sessions", Short: "List the live conversations, with their agent, directory, last call and pins", Args: cobra.NoArgs,
		Example: "  bridge-client sessions\n  bridge-client sessions --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			bridge, badBridge := dial.ParseBridge(a.bridge)
			options, badEndpoint := a.endpoint()
			if err := cmp.Or(badBridge, badEndpoint); err != nil {
				return err
			}
			return a.printer().Sessions(cmd.Context(), bridge, options)
		},
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print them as JSON")
	return cmd
}
