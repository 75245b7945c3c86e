package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke the tokens of a bridge that is running",
		Long: "Make, list and revoke the tokens of a bridge that is running.\n\n" +
			"These commands act as MCPBRIDGE_TOKEN, or else as the bridge's own token under --data.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(createCommand(), listCommand(), revokeCommand())
	return cmd
}

// tokenRequest is the body of POST /api/tokens.
type tokenRequest struct {
	Label string       `json:"label,omitempty"`
	TTL   string       `json:"ttl,omitempty"`
	User  string       `json:"user,omitempty"`
	Share bool         `json:"share,omitempty"`
	Scope access.Scope `json:"scope"`
}

// scopeFlags holds the flags that say what a token may do.
type scopeFlags struct{ names, locations, origins, tools, events, sessions, senders []string }

// fill adds the flags to scope, and refuses a combination that grants nothing.
// For a user, none at all grants any attaching and calling.
func (l *scopeFlags) fill(scope *access.Scope, forUser bool) error {
	if l.names != nil {
		scope.Attach = &access.Attach{Names: l.names, Locations: l.locations, Sessions: l.sessions, Origins: l.origins}
	}
	if l.tools != nil || l.events != nil {
		scope.Call = &access.Call{Tools: l.tools, Events: l.events, Sessions: l.sessions}
	}
	if l.senders != nil {
		scope.Send = &access.Send{Names: l.senders}
	}
	uses := scope.Attach != nil || scope.Call != nil
	switch {
	case scope.Attach == nil && (l.locations != nil || l.origins != nil):
		return errors.New("--location and --origin bind a host, so they need --attach")
	case !uses && l.sessions != nil:
		return errors.New("--session needs --attach, --tool or --event")
	case !uses && !scope.Sends() && !scope.Metrics && !forUser:
		return errors.New("say what the token may do: --user, --attach, --tool, --event, --send, --administer or --metrics")
	}
	return nil
}

func createCommand() *cobra.Command {
	var (
		api     apiClient
		request tokenRequest
		scope   scopeFlags
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a token, and print it",
		Long: "Make a token, and print it. It cannot be shown again.\n\n" +
			"It can do only what its flags grant. In a pattern, * is any run of characters.",
		Example: "  bridge-server token create --user ada\n" +
			"  bridge-server token create --tenant acme --administer\n" +
			"  bridge-server token create --attach github --label 'GitHub server'\n" +
			"  bridge-server token create --tool 'github_*' --session 'ada/*' --ttl 720h",
		Args: cobra.NoArgs,
		// No variable fills these flags: those of the same names are for hosts and agents.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.FromEnvironment(cmd.Flags(), "bridge", "data", "tenant", "config"); err != nil {
				return err
			}
			if cmd.Flags().Changed("ttl") && request.TTL == "" {
				return errors.New("--ttl needs a time")
			}
			if cmd.Flags().Changed("user") && request.User == "" { // An unset shell variable must not make a shared token.
				return errors.New("--user needs a name")
			}
			return scope.fill(&request.Scope, request.User != "")
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			var made auth.Listed
			if err := api.ask(cmd.Context(), http.MethodPost, "api/tokens", request, &made); err != nil {
				return err
			}
			if asJSON {
				return printJSON(made)
			}
			if cli.IsTerminal(os.Stdout) {
				note := fmt.Sprintf("Token %s of tenant %s; expires: %s. It is shown only now. The bridge is at %s",
					made.ID, made.Tenant, expiry(made), api.address())
				fmt.Fprintln(os.Stderr, cli.Printable(note))
			}
			_, err := fmt.Println(cli.Printable(made.Token))
			return err
		},
	}
	api.addFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&request.Label, "label", "", "a `text` that says what it is for")
	f.StringVar(&request.User, "user", "", "the `name` of the user whom it belongs to; alone, it lets the token attach and call as that user")
	f.StringVar(&request.TTL, "ttl", "", "the `time` that it lasts, such as 15m or 720h (default: as long as its maker; 1h for a page)")
	f.StringArrayVar(&scope.names, "attach", nil, "a `name` that it may attach under, and owns unless it has a *; repeatable")
	f.StringArrayVar(&scope.locations, "location", nil, "a `pattern` of the locations at which it must attach; repeatable")
	f.StringArrayVar(&scope.origins, "origin", nil, "the `origin` of a page that it must attach from; repeatable")
	f.StringArrayVar(&scope.tools, "tool", nil, "a `pattern` of the tools that it may call, such as github_*; repeatable")
	f.StringArrayVar(&scope.events, "event", nil, "a `pattern` of the events that it may get, such as ci.*; repeatable")
	f.StringArrayVar(&scope.senders, "send", nil, "a `name` that it may send events under, and owns unless it has a *; repeatable")
	f.StringArrayVar(&scope.sessions, "session", nil, "a `pattern` of the sessions that it is held to; repeatable")
	f.BoolVar(&request.Scope.Mint, "mint", false, "it may make tokens within its own scope")
	f.BoolVar(&request.Scope.Administer, "administer", false, "it may do everything in its tenant")
	f.BoolVar(&request.Scope.Metrics, "metrics", false, "it may read /metrics, and nothing else")
	f.BoolVar(&request.Share, "share", false, "it may own a name that another token owns, as for a rotation")
	f.BoolVar(&asJSON, "json", false, "print its ID, scope and expiry too, as JSON")
	return cmd
}

func listCommand() *cobra.Command {
	var api apiClient
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens that have not ended, oldest first",
		Example: "  bridge-server token list --tenant acme",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all := []auth.Listed{}
			for {
				var page struct {
					Tokens []auth.Listed
					Next   string
				}
				if err := api.ask(cmd.Context(), http.MethodGet, "api/tokens", nil, &page); err != nil {
					return err
				}
				all = append(all, page.Tokens...)
				if page.Next == "" {
					break
				}
				api.after = page.Next
			}
			slices.SortStableFunc(all, func(a, b auth.Listed) int { return a.Created.Compare(b.Created) })
			if asJSON {
				return printJSON(map[string]any{"tokens": all})
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tTENANT\tUSER\tEXPIRES\tLABEL\tSCOPE")
			for _, t := range all {
				row := []string{t.ID, t.Tenant, t.User, expiry(t), t.Label, string(wire.Marshal(t.Scope))}
				fmt.Fprintln(table, cli.Printable(strings.Join(row, "\t")))
			}
			return table.Flush()
		},
	}
	api.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// tokenID finds the ID in itself, in a principal, or in a whole token, whose secret must not get into a URL.
var tokenID = regexp.MustCompile(`^(?:token:|mcpb_)?([a-z2-7]{16})(?:_\w+)?$`)

func revokeCommand() *cobra.Command {
	var api apiClient
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token, the tokens that it has made, and all that they have open",
		Example: "  bridge-server token revoke k3v7q2xw5m4a6zrt",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			found := tokenID.FindStringSubmatch(strings.TrimSpace(args[0]))
			if found == nil {
				return errors.New("that is not a token's ID; bridge-server token list shows them")
			}
			if err := api.ask(cmd.Context(), http.MethodDelete, "api/tokens/"+found[1], nil, &struct{}{}); err != nil {
				return err
			}
			fmt.Println("Revoked", found[1])
			return nil
		},
	}
	api.addFlags(cmd)
	return cmd
}

func expiry(t auth.Listed) string {
	if t.Expires.IsZero() {
		return "never"
	}
	return t.Expires.Format(time.RFC3339)
}

func printJSON(value any) error {
	_, err := fmt.Println(cli.Printable(string(wire.Marshal(value))))
	return err
}
