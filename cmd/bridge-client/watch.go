package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func watchCommand(c *common) *cobra.Command {
	a, w := &agent{common: c}, &agentcmd.Watch{}
	var command string
	cmd := &cobra.Command{
		Use: "watch EVENT [JSON]", Short: "Print events as they happen, or run a command for each",
		Long: "Print events as they happen, one line of JSON each, or run a command for each. The JSON is the\n" +
			"subscription's arguments. A line that has the key gap says that events may have been lost there.\n" +
			"For bridge.pattern it prints matches, and warns of inconclusive outcomes unless the JSON names its outcomes.\n" +
			"To see which events there are, run bridge-client call bridge_list_events.",
		Example: "  bridge-client watch ticker.tick --count 3\n" +
			"  bridge-client watch terminal.exited --session chat-1 --exec ./wake-agent",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: firstArgument(a.names(agentcmd.EventNames)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if w.Count < 0 {
				return errors.New("--count must not be negative")
			}
			w.Arguments, err = agentcmd.Arguments(argumentOr(args, 1, "{}"), os.Stdin, a.limit())
			if err != nil {
				return err
			}
			w.Name, w.Limit, w.Log, w.Handle = args[0], a.limit(), a.log, a.printer().Line
			w.Connect = func() (wire.Socket, error) { return a.connect() }
			if command != "" {
				w.Handle = agentcmd.Exec(command)
			}
			return w.Run(cmd.Context())
		},
	}
	f := cmd.Flags()
	a.viewFlags(cmd)
	f.StringVar(&command, "exec", "", "a shell `command` to run for each event and gap, with its JSON on standard input")
	f.StringVar(&w.CursorFile, "cursor-file", "", "a `file` that keeps the position, so that the next run misses nothing")
	f.IntVar(&w.Count, "count", 0, "stop after this many events")
	return cmd
}
