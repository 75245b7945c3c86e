package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// serverFlags holds the flags that describe one server, as an entry of a file does.
type serverFlags struct {
	config.Server
	headers    []string
	standalone bool
}

func (s *serverFlags) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.StringVar(&s.Name, "name", "", "the host's `name`; agents see a tool as NAME_tool (default: from the command)")
	f.StringVar(&s.URL, "url", "", "the `URL` of a remote server to publish")
	f.StringVar(&s.Transport, "transport", "", "with --url, its `kind`: http or sse (default: try both)")
	f.StringArrayVar(&s.headers, "header", nil, "with --url, a header as `'Name: value'`; repeatable")
	f.BoolVar(&s.standalone, "standalone-sse", false, "with --url, insist on the GET stream, or with =false never open it")
	f.StringVar(&s.Title, "title", "", "`text` that tells this host from others of its name")
	f.StringVar(&s.Protocol, "protocol", "", "the MCP `revision` to open the server with (default: 2025-11-25, else 2026-07-28)")
	f.BoolVar(&s.Roots, "roots", false, "let the server ask agents for their roots; some then replace their allowed directories")
	f.BoolVar(&s.PerSession, "per-session", false, "run the server once for each agent session")
	f.BoolVar(&s.Events, "events", false, "relay the server's events; implies --protocol 2026-07-28")
	f.StringSliceVar(&s.Allow, "allow-tools", nil, "publish only the tools that match these `globs`")
	f.StringSliceVar(&s.Deny, "deny-tools", nil, "do not publish the tools that match these `globs`")
	return f
}

// entry validates the flags and returns a config with the one server that they describe.
func (s *serverFlags) entry(f *pflag.FlagSet, command []string) (*config.Config, error) {
	s.Command, s.Headers = command, map[string]string{}
	for _, header := range s.headers {
		name, value, ok := strings.Cut(header, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("a --header is written as 'Name: value', on one line")
		}
		s.Headers[http.CanonicalHeaderKey(name)] = value
	}
	for _, globs := range [][]string{s.Allow, s.Deny} {
		for i := range globs {
			globs[i] = strings.TrimSpace(globs[i]) // Otherwise 'a, b' would not deny b.
		}
	}
	if f.Changed("standalone-sse") {
		s.StandaloneSSE = &s.standalone
	}
	if _, err := httpconn.ParseURL(s.URL); s.URL != "" && err != nil {
		return nil, err
	}
	if s.Events {
		if err := s.OpenForEvents(); err != nil {
			return nil, err
		}
	}
	s.Name = cmp.Or(s.Name, publish.NameOf(command))
	switch {
	case s.Name == "":
		return nil, errors.New("give the host a name with --name")
	case !slices.Contains([]string{"", "http", "sse"}, s.Transport):
		return nil, errors.New("--transport is http or sse")
	case s.URL == "" && (s.Transport != "" || s.headers != nil || s.StandaloneSSE != nil):
		return nil, errors.New("--transport, --header and --standalone-sse need --url")
	}
	return &config.Config{Servers: []config.Server{s.Server}}, ident.Labels{Name: s.Name, Title: s.Title, Protocol: s.Protocol}.Check()
}

func publishCommand(c *common) *cobra.Command {
	one, h := &serverFlags{}, &hosting{files: files{common: c}}
	own := one.flags()
	cmd := &cobra.Command{
		Use:   "bridge-client [flags] -- COMMAND [ARG...]",
		Short: "Publish MCP servers on a bridge",
		Long: "Publish MCP servers on a bridge: a command that speaks stdio, with --url a remote server,\n" +
			"or with --config all those in a file that another MCP client already has.\n\n" +
			"Each flag has a variable: MCPBRIDGE_NAME for --name, and so on. The token is MCPBRIDGE_TOKEN;\n" +
			"without that, a bridge on loopback gets the one that bridge-server keeps under --data.",
		Example: "  bridge-client --name fs -- npx -y @modelcontextprotocol/server-filesystem .\n" +
			"  bridge-client --name docs --url http://127.0.0.1:3000/mcp\n" +
			"  bridge-client --config ~/.cursor/mcp.json",
		Args: cobra.ArbitraryArgs,
		ValidArgsFunction: func(_ *cobra.Command, command []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(command) > 0 || strings.ContainsAny(typed, `./\~`) { // This is a server's program, or one of its arguments.
				return nil, cobra.ShellCompDirectiveDefault
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, command []string) (err error) {
			cli.RaiseHeapFloor()
			if (len(command) > 0 || one.URL != "") && strings.Join(h.paths, ",") == os.Getenv("MCPBRIDGE_CONFIG") {
				h.paths = nil // The variable is only a default, which a command or a --url replaces.
			}
			ways := min(len(command), 1) + min(len(one.URL), 1) + min(len(h.paths), 1)
			switch {
			case len(command) > 0 && cmd.ArgsLenAtDash() != 0:
				return fmt.Errorf("%q is not a command of bridge-client; to publish a server, put -- before its command", command[0])
			case ways != 1:
				return errors.New("give either -- COMMAND or --url or --config; see --help")
			case len(h.paths) == 0:
				entry, err := one.entry(own, command)
				if err != nil {
					return err
				}
				return h.publishOne(cmd.Context(), entry)
			}
			own.VisitAll(func(f *pflag.Flag) {
				if f.Changed {
					err = fmt.Errorf("--%s describes one server; with --config, set it in that server's entry", f.Name)
				}
			})
			if err != nil {
				return err
			}
			return h.publishFiles(cmd.Context())
		},
	}
	cmd.Flags().AddFlagSet(own)
	h.flags(cmd.Flags())
	return cmd
}
