// Command bridge-server runs a bridge, and manages the tokens of one that is running.
//
// Begin with main.go, which turns flags into settings, and serve.go, which opens the registry and
// serves it. publish.go runs the servers of --publish, and shutdown.go has the order in which a bridge stops.
package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
)

// configVariable is the variable of --config. The usual name, MCPBRIDGE_CONFIG, belongs to bridge-client.
const configVariable = "MCPBRIDGE_SERVER_CONFIG"

// settings holds what the flags, their variables and the config file say.
type settings struct {
	config, listen, data string
	tlsCert, tlsKey      string
	audit                string
	logFile              io.Writer          // It is set for the background bridge, which logs there and prints no banner.
	background           *background.Bridge // It is set for the background bridge, which publishes the servers in its directory.
	publish              []string
	logFormat, logLevel  cli.Choice
	drain, drainDelay    time.Duration
	allowWebhooks        []string
	oidc                 bridge.OIDC
	registry             attach.Options
	bridge               bridge.Options
}

func main() {
	proc.Guard()
	cli.Main(new(settings).command())
}

func (s *settings) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "bridge-server",
		Short: "Run a bridge between hosts that dial in and the agents that call their tools",
		Long: "Run a bridge between hosts that dial in and the agents that call their tools.\n\n" +
			"Each flag has a variable, such as MCPBRIDGE_LISTEN for --listen, and a key in the --config file.\n" +
			"A flag wins over its variable, and that over the file. The token is MCPBRIDGE_TOKEN; without that,\n" +
			"one is made at the first start and kept under --data.",
		Example: `  # On your own machine; after bridge-client connect, agents start it for you
  bridge-server
  bridge-server start
  bridge-server --publish ~/.cursor/mcp.json
  bridge-server --allow-origin http://localhost:5173 --reserve github

  # For a team, with TLS or behind a proxy
  bridge-server --listen :443 --tls-cert cert.pem --tls-key key.pem --public-url https://bridge.example.com
  bridge-server --public-url https://example.com/bridge --log-format json --audit audit.log

  # From a file
  bridge-server check --config bridge.yaml
  bridge-server --config bridge.yaml

  # As a node of a cluster, with MCPBRIDGE_TOKEN set
  bridge-server --listen :7777 --database postgres://bridge@db/bridge --nats nats://nats:4222`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context()) },
	}
	s.addFlags(root.Flags())
	s.addIdentity(root)
	check := s.checkCommand(root)
	root.AddCommand(check)
	root.AddCommand(backgroundCommands()...)
	s.addBackupCommands(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd != root && cmd != check {
			return nil
		}
		return s.load(cmd.Flags())
	}
	cli.Complete(root)
	return root
}

func (s *settings) addFlags(f *pflag.FlagSet) {
	s.registry.MaxMessage, s.registry.Limits = wire.DefaultMaxMessage, attach.Limits(quota.Defaults)
	s.logFormat = cli.Choice{Value: "text", Of: []string{"text", "json"}}
	s.logLevel = cli.Choice{Value: "info", Of: []string{"debug", "info", "warn", "error"}}

	f.StringVar(&s.config, "config", "", "a YAML or JSON `file` of these settings; its variable is "+configVariable)
	cli.SetVariable(f.Lookup("config"), configVariable)
	f.StringVar(&s.listen, "listen", "127.0.0.1:7777", "the `address` to listen on")
	f.StringVar(&s.bridge.PublicURL, "public-url", "", "the `URL` at which others reach the bridge")
	f.StringVar(&s.tlsCert, "tls-cert", "",
		"a PEM `file` with the certificate and its chain, to serve HTTPS; read again when it changes")
	f.StringVar(&s.tlsKey, "tls-key", "", "a PEM `file` with that certificate's key")
	f.StringVar(&s.data, "data", "",
		"the `directory` of the token, the pairings and the event log (default: mcpbridge in your config directory)")
	f.StringVar(&s.registry.Database, "database", "", "the `URL` of a PostgreSQL database, to use in place of SQLite under --data")
	f.StringVar(&s.registry.NATS, "nats", "",
		"the `URL` of NATS, or several with commas, to run as a node of a cluster; needs --database")
	f.StringArrayVar(&s.publish, "publish", nil, "a `file` that lists MCP servers, in any client's dialect, to run and publish; repeatable")
	f.StringArrayVar(&s.bridge.AllowOrigins, "allow-origin", nil, "a web `origin` whose pages may use the bridge; repeatable")
	f.StringArrayVar(&s.allowWebhooks, "allow-webhook", nil,
		"a private address or `range`, such as 10.1.0.0/16, that webhooks may reach; repeatable")
	f.StringArrayVar(&s.registry.Reserved, "reserve", nil, "a `name` that no host may take; repeatable")
	f.DurationVar(&s.registry.CallTimeout, "call-timeout", hostconn.DefaultCallTimeout, "how long a call may go without an answer or progress")
	f.DurationVar(&s.registry.Keepalive, "keepalive", ws.DefaultKeepalive, "the time between pings")
	f.DurationVar(&s.drain, "drain-timeout", 30*time.Second, "how long calls may take to finish at shutdown")
	f.DurationVar(&s.drainDelay, "drain-delay", 0,
		"how long to serve on at shutdown while /readyz fails, so that a load balancer notices")
	f.Var((*cli.Size)(&s.registry.MaxMessage), "max-message", "the largest message")
	f.Var((*cli.Bytes)(&s.registry.MaxMemory), "max-memory",
		"the memory limit; past it, whoever holds the most is refused (default: 1GiB, or 32 times --max-message if that is more)")
	f.IntVar(&s.registry.NameLength, "name-length", catalog.DefaultNameLength, "the longest tool name on /mcp")
	f.DurationVar(&s.registry.Events.Retain, "retain", eventlog.DefaultRetain, "how long events are kept")
	f.DurationVar(&s.registry.Events.PollFloor, "poll-floor", eventlog.DefaultPollFloor, "the least time between two polls of a host's events")
	f.StringVar(&s.audit, "audit", "", "a `file` to which a line of JSON is added for each request, or - for standard output")
	f.Var(&s.logFormat, "log-format", "the form of the log on standard error")
	f.Var(&s.logLevel, "log-level", "the least level that is logged")
	addLimits(f, &s.registry.Limits)
}

// addLimits adds the flags that are also the keys of a tenant in the config file.
func addLimits(f *pflag.FlagSet, l *attach.Limits) {
	f.Var((*cli.Count)(&l.Sockets), "max-sockets", "how many hosts a tenant may have attached")
	f.Var((*cli.Count)(&l.Sessions), "max-sessions", "how many MCP sessions a tenant's agents may have")
	f.Var((*cli.Count)(&l.Calls), "max-calls", "how many calls a tenant may have in flight")
	f.Var((*cli.Count)(&l.RequestRate), "max-request-rate", "how many requests a tenant's agents may send in a second")
	f.Var((*cli.Count)(&l.AttachRate), "max-attach-rate", "how many sockets a tenant's hosts may open in a second")
	f.Var((*cli.Count)(&l.Subscriptions), "max-subscriptions", "how many subscriptions a tenant may have")
	f.Var((*cli.Bytes)(&l.StoredBytes), "max-stored-bytes", "how much of a tenant's events is kept")
}
