package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// files holds the flags of the commands that read config files.
type files struct {
	*common
	paths   []string
	project string
	// orShared makes the background bridge's file the default.
	orShared bool
}

func (c *files) flags(f *pflag.FlagSet) {
	f.StringArrayVar(&c.paths, "config", nil, "a `file` that lists MCP servers, in any client's dialect; repeatable")
	f.StringVar(&c.project, "project", "",
		"the project's `directory`, for a user-wide file (default: --location, else the working directory)")
}

// load reads the config files. It also returns their source, from which they can be read again.
func (c *files) load() (source config.Source, loaded *config.Config, err error) {
	source.Files = c.paths
	if len(c.paths) == 0 && c.orShared {
		local, err := background.In(c.data)
		if err != nil {
			return source, nil, err
		}
		source = config.Shared(local.ServersFile())
		if _, err := os.Stat(source.Optional); err != nil {
			return source, nil, fmt.Errorf("give the file with --config, since the background bridge has none: %w", err)
		}
	}
	if c.project != "" {
		source.Project, err = filepath.Abs(c.project)
	} else if filepath.IsAbs(c.location) {
		source.Project = c.location
	}
	if err == nil {
		source.Bridge, err = dial.ParseBridge(c.bridge)
	}
	if err == nil {
		loaded, err = source.Load()
	}
	return source, loaded, err
}

func checkCommand(c *common) *cobra.Command {
	f, asJSON := &files{common: c, orShared: true}, false
	cmd := &cobra.Command{
		Use: "check --config FILE", Short: "Show how a config file is read, with secrets masked", Args: cobra.NoArgs,
		Long: "Show how a config file is read, with secrets masked. Nothing is started or contacted.\n" +
			"It fails if the file or one of its entries is at fault. Without --config, it reads the file that add writes.",
		Example: "  bridge-client check\n  bridge-client check --config ~/.cursor/mcp.json\n" +
			"  bridge-client check --config ~/.claude.json --project ~/src/shop --json",
		RunE: func(*cobra.Command, []string) error {
			_, loaded, err := f.load()
			if err != nil {
				return err
			}
			loaded.FindPrograms()
			text := loaded.Text()
			if asJSON {
				text = loaded.JSON()
			}
			fmt.Print(cli.Printable(text))
			if slices.ContainsFunc(loaded.Skipped, func(s config.Skipped) bool { return s.Fault }) {
				return errors.New("not every entry can be published")
			}
			return nil
		},
	}
	f.flags(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as JSON")
	return cmd
}
