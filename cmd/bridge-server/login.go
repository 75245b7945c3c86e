package main

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
)

func loginCommand() *cobra.Command {
	var api apiClient
	cmd := &cobra.Command{
		Use:     "login",
		Short:   "Print a one-time link to the console of a bridge that is running",
		Example: "  bridge-server login\n  bridge-server login --bridge https://bridge.example.com --tenant acme",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var answer struct{ Path, Base string }
			if err := api.ask(cmd.Context(), http.MethodPost, "api/login-link", nil, &answer); err != nil {
				return err
			}
			if answer.Path == "" {
				return fmt.Errorf("%s gave no link; is that the bridge's base URL?", api.url)
			}
			fmt.Println(cli.Printable(cmp.Or(answer.Base, api.address()) + answer.Path))
			return nil
		},
	}
	api.addFlags(cmd)
	return cmd
}
