package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/agentconfig"
	"github.com/mcpbridge/mcpbridge/internal/client/wake"
)

// wakeDir is the folder of the data directory in which a hook finds its conversation.
const wakeDir = "wake"

// waking holds the flags of stdio for waking.
type waking struct {
	on       bool
	maxWakes int
}

func (w *waking) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.on, "wake", false, "add the tools with which the agent asks to be woken; connect --wake sets up the rest")
	cmd.Flags().IntVar(&w.maxWakes, "max-wakes", wake.DefaultMaxWakes, "how often one conversation may be woken in an hour")
}

// options returns nil if waking is off.
func (w *waking) options(a *agent) (*wake.Options, error) {
	switch {
	case !w.on:
		return nil, nil
	case w.maxWakes < 1:
		return nil, errors.New("--max-wakes must be at least 1")
	case a.host != "":
		return nil, errors.New("--wake cannot go with --host, which leaves out the bridge's tools for events")
	}
	dir, err := datadir.Path(a.data, wakeDir)
	return &wake.Options{Dir: dir, MaxWakes: w.maxWakes, Log: a.log}, err
}

func wakeHookCommand(c *common) *cobra.Command {
	return &cobra.Command{
		Use: agentconfig.WakeHookCommand, Short: "Wait for a wake, as a hook of Claude Code or opencode", Args: cobra.NoArgs, Hidden: true,
		Long: "Handle the event of an agent that is on standard input. At the end of a turn, wait until the conversation\n" +
			"is to be woken, print why to standard error, and exit with 2. connect --wake has the agent run this.",
		Example: "  bridge-client wake-hook < event.json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := datadir.Path(c.data, wakeDir)
			if err != nil {
				return err
			}
			woken, err := wake.Hook(cmd.Context(), dir, os.Stdin, os.Stdout, os.Stderr)
			if woken {
				os.Exit(2)
			}
			return err
		},
	}
}

// hookChange returns what must change for an agent to have the hook for waking, or not to have it. That may be nil.
func (k *connector) hookChange(a *agentconfig.Agent, wanted bool) (*agentconfig.HookChange, error) {
	if !wanted {
		return a.WakeHook(nil)
	}
	self, badSelf := background.Executable()
	local, badData := background.In(k.data)
	if err := cmp.Or(badSelf, badData); err != nil {
		return nil, err
	}
	return a.WakeHook([]string{self, agentconfig.WakeHookCommand, "--data", local.Dir})
}

// withHook runs editEntry, and then adds or removes the hook. It does neither if the hook's file cannot be edited.
func (k *connector) withHook(a *agentconfig.Agent, wanted bool, editEntry func() error) error {
	change, err := k.hookChange(a, wanted)
	if err == nil {
		err = editEntry()
	}
	if err != nil || change == nil {
		return err
	}
	verb := "removed from"
	if wanted {
		verb = "written to"
	}
	if k.dryRun {
		k.say("The hook for waking would be %s %s.\n", verb, change.Path)
		return nil
	}
	if err := change.Apply(); err != nil {
		return err
	}
	k.say("The hook for waking was %s %s.\n", verb, change.Path)
	return nil
}

// connectWaking connects an agent, and turns waking on or off as the flag says.
func (k *connector) connectWaking(a *agentconfig.Agent, extra []string) error {
	wanted := k.wake && a.CanWake()
	if wanted {
		extra = append([]string{"--wake"}, extra...)
	} else if k.wake {
		k.say("%s has no way to be woken when it is idle. It can wait with bridge_wait_for_event instead.\n", a.Title)
	}
	return k.withHook(a, wanted, func() error { return k.connect(a, extra) })
}
