// Command bridge-client publishes MCP servers and terminals on a bridge, and lets a shell or a stdio
// agent use one.
package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// common are the flags of every command.
type common struct {
	bridge, data, location, caFile string
	maxMessage                     cli.Size
	log                            *slog.Logger
}

// limit leaves room for what the bridge adds to a message.
func (c *common) limit() int { return int(c.maxMessage) + wire.Headroom }

func main() {
	proc.Guard()
	cli.Main(rootCommand())
}

func rootCommand() *cobra.Command {
	c := &common{maxMessage: wire.DefaultMaxMessage, log: cli.Logger(false)}
	root := publishCommand(c)
	f := root.PersistentFlags()
	f.StringVar(&c.bridge, "bridge", dial.DefaultBridge, "the bridge's base `URL`")
	f.StringVar(&c.data, "data", "", "the `directory` of a local bridge's token, and of logins (default: mcpbridge in your config directory)")
	f.StringVar(&c.location, "location", "", "the `workspace`, usually a directory; compared exactly")
	f.StringVar(&c.caFile, "ca-file", "", "a `file` of certificates to trust besides the system's, for the bridge and for remote servers")
	f.Var(&c.maxMessage, "max-message", "the largest message")
	root.AddCommand(stdioCommand(c), listCommand(c), callCommand(c), watchCommand(c), patternCommand(c),
		checkCommand(c), tuiCommand(c), statusCommand(c), restartCommand(c), loginCommand(c), logoutCommand(c))
	completeValues(root)
	return root
}
