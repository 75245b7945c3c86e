package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/server/backup"
)

// addBackupCommands adds "backup" and "restore". They find the data directory as the server does.
func (s *settings) addBackupCommands(root *cobra.Command) {
	add := func(cmd *cobra.Command, run func(ctx context.Context, dir, file string) (report string, err error)) {
		for _, name := range []string{"config", "data", "database"} {
			cmd.Flags().AddFlag(root.Flags().Lookup(name))
		}
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("give one file, as in: bridge-server %s bridge.zip", cmd.Name())
			}
			return nil
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if s.config != "" {
				if err := configFormat(root.Flags(), map[string]*attach.Limits{}).Load(s.config); err != nil {
					return err
				}
			}
			dir, err := datadir.Path(s.data, "")
			if err != nil {
				return err
			}
			report, err := run(cmd.Context(), dir, args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Print(cli.Printable(report))
			return err
		}
		root.AddCommand(cmd)
	}
	add(&cobra.Command{
		Use: "backup FILE", Short: "Write all that the data directory holds to one file; the bridge may be running",
		Long: "Write all that the data directory holds to one zip file. The bridge may be running.\n" +
			"The file has the token and other secrets, so only its owner can read it.",
		Example: "  bridge-server backup bridge.zip\n  bridge-server backup --config bridge.yaml /backups/monday.zip",
	}, s.backUp)
	add(&cobra.Command{
		Use: "restore FILE", Short: "Put a backup in the place of the data directory's files, and keep those",
		Long: "Put a backup in the place of the data directory's files, which are kept in a directory replaced-… within it.\n" +
			"Stop the bridge first, and run this as the same user. A damaged backup is refused, and nothing changes.",
		Example: "  bridge-server restore bridge.zip",
	}, s.restore)
}

// keepRestoresOut marks the data directory as in use by this bridge, until release is called.
func (s *settings) keepRestoresOut() (release func(), err error) {
	if dir, err := datadir.Path(s.data, ""); err == nil {
		return backup.MarkInUse(dir)
	}
	return func() {}, nil // A bridge can do without a data directory.
}

func (s *settings) backUp(ctx context.Context, dir, file string) (string, error) {
	summary, err := backup.Write(ctx, dir, file)
	if err != nil {
		if s.registry.Database != "" {
			err = fmt.Errorf("%w; what is in PostgreSQL is backed up with pg_dump", err)
		}
		return "", err
	}
	report := fmt.Sprintf("Wrote %s with %s from %s.\n", file, listFiles(summary.Files), dir)
	if len(summary.Skipped) > 0 {
		report += fmt.Sprintf("Warning: left out %s. Only regular files, and links to them, are backed up.\n", listFiles(summary.Skipped))
	}
	if loss := summary.Loss; loss != nil {
		report += fmt.Sprintf("Warning: %s is damaged. The backup has what could be read, with %d gaps (tables with a loss: %q).\n",
			store.File, loss.Gaps, loss.Tables)
	}
	if s.registry.Database != "" {
		report += "Warning: the events and tokens in PostgreSQL are not in it. Back those up with pg_dump.\n"
	} else if !slices.Contains(summary.Files, store.File) {
		report += "Warning: the directory has no " + store.File + ", so the backup has no events and no minted tokens.\n"
	}
	return report, nil
}

func (s *settings) restore(ctx context.Context, dir, file string) (string, error) {
	summary, err := backup.Restore(ctx, dir, file)
	if err != nil {
		return "", err
	}
	report := fmt.Sprintf("Restored %s to %s.\n", listFiles(summary.Files), dir)
	if summary.Replaced != "" {
		report += fmt.Sprintf("What was there is kept in %s.\n", summary.Replaced)
	}
	if s.registry.Database != "" {
		report += "Warning: the events and tokens in PostgreSQL are as they were. Restore those with pg_restore.\n"
	}
	if servers := (background.Bridge{Dir: dir}).ServersFile(); slices.Contains(summary.Files, filepath.Base(servers)) {
		report += fmt.Sprintf("The background bridge runs the commands in %s, so read that first if the backup is not your own.\n", servers)
	}
	return report + "Tokens and pairings that were revoked after the backup work again, so revoke those once more.\n", nil
}

// listFiles names the first few files, and counts the rest.
func listFiles(files []string) string {
	const shown = 6
	if len(files) <= shown {
		return strings.Join(files, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(files[:shown], ", "), len(files)-shown)
}
