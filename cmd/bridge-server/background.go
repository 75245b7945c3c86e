package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// maxLogMiB is the size at which the background bridge's log is rotated. One older file is kept.
const maxLogMiB = 10

// localBridge is the background bridge that the flags of a command name.
type localBridge struct {
	background.Bridge
	base    *url.URL
	address string
}

// localCommand gives cmd the flags that name a background bridge, and has it run work on that bridge.
func localCommand(cmd *cobra.Command, needsURL bool, work func(context.Context, localBridge) error) *cobra.Command {
	base, data := dial.DefaultBridge, ""
	if needsURL {
		cmd.Flags().StringVar(&base, "bridge", base, "the bridge's base `URL`, on loopback")
	}
	cmd.Flags().StringVar(&data, "data", "", "the bridge's data `directory` (default: mcpbridge in your config directory)")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		var b localBridge
		b.Bridge, err = background.In(data)
		if err != nil {
			return err
		}
		b.base, err = dial.ParseBridge(base)
		if err != nil {
			return err
		}
		b.address, err = background.Address(b.base)
		if err != nil {
			return err
		}
		return work(cmd.Context(), b)
	}
	return cmd
}

// commandLine returns the command line that runs a subcommand of this program on b.
func (b localBridge) commandLine(subcommand string) ([]string, error) {
	self, err := background.Executable()
	return []string{self, subcommand, "--bridge", b.base.String(), "--data", b.Dir}, err
}

// backgroundCommands returns the commands that look after the background bridge.
func backgroundCommands() []*cobra.Command {
	return []*cobra.Command{
		localCommand(&cobra.Command{
			Use: "start", Short: "Start a bridge in the background, unless one is running",
			Long: "Start a bridge on loopback in the background, unless one is running. It takes its settings from\n" +
				"bridge.yaml in the data directory, if that exists, publishes the servers in mcp.json there, and logs to bridge.log.",
			Example: "  bridge-server start",
		}, true, startInBackground),
		localCommand(&cobra.Command{
			Use: "stop", Short: "Stop the background bridge, once its calls are done", Example: "  bridge-server stop",
		}, false, stopInBackground),
		localCommand(&cobra.Command{
			Use: "logs", Short: "Print the log of the background bridge", Example: "  bridge-server logs | tail",
		}, false, printLog),
		localCommand(&cobra.Command{
			Use: "background", Short: "Be the background bridge; start and the login service run this", Hidden: true,
		}, true, serveInBackground),
		serviceCommand(),
	}
}

func startInBackground(ctx context.Context, b localBridge) error {
	command, err := b.commandLine("background")
	if err != nil {
		return err
	}
	started, err := b.Start(ctx, b.base, command)
	if err != nil {
		return err
	}
	if started {
		fmt.Printf("The bridge is running in the background at %s. Its log is %s.\n", b.base, cli.Printable(b.LogFile()))
	} else {
		fmt.Printf("A bridge is running at %s already.\n", b.base)
	}
	return nil
}

func stopInBackground(ctx context.Context, b localBridge) error {
	stopped, err := b.Stop(ctx)
	if err != nil {
		return err
	}
	if stopped {
		fmt.Println("The background bridge has stopped.")
	} else {
		fmt.Println("No bridge is running in the background. One that you started in a terminal stops with Ctrl-C.")
	}
	return nil
}

func printLog(_ context.Context, b localBridge) error {
	log, err := os.Open(b.LogFile())
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("there is no %s; no bridge has run in the background with this data directory", b.LogFile())
	}
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Fprintln(os.Stderr, "The log is", cli.Printable(b.LogFile()))
	_, err = io.Copy(os.Stdout, log)
	return err
}

// serveInBackground runs the bridge as bridge-server itself does, with the data directory's config file and log.
func serveInBackground(ctx context.Context, b localBridge) error {
	release, err := b.Own(ctx)
	if errors.Is(err, background.ErrRunning) {
		fmt.Fprintln(os.Stderr, err)
		return nil // A service manager would keep trying after a failure.
	}
	if err != nil {
		return err
	}
	defer release()
	log := &lumberjack.Logger{Filename: b.LogFile(), MaxSize: maxLogMiB, MaxBackups: 1}
	defer log.Close()

	s := &settings{logFile: log, background: &b.Bridge}
	flags := s.command().Flags()
	err = errors.Join(flags.Parse([]string{"--listen", b.address, "--data", b.Dir}), cli.FromEnvironment(flags))
	if _, missing := os.Stat(b.ConfigFile()); missing == nil && s.config == "" {
		s.config = b.ConfigFile()
	}
	if err == nil {
		err = s.load(flags)
	}
	if err == nil && s.tlsCert != "" {
		err = errors.New("a background bridge serves plain HTTP on loopback, so it takes no tls-cert")
	}
	if err == nil {
		err = s.serve(ctx)
	}
	if err != nil {
		logger, flush := s.logger()
		logger.Error("the bridge has failed", "cause", err)
		flush()
	}
	return err
}
