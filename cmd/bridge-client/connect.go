package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/agentconfig"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// connector holds the flags of connect and disconnect.
type connector struct {
	*common
	cmd                 *cobra.Command
	base                *url.URL
	dryRun, force, wake bool
}

func newConnector(c *common, cmd *cobra.Command) *connector {
	k := &connector{common: c, cmd: cmd}
	cmd.ValidArgsFunction = words(agentconfig.Names()...)
	cmd.Flags().BoolVar(&k.dryRun, "dry-run", false, "show what would change, and write nothing")
	cmd.Flags().BoolVar(&k.force, "force", false, `change a server named "bridge" even if it is not this bridge`)
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		k.base, err = dial.ParseBridge(c.bridge)
		return err
	}
	return k
}

func connectCommand(c *common) *cobra.Command {
	cmd := &cobra.Command{
		Use: "connect [AGENT...] [-- STDIO-FLAG...]", Short: "Add the bridge to an agent's config",
		Long: "Add the bridge to an agent's user-level config, as a server named \"bridge\". The rest of the file stays as it is.\n" +
			"The agent then starts a bridge on this machine if none is running. Flags after -- go to bridge-client stdio.\n\n" +
			"The agents are " + strings.Join(agentconfig.Names(), ", ") + ".\nWith no name, it offers those that are installed.",
		Example: "  bridge-client connect claude\n  bridge-client connect codex gemini --dry-run\n" +
			"  bridge-client connect claude --wake\n  bridge-client connect cursor -- --tools 'fs_read_*'",
	}
	k := newConnector(c, cmd)
	cmd.Flags().BoolVar(&k.wake, "wake", false, "let the agent ask to be woken by events; each wake is a turn that you pay for")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var extra []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, extra = args[:dash], args[dash:]
		}
		if err := checkStdioFlags(extra); err != nil {
			return fmt.Errorf("what follows -- must be flags of bridge-client stdio: %w", err)
		}
		agents, err := k.choose(args, "installed", (*agentconfig.Agent).Installed)
		if err != nil {
			return err
		}
		for _, a := range agents {
			err = errors.Join(err, k.connectWaking(a, extra))
		}
		if err == nil && len(agents) > 0 && !k.dryRun {
			k.sayWhatNext()
		}
		return err
	}
	return cmd
}

func disconnectCommand(c *common) *cobra.Command {
	cmd := &cobra.Command{
		Use: "disconnect [AGENT...]", Short: "Remove the bridge from an agent's config",
		Long:    "Remove what connect has added to an agent's config. With no name, it offers the agents that are connected.",
		Example: "  bridge-client disconnect claude",
	}
	k := newConnector(c, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		agents, err := k.choose(args, "connected", func(a *agentconfig.Agent) bool {
			file, err := a.Open()
			return err == nil && file.Entry.Reaches(k.base)
		})
		for _, a := range agents {
			err = errors.Join(err, k.withHook(a, false, func() error { return k.disconnect(a) }))
		}
		return err
	}
	return cmd
}

// checkStdioFlags finds a mistake now, which would otherwise show only in an agent's log.
func checkStdioFlags(flags []string) error {
	stdio, _, err := rootCommand().Find([]string{"stdio"})
	if err == nil {
		err = stdio.ParseFlags(flags)
	}
	if err != nil {
		return err
	}
	return stdio.ValidateArgs(stdio.Flags().Args())
}

func (k *connector) say(format string, args ...any) {
	fmt.Fprint(k.cmd.OutOrStdout(), cli.Printable(fmt.Sprintf(format, args...)))
}

// choose returns the agents of these names. With no names, it asks about each agent that fits, which state describes.
func (k *connector) choose(names []string, state string, fits func(*agentconfig.Agent) bool) (chosen []*agentconfig.Agent, err error) {
	for _, name := range names {
		a, err := agentconfig.Named(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, a)
	}
	if len(names) > 0 {
		return chosen, nil
	}
	found := slices.DeleteFunc(slices.Clone(agentconfig.Agents), func(a *agentconfig.Agent) bool { return !fits(a) })
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("no agent was found to be %s; name one of %s", state, strings.Join(agentconfig.Names(), ", "))
	case k.dryRun:
		return found, nil
	case !cli.IsTerminal(os.Stdin):
		k.say("These agents are %s. To %s one, run:\n\n", state, k.cmd.Name())
		for _, a := range found {
			k.say("  %s %-14s  # %s\n", k.cmd.CommandPath(), a.Name, a.Title)
		}
		return nil, nil
	}
	return k.ask(found, state)
}

// ask returns the agents that the person at the terminal says yes to.
func (k *connector) ask(found []*agentconfig.Agent, state string) (chosen []*agentconfig.Agent, err error) {
	answers := make(chan string, len(found))
	go func() { // A read of the terminal cannot be interrupted, and Ctrl-C must still end the command.
		defer close(answers)
		lines := bufio.NewScanner(os.Stdin)
		for i := 0; i < len(found) && lines.Scan(); i++ {
			answers <- strings.ToLower(strings.TrimSpace(lines.Text()))
		}
	}()
	for _, a := range found {
		k.say("%s is %s. Do you want to %s it? [Y/n] ", a.Title, state, k.cmd.Name())
		answer, answered := "", false
		select {
		case answer, answered = <-answers:
		case <-k.cmd.Context().Done():
		}
		if !answered {
			return nil, errors.New("there was no answer, so nothing was changed")
		}
		if slices.Contains([]string{"", "y", "yes"}, answer) {
			chosen = append(chosen, a)
		}
	}
	return chosen, nil
}

// open reads an agent's config, and refuses one in which the entry's name is taken by another server.
func (k *connector) open(a *agentconfig.Agent) (*agentconfig.File, error) {
	file, err := a.Open()
	if err != nil {
		return nil, fmt.Errorf("%w; the file was left as it is", err)
	}
	if file.Entry != nil && !file.Entry.Reaches(k.base) && !k.force {
		return nil, fmt.Errorf("%s has a server named %q that is not the bridge at %s; rename it, or give --force",
			file.Path, agentconfig.EntryName, k.base)
	}
	return file, nil
}

func (k *connector) connect(a *agentconfig.Agent, extra []string) error {
	file, badFile := k.open(a)
	command, badCommand := k.stdioCommandLine(a)
	if err := cmp.Or(badFile, badCommand); err != nil {
		return err
	}
	old := file.Entry
	if !old.Reaches(k.base) {
		old = nil // Another server's settings, which may be its secrets, are not for ours.
	}
	entry := a.NewEntry(old, append(command, extra...), k.needsTokenVariable())
	if k.wake {
		a.AllowWaking(entry)
	}
	content, changed, err := file.With(entry)
	switch {
	case err != nil:
		return err
	case !changed:
		k.say("%s is connected already, in %s.\n", a.Title, file.Path)
		return nil
	case k.dryRun:
		// The user's own settings are kept, but not shown, since they may be secret.
		shown, err := file.Show(a.NewEntry(nil, entry.Command(), k.needsTokenVariable()))
		k.say("%s would get this in %s:\n\n%s\n", a.Title, file.Path, shown)
		return err
	}
	if err := file.Save(content); err != nil {
		return err
	}
	k.say("%s is connected, in %s.\n", a.Title, file.Path)
	if old.RunsClient() {
		k.say("Its entry used to run: %s\n", strings.Join(old.Command(), " "))
	} else if old != nil {
		k.say("Its entry used to be for HTTP. That entry's token, and any filter or session in its URL, no longer apply.\n")
	}
	return nil
}

func (k *connector) disconnect(a *agentconfig.Agent) error {
	file, err := k.open(a)
	if err != nil {
		return err
	}
	content, changed, err := file.With(nil)
	switch {
	case err != nil:
		return err
	case !changed:
		k.say("%s is not connected in %s.\n", a.Title, file.Path)
	case k.dryRun:
		k.say("%s would lose its server %q in %s.\n", a.Title, agentconfig.EntryName, file.Path)
	default:
		if err := file.Save(content); err != nil {
			return err
		}
		k.say("%s is disconnected, in %s.\n", a.Title, file.Path)
	}
	return nil
}

// startable reports whether the bridge is one that an agent can start on this machine.
func (k *connector) startable() bool {
	_, err := background.Address(k.base)
	return err == nil
}

// needsTokenVariable reports whether the token comes from its variable, and not from the data directory.
func (k *connector) needsTokenVariable() bool {
	return os.Getenv(tokenfile.Variable) != "" || !tokenfile.IsLoopback(k.base.Hostname())
}

// stdioCommandLine returns what an agent should run. Settings that came from variables become flags,
// since some agents give their servers next to no environment.
func (k *connector) stdioCommandLine(a *agentconfig.Agent) ([]string, error) {
	self, badSelf := background.Executable()
	local, badData := background.In(k.data)
	if err := cmp.Or(badSelf, badData); err != nil {
		return nil, err
	}
	command := []string{self, "stdio"}
	if k.startable() {
		command = append(command, "--start")
	}
	if k.location != "" {
		command = append(command, "--location", k.location)
	} else if !a.NoProject {
		command = append(command, "--project")
	}
	if !k.wake || !a.CanWake() { // Waking needs the tools for patterns even before the first event has come.
		command = append(command, "--own", "auto")
	}
	if a.NeedsDispatch {
		command = append(command, "--dispatch")
	}
	if k.base.String() != dial.DefaultBridge {
		command = append(command, "--bridge", k.base.String())
	}
	if k.data != "" || os.Getenv("XDG_CONFIG_HOME") != "" {
		command = append(command, "--data", local.Dir)
	}
	if k.maxMessage != wire.DefaultMaxMessage {
		command = append(command, "--max-message", k.maxMessage.String())
	}
	if k.caFile == "" {
		return command, nil
	}
	caFile, err := filepath.Abs(k.caFile)
	return append(command, "--ca-file", caFile), err
}

func (k *connector) sayWhatNext() {
	k.say("\nAn agent that is running must be restarted.\n")
	if k.needsTokenVariable() {
		k.say("The config holds no token, so set %s where the agent starts.\n", tokenfile.Variable)
	}
	if k.startable() {
		k.say("It starts the bridge when it needs it. To start the bridge now, run: %s\n", k.hint("bridge-server start"))
		k.say("To give all your agents an MCP server, run: %s NAME -- COMMAND\n", k.hint("bridge-client add"))
	}
	k.say("To check that it all works, run: %s\n", k.hint("bridge-client doctor"))
}
