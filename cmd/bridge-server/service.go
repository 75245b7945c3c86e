package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

// serviceName is what the system knows the login service by.
const serviceName = "mcpbridge"

func serviceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "service", Short: "Have the background bridge start when you log in", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	install := &cobra.Command{
		Use: "install", Short: "Start the background bridge now, and at each login",
		Long: "Start the background bridge now, and at each login. It runs as you, and needs no administrator:\n" +
			"it is a systemd user unit, a launchd agent, or a startup app on Windows.",
		Example: "  bridge-server service install",
	}
	uninstall := &cobra.Command{
		Use: "uninstall", Short: "Stop the background bridge, and no longer start it at login",
		Example: "  bridge-server service uninstall",
	}
	cmd.AddCommand(
		localCommand(install, true, func(ctx context.Context, b localBridge) error {
			if err := installService(ctx, b); err != nil {
				return fmt.Errorf("the service could not be installed: %w", err)
			}
			fmt.Printf("The bridge at %s now starts when you log in. For its log, run bridge-server logs.\n", b.base)
			return nil
		}),
		localCommand(uninstall, false, func(ctx context.Context, b localBridge) error {
			if err := uninstallService(); err != nil {
				return fmt.Errorf("the service could not be removed: %w", err)
			}
			fmt.Println("The bridge no longer starts when you log in.")
			_, err := b.Stop(ctx)
			return err
		}),
	)
	return cmd
}
