// Command bridge-server runs a bridge.
package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/catalog"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/events"
	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/wire"
	"github.com/mcpbridge/mcpbridge/internal/ws"
)

type settings struct {
	listen, data  string
	drain         time.Duration
	retainMiB     uint32
	allowWebhooks []string
	verbose       bool
	registry      attach.Options
	bridge        bridge.Options
}

func main() {
	s := settings{registry: attach.Options{MaxMessage: wire.DefaultMaxMessage}}
	root := &cobra.Command{
		Use:   "bridge-server",
		Short: "Run a bridge between hosts that dial in and the agents that call their tools",
		Long: "Run a bridge between hosts that dial in and the agents that call their tools.\n\n" +
			"Each flag has a variable: MCPBRIDGE_LISTEN for --listen, and so on. The token is MCPBRIDGE_TOKEN;\n" +
			"without that, one is made at the first start and kept under --data.",
		Example: "  bridge-server\n  bridge-server --allow-origin http://localhost:5173 --reserve github",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context()) },
	}
	f := root.Flags()
	f.StringVar(&s.listen, "listen", "127.0.0.1:7777", "the `address` to listen on")
	f.StringVar(&s.data, "data", "", "the `directory` of the token, the pairings and the event log (default: mcpbridge in your config directory)")
	f.StringArrayVar(&s.bridge.AllowOrigins, "allow-origin", nil, "a web `origin` whose pages may use the bridge; repeatable")
	f.StringVar(&s.bridge.PublicURL, "public-url", "", "the bridge's `URL` behind a proxy or tunnel")
	f.StringArrayVar(&s.registry.Reserved, "reserve", nil, "a `name` that no host may take; repeatable")
	f.DurationVar(&s.registry.CallTimeout, "call-timeout", host.DefaultCallTimeout, "how long a call may go without an answer or progress")
	f.DurationVar(&s.registry.Keepalive, "keepalive", ws.DefaultKeepalive, "the time between pings")
	f.DurationVar(&s.drain, "drain-timeout", 30*time.Second, "how long calls may take to finish at shutdown")
	f.Var((*cli.Size)(&s.registry.MaxMessage), "max-message", "the largest message")
	f.IntVar(&s.registry.NameLength, "name-length", catalog.DefaultNameLength, "the longest tool name on /mcp")
	f.DurationVar(&s.registry.Events.MaxAge, "retain", events.DefaultMaxAge, "how long events are kept")
	f.Uint32Var(&s.retainMiB, "retain-mib", 1024, "how many `MiB` of events are kept")
	f.DurationVar(&s.registry.Events.PollFloor, "poll-floor", events.DefaultPollFloor, "the least time between two polls of a host's events")
	f.StringArrayVar(&s.allowWebhooks, "allow-webhook", nil, "a private address or `range`, such as 10.1.0.0/16, that webhooks may reach; repeatable")
	f.BoolVar(&s.verbose, "verbose", false, "also log messages that had nobody to go to")
	s.addIdentity(root)
	root.CompletionOptions.HiddenDefaultCmd = true
	cli.Main(root)
}
