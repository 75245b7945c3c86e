package main

import "github.com/spf13/cobra"

// addIdentity adds the flags and commands that decide who gets in.
func (s *settings) addIdentity(root *cobra.Command) {
	root.Flags().BoolVar(&s.bridge.NoAuth, "no-auth", false, "ask for no token; only on loopback")
	root.AddCommand(loginCommand())
}
