// Package cli holds what bridge-server and bridge-client share as commands. Begin with [Main], which
// runs one. flags.go fills flags from MCPBRIDGE_* variables and remembers where each value came from,
// and values.go has the types of flags for sizes, counts and choices.
package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"unicode"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Main runs a command and exits. Its context ends at the first signal; a second one ends the process.
// The variables are read before its PersistentPreRunE.
func Main(root *cobra.Command) {
	root.Version = wire.Implementation.Get("version").Text()
	root.SilenceUsage, root.SilenceErrors = true, true
	own := root.PersistentPreRunE
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if err := FromEnvironment(cmd.Flags()); err != nil {
			return err
		}
		if own == nil {
			return nil
		}
		return own(cmd, args)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), Printable(HidePasswords(err.Error())))
		os.Exit(1)
	}
}

// Logger writes to standard error, with control characters escaped.
func Logger(verbose bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if verbose {
		options.Level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// Printable escapes what a terminal would act on, except line breaks and tabs. The escapes are
// JSON's, so JSON stays valid.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var (
	userinfo = regexp.MustCompile(`(?i)\b((?:postgres|postgresql|nats|tls|wss?)://)\S*@`)
	password = regexp.MustCompile(`(?i)(password=)[^&\s"]+`)
)

// HidePasswords masks the credentials in URLs of PostgreSQL and NATS, even badly written ones.
func HidePasswords(text string) string {
	if !strings.ContainsAny(text, "@=") {
		return text
	}
	return password.ReplaceAllString(userinfo.ReplaceAllString(text, "${1}***@"), "${1}***")
}

// IsTerminal reports whether a person is likely to be reading f.
func IsTerminal(f *os.File) bool { return isatty.IsTerminal(f.Fd()) || isatty.IsCygwinTerminal(f.Fd()) }
