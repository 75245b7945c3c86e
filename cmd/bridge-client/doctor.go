package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/doctor"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

func doctorCommand(c *common) *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check the bridge, the agents and the published servers, and say how to cure what fails",
		Long: "Check the bridge, the token, the versions, each agent's entry and each published server, make a real call,\n" +
			"and say how to cure what fails. If a connected agent would start the bridge, so does this. It exits with 1\n" +
			"if a check fails.",
		Example: "  bridge-client doctor", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bridge, err := dial.ParseBridge(c.bridge)
			if err != nil {
				return err
			}
			transport, err := dial.Transport(c.caFile)
			if err != nil {
				return err
			}
			defer transport.CloseIdleConnections()
			return doctor.Run(cmd.Context(), doctor.Options{
				Bridge: bridge, Data: c.data, Transport: transport, Limit: c.limit(), Out: cmd.OutOrStdout(),
			})
		},
	}
}
