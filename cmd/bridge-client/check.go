package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// files holds the flags of the commands that read config files.
type files struct {
	*common
	paths   []string
	project string
}

func (c *files) flags(f *pflag.FlagSet) {
	f.StringArrayVar(&c.paths, "config", nil, "a `file` that lists MCP servers, in any client's dialect; repeatable")
	f.StringVar(&c.project, "project", "",
		"the project's `directory`, for a user-wide file (default: --location, else the working directory)")
}

// load reads the config files. It also returns their source, from which they can be read again.
func (c *files) load() (source config.Source, loaded *config.Config, err error) {
	source.Files = c.paths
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
	f, asJSON := &files{common: c}, false
	cmd := &cobra.Command{
		Use: "check --config FILE", Short: "Show how a config file is read, with secrets masked", Args: cobra.NoArgs,
		Long: "Show how a config file is read, with secrets masked. Nothing is started or contacted.\n" +
			"It fails if the file or one of its entries is at fault.",
		Example: "  bridge-client check --config ~/.cursor/mcp.json\n" +
			"  bridge-client check --config ~/.claude.json --project ~/src/shop --json",
		RunE: func(*cobra.Command, []string) error {
			if len(f.paths) == 0 {
				return errors.New("give the file with --config")
			}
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
