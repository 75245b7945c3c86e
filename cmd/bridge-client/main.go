// Command bridge-client publishes MCP servers and terminals on a bridge, and lets a shell or a stdio
// agent use one.
//
// Each file defines one command or a few related ones, and only turns flags into calls of the packages
// under internal/client. Begin with rootCommand in main.go, which lists them.
package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// common holds the flags that every command has.
type common struct {
	bridge, data, location, caFile string
	maxMessage                     cli.Size
	log                            *slog.Logger
}

// limit returns the size of the largest message, with room for what the bridge adds to one.
func (c *common) limit() int { return int(c.maxMessage) + wire.Headroom }

// hint returns a command for the user to run next, with the flags that make it reach the same bridge.
func (c *common) hint(command string) string {
	if c.bridge != dial.DefaultBridge {
		command += " --bridge " + cli.QuoteArgument(c.bridge)
	}
	if c.data != "" {
		command += " --data " + cli.QuoteArgument(c.data)
	}
	return command
}

func main() {
	proc.Guard()
	cli.Main(rootCommand())
}

func rootCommand() *cobra.Command {
	c := &common{maxMessage: wire.DefaultMaxMessage, log: cli.Logger(false)}
	root := publishCommand(c)
	f := root.PersistentFlags()
	f.StringVar(&c.bridge, "bridge", dial.DefaultBridge, "the bridge's base `URL`")
	f.StringVar(&c.data, "data", "",
		"the `directory` of a local bridge's token, and of logins (default: mcpbridge in your config directory)")
	f.StringVar(&c.location, "location", "", "the `workspace`, usually a directory; compared exactly")
	f.StringVar(&c.caFile, "ca-file", "", "a `file` of certificates to trust besides the system's, for the bridge and for remote servers")
	f.Var(&c.maxMessage, "max-message", "the largest message")

	// These set up the user's agents.
	root.AddCommand(connectCommand(c), disconnectCommand(c), doctorCommand(c), wakeHookCommand(c))

	// These act as an agent.
	root.AddCommand(stdioCommand(c), listCommand(c), callCommand(c), sessionsCommand(c), watchCommand(c), patternCommand(c))

	// These send events.
	root.AddCommand(emitCommand(c), eventTypeCommand(c))

	// These edit the servers of the background bridge.
	root.AddCommand(addCommand(c), removeCommand(c))

	// These publish servers, or look after those that are published.
	root.AddCommand(checkCommand(c), tuiCommand(c), statusCommand(c), restartCommand(c), loginCommand(c), logoutCommand(c))

	completeValues(root)
	return root
}
