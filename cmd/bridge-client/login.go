package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/oauth"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
)

// accountCommand gives cmd the flags that name one remote server, and has it run work on the login to that server.
func accountCommand(c *common, cmd *cobra.Command, work func(*config.Server, supervise.Remote) error) *cobra.Command {
	f, entry := &files{common: c, orShared: true}, &config.Server{}
	f.flags(cmd.Flags())
	cmd.Flags().StringVar(&entry.URL, "url", "", "the server's `URL`, in the place of a name")
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), firstArgument(f.entries(true))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 1 && entry.URL == "" {
			_, loaded, err := f.load()
			if err == nil {
				entry, err = loaded.Remote(args[0])
			}
			if err != nil {
				return err
			}
		} else if len(args) > 0 || entry.URL == "" {
			return errors.New("give either a server's name or --url")
		}
		r, err := supervise.Reach(entry, c.caFile, c.data)
		if err == nil && r.Account == nil {
			err = errors.New("this server has no login: it has credentials of its own, or OAuth is off, or --data is needed")
		} else if err == nil {
			err = work(entry, r)
		}
		if err != nil {
			return errors.New(redact.Scrubber(entry.Secrets())(err.Error()))
		}
		return nil
	}
	return cmd
}

func loginCommand(c *common) *cobra.Command {
	var scopes []string
	var noBrowser bool
	var clientDocument string
	cmd := &cobra.Command{
		Use: "login [NAME]", Short: "Log in to a remote server with OAuth",
		Long: "Log in to a remote server with OAuth. Without --config, the name is that of a server from bridge-client add.",
		Example: "  bridge-client login tracker\n  bridge-client login tracker --config mcp.json\n" +
			"  bridge-client login --url https://tracker.example/mcp --no-browser",
	}
	cmd.Flags().StringSliceVar(&scopes, "scope", nil,
		"ask for these `scopes`, besides the entry's, and not for those that the server suggests")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	cmd.Flags().StringVar(&clientDocument, "client-metadata-url", "",
		"the `URL` of a client ID metadata document, to use as the client ID where the provider takes one")
	return accountCommand(c, cmd, func(entry *config.Server, r supervise.Remote) error {
		o := entry.OAuth
		err := r.Account.Login(cmd.Context(), oauth.Login{
			ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: append(scopes, o.Scopes...), Redirect: o.Redirect, Header: r.Header,
			ClientMetadataURL: cmp.Or(clientDocument, o.ClientMetadataURL),
			Pasted:            inputLines(cmd.Context()),
			BadPaste:          func(err error) { fmt.Fprintf(os.Stderr, "Try again: %v.\n", err) },
			Show: func(address string) {
				fmt.Fprintf(os.Stderr, "To log in, open this address:\n\n  %s\n\n", cli.Printable(address))
				fmt.Fprintln(os.Stderr, "A browser on another machine will end on a page that does not load. Paste that page's address here.")
				if !noBrowser {
					_ = oauth.OpenBrowser(address) // If this fails, the user can still open the printed address.
				}
			},
		})
		if err == nil {
			fmt.Println("Logged in.")
		}
		return err
	})
}

// inputLines yields the lines of standard input that are not blank. A read of that cannot be
// interrupted, so the goroutine may last until the command exits.
func inputLines(ctx context.Context) <-chan string {
	lines := make(chan string)
	go func() {
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			if strings.TrimSpace(input.Text()) == "" {
				continue
			}
			select {
			case lines <- input.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

func logoutCommand(c *common) *cobra.Command {
	cmd := &cobra.Command{
		Use: "logout [NAME]", Short: "Delete the tokens for a remote server",
		Example: "  bridge-client logout tracker --config mcp.json\n  bridge-client logout --url https://tracker.example/mcp",
	}
	return accountCommand(c, cmd, func(_ *config.Server, r supervise.Remote) error {
		had, err := r.Account.Logout()
		if had {
			fmt.Println("Logged out.")
		} else if err == nil {
			fmt.Println("There was no login.")
		}
		return err
	})
}
