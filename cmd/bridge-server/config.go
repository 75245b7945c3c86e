package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/flagfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// configFormat describes the config file. Loading a file puts each tenant's limits into tenants.
func configFormat(flags *pflag.FlagSet, tenants map[string]*attach.Limits) flagfile.Format {
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains([]string{"config", "help", "version"}, f.Name) {
			keys.AddFlag(f)
		}
	})
	clients := "this looks like a list of MCP servers, which is for --publish, or bridge-client --config"
	return flagfile.Format{
		Flags: keys,
		Hints: map[string]string{
			"token": "the token is the variable " + tokenfile.Variable, "port": "give the address as listen: 127.0.0.1:7777",
			"limits": "each limit is a key of its own, such as max-calls", "tls": "the keys are tls-cert and tls-key",
			"mcpServers": clients, "servers": clients,
		},
		Section: flagfile.Section{
			Key: "tenants", Usage: "limits by the name of a tenant, in place of those at the top",
			Check: ident.CheckTenant, Pattern: `^[^\x00-\x1f]{1,256}$`,
			Flags: func(name string) *pflag.FlagSet {
				tenants[name] = &attach.Limits{}
				return limitFlags(tenants[name])
			},
		},
	}
}

func limitFlags(limits *attach.Limits) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	addLimits(flags, limits)
	return flags
}

// load takes from the config file each setting that no flag or variable gave, and then validates all of them.
func (s *settings) load(flags *pflag.FlagSet) error {
	if s.config != "" {
		tenants := map[string]*attach.Limits{}
		if err := configFormat(flags, tenants).Load(s.config); err != nil {
			return err
		}
		s.registry.TenantLimits = map[string]attach.Limits{}
		for name, limits := range tenants {
			s.registry.TenantLimits[name] = *limits
		}
	}
	return s.validate(flags)
}

// checkCommand returns the command "check". It shares the flags of root, so it sees the settings that serving would use.
func (s *settings) checkCommand(root *cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: "check --config FILE", Short: "Check the settings and show where each comes from, without serving", Args: cobra.NoArgs,
		Long: "Check the settings and show where each comes from, with passwords masked. It takes the flags and\n" +
			"variables of bridge-server too. Nothing is written, started or contacted.",
		RunE: func(cmd *cobra.Command, _ []string) error { return s.check(cmd.Flags()) },
	}
	cmd.Flags().AddFlagSet(root.Flags())
	return cmd
}

// check reads the TLS files, which validation does not, and prints the settings.
func (s *settings) check(flags *pflag.FlagSet) error {
	log, flush := s.logger()
	defer flush()
	if _, err := s.tlsConfig(log); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(cli.Printable(s.describe(flags)))
	return err
}

// describe lists the settings that were given.
func (s *settings) describe(flags *pflag.FlagSet) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	flags.VisitAll(func(f *pflag.Flag) {
		value := cli.HidePasswords(f.Value.String())
		if redact.Named(f.Name) && f.Value.Type() == "string" && !cli.IsPath(f) {
			value = redact.Mask
		}
		if f.Changed && f.Name != "config" {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", f.Name, value, strings.TrimSuffix(cli.Source(f), ": "+f.Name))
		}
	})
	_ = table.Flush()
	for _, name := range slices.Sorted(maps.Keys(s.registry.TenantLimits)) {
		var own []string
		limitFlags(new(s.registry.TenantLimits[name])).VisitAll(func(f *pflag.Flag) {
			if f.DefValue != "0" {
				own = append(own, " "+f.Name+" "+f.DefValue)
			}
		})
		fmt.Fprintf(&out, "tenant %s:%s\n", name, strings.Join(own, ","))
	}
	return out.String() + "The settings are valid.\n"
}
