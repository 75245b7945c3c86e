package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// completeWait is how long a person at a prompt waits for the bridge.
const completeWait = 2 * time.Second

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

var (
	anyFile      = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	anyDirectory = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	// flagValues holds the completion of each flag by its name, which means the same in every command.
	flagValues = map[string]cobra.CompletionFunc{
		"config": anyFile, "ca-file": anyFile, "cursor-file": anyFile, "exec": anyFile, "schema": anyFile,
		"data": anyDirectory, "project": anyDirectory, "location": anyDirectory,
		"transport": words("http", "sse"), "protocol": words(wire.Revisions...), "since": words("1h", "24h", "168h"),
	}
)

// completeValues has a shell offer the values of flagValues, and no files for other flags.
func completeValues(cmd *cobra.Command) {
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for name, values := range flagValues {
		if cmd.LocalFlags().Lookup(name) != nil {
			completeFlag(cmd, name, values)
		}
	}
	for _, sub := range cmd.Commands() {
		completeValues(sub)
	}
}

func completeFlag(cmd *cobra.Command, name string, values cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, values))
}

// firstArgument completes only a command's first argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// lookUp offers what find returns, and nothing if that fails. The shell filters them by what was typed.
func lookUp(find func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWait)
		defer cancel()
		err := cmd.Root().PersistentPreRunE(cmd, nil) // This reads the flags' variables.
		if err == nil {
			names, err = find(ctx)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// names offers what the bridge lists for this agent.
func (a *agent) names(listing agentcmd.Listing) cobra.CompletionFunc {
	return lookUp(func(ctx context.Context) ([]string, error) {
		view := *a
		if listing == agentcmd.HostNames {
			view.host = ""
		}
		conn, err := view.connect()
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close(wire.CloseNormal, "") }() // The connection is stateless, so closing cannot fail.
		return listing.Complete(ctx, conn, a.limit())
	})
}

// entries offers the servers of --config, or only the remote ones.
func (c *files) entries(remote bool) cobra.CompletionFunc {
	return lookUp(func(context.Context) (names []string, err error) {
		c.paths = slices.Compact(slices.Sorted(slices.Values(c.paths))) // Cobra has parsed the flags twice.
		_, loaded, err := c.load()
		if err != nil {
			return nil, err
		}
		for _, server := range loaded.Servers {
			if !remote || server.URL != "" {
				names = append(names, server.Name)
			}
		}
		return names, nil
	})
}

// published offers the servers that this machine publishes.
func (c *common) published() cobra.CompletionFunc {
	return lookUp(func(ctx context.Context) (names []string, err error) {
		reports, err := supervise.Ask(ctx, c.data, "")
		for _, report := range reports {
			for _, server := range report.Servers {
				names = append(names, server.Name)
			}
		}
		return names, err
	})
}
