package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/protocol/patternfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func patternCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	root := &cobra.Command{
		Use: "pattern", Short: "Be told when something happens, or provably does not",
		Example: "  bridge-client pattern create deploy-unhealthy.yaml\n  bridge-client watch bridge.pattern --exec ./wake-agent",
		Args:    cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.PersistentFlags().StringVar(&a.session, "session", "", "the `session` whose patterns they are")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the whole result as JSON")
	type action func(ctx context.Context, patterns agentcmd.Patterns, argument string) error
	// add adds a subcommand. It takes one argument if it is given a completion for one.
	add := func(use, short, example string, argument cobra.CompletionFunc, work action) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Example: "  bridge-client pattern " + example, Args: cobra.NoArgs}
		if argument != nil {
			cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), firstArgument(argument)
		}
		cmd.RunE = func(_ *cobra.Command, args []string) error {
			conn, err := a.connect()
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close(wire.CloseNormal, "") }() // The connection is stateless, so closing cannot fail.
			return work(cmd.Context(), agentcmd.Patterns{Printer: a.printer(), Socket: conn, Limit: a.limit()}, argumentOr(args, 0, ""))
		}
		root.AddCommand(cmd)
		return cmd
	}
	names, since := a.names(agentcmd.PatternNames), ""
	add("create FILE", "Create the patterns in a YAML or JSON file", "create deploy-unhealthy.yaml", anyFile,
		func(ctx context.Context, p agentcmd.Patterns, file string) error {
			return a.eachPattern(file, func(document wire.Raw) error { return p.Create(ctx, document) })
		})
	add("dry-run FILE", "Show what a file's patterns would have found in the stored events",
		"dry-run deploy-unhealthy.yaml --since 1h", anyFile,
		func(ctx context.Context, p agentcmd.Patterns, file string) error {
			return a.eachPattern(file, func(document wire.Raw) error { return p.DryRun(ctx, document, since) })
		}).Flags().StringVar(&since, "since", "24h", "a `span` before now, or an RFC 3339 time")
	add("list", "List the patterns", "list --session chat-1", nil,
		func(ctx context.Context, p agentcmd.Patterns, _ string) error { return p.List(ctx) })
	add("show NAME", "Show a pattern's outcomes, and what holds the pending ones back", "show deploy-unhealthy", names,
		func(ctx context.Context, p agentcmd.Patterns, name string) error { return p.Show(ctx, name) })
	add("delete NAME", "Delete a pattern", "delete deploy-unhealthy", names,
		func(ctx context.Context, p agentcmd.Patterns, name string) error { return p.Delete(ctx, name) })
	return root
}

// eachPattern calls do with each pattern in a file, and stops at the first error.
func (a *agent) eachPattern(file string, do func(wire.Raw) error) error {
	text, warnings, err := config.ReadText(file)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		a.log.Warn(warning)
	}
	documents, err := patternfile.Read(text)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for i, document := range documents {
		if err := do(document); err != nil {
			return fmt.Errorf("%s, pattern %d: %w", file, i+1, err)
		}
	}
	return nil
}
