package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/client/agentcmd"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// api returns the routes of the bridge that the flags name.
func (a *agent) api() (agentcmd.API, error) {
	bridge, badBridge := dial.ParseBridge(a.bridge)
	options, badEndpoint := a.endpoint()
	return agentcmd.API{Bridge: bridge, Options: options}, cmp.Or(badBridge, badEndpoint)
}

// givenFlags returns those of some flags that were given, as a query. An empty one stays in, so that the bridge refuses it:
// an unset shell variable must not turn an event for one session into one for all.
func givenFlags(cmd *cobra.Command, names ...string) url.Values {
	query := url.Values{}
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed || flag.Value.String() != "" {
			query.Set(name, flag.Value.String())
		}
	}
	return query
}

func emitCommand(c *common) *cobra.Command {
	a, e := &agent{common: c}, &agentcmd.Emit{}
	cmd := &cobra.Command{
		Use: "emit EVENT [JSON]", Short: "Send an event, or one for each line of standard input",
		Long: "Send an event, whose data is a JSON object. With no JSON, or with -, send one for each line of standard input.\n" +
			"It succeeds once the bridge has stored the event, and retries in a way that cannot store it twice.",
		Example: `  bridge-client emit ci.deploy.started '{"id": 7}'` + "\n  bridge-client emit ci.build.finished < builds.jsonl",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: firstArgument(a.names(agentcmd.EventNames)),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			e.API, err = a.api()
			if err != nil {
				return err
			}
			e.Name, e.Query, e.Sent = args[0], givenFlags(cmd, "session", "user"), a.printer().Receipt
			if data := argumentOr(args, 1, "-"); data != "-" {
				return e.One(cmd.Context(), []byte(data))
			}
			return e.Lines(cmd.Context(), os.Stdin)
		},
	}
	f := cmd.Flags()
	f.String("session", "", "the only `session` that gets the event")
	f.String("user", "", "the `user` whose session that is, if the token has none")
	f.StringVar(&e.Key, "idempotency-key", "", "a `key` that makes it safe to run this again; lines get KEY.1, KEY.2 and so on")
	f.DurationVar(&e.Patience, "retry-for", time.Minute, "for how long to try each event while the bridge cannot take it")
	f.BoolVar(&a.json, "json", false, "print each event's ID and time as a line of JSON")
	return cmd
}

func eventTypeCommand(c *common) *cobra.Command {
	a := &agent{common: c}
	root := &cobra.Command{
		Use: "event-type", Short: "Declare, list and remove the types of the events that emit sends",
		Example: "  bridge-client event-type declare probe.health.ok\n  bridge-client event-type list",
		Args:    cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the whole result as JSON")
	// add adds a subcommand that takes a number of arguments.
	add := func(use, short, example string, count int, work func(*cobra.Command, agentcmd.API, string) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Example: "  bridge-client event-type " + example, Args: cobra.ExactArgs(count)}
		if count > 0 {
			cmd.ValidArgsFunction = firstArgument(a.names(agentcmd.EventNames))
		}
		cmd.RunE = func(_ *cobra.Command, args []string) error {
			api, err := a.api()
			if err != nil {
				return err
			}
			return work(cmd, api, argumentOr(args, 0, ""))
		}
		root.AddCommand(cmd)
		return cmd
	}
	var description, schemaFile string
	declare := add("declare EVENT", "Make a type before its first event, or replace its description and schema",
		"declare ci.deploy.started --schema deploy.schema.json", 1,
		func(cmd *cobra.Command, api agentcmd.API, name string) error {
			schema, err := readSchema(schemaFile)
			if err != nil {
				return err
			}
			definition := wire.Object{}.WithText("description", description).With("payloadSchema", schema)
			return a.printer().DeclareEventType(cmd.Context(), api, name, definition.Raw())
		})
	declare.Flags().StringVar(&description, "description", "", "a `text` that tells agents what the event means")
	declare.Flags().StringVar(&schemaFile, "schema", "", "a `file` with the JSON Schema that each event's data must fit")
	add("list", "List the types", "list --json", 0,
		func(cmd *cobra.Command, api agentcmd.API, _ string) error {
			return a.printer().EventTypes(cmd.Context(), api)
		})
	remove := add("remove EVENT", "Remove a type, which ends its subscriptions", "remove ci.deploy.started", 1,
		func(cmd *cobra.Command, api agentcmd.API, name string) error {
			return a.printer().RemoveEventType(cmd.Context(), api, name, givenFlags(cmd, "user"))
		})
	remove.Flags().String("user", "", "the `user` whose type it is, for an administrator")
	return root
}

// readSchema returns the JSON in a file, or nil if no file is named.
func readSchema(file string) (schema wire.Raw, err error) {
	if file == "" {
		return nil, nil
	}
	text, _, err := config.ReadText(file)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, fmt.Errorf("%s is not valid JSON: %w", file, err)
	}
	return schema, nil
}
