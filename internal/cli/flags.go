package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// These are keys of a flag's annotations.
const (
	variableKey = "mcpbridge-variable"
	sourceKey   = "mcpbridge-source"
)

func annotate(f *pflag.Flag, key string, values ...string) {
	if f.Annotations == nil {
		f.Annotations = map[string][]string{}
	}
	f.Annotations[key] = values
}

func annotation(f *pflag.Flag, key, otherwise string) string {
	if values := f.Annotations[key]; len(values) > 0 {
		return values[0]
	}
	return otherwise
}

// SetVariable makes a flag read this environment variable, in place of the one made from its name.
func SetVariable(f *pflag.Flag, name string) { annotate(f, variableKey, name) }

// Source says where a flag got its value: it is the flag, its variable, or a place in a file.
func Source(f *pflag.Flag) string { return annotation(f, sourceKey, "--"+f.Name) }

// Fill gives values to a flag that is not on the command line. An error begins with the source.
func Fill(f *pflag.Flag, source string, values ...string) error {
	annotate(f, sourceKey, source)
	f.Changed = true
	for _, value := range values {
		if err := f.Value.Set(value); err != nil {
			if want, builtIn := expectedByType[f.Value.Type()]; builtIn {
				err = errors.New("it takes " + want)
			}
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	return nil
}

// expectedByType replaces the errors of pflag's own types, which speak of Go's functions.
var expectedByType = map[string]string{
	"bool": "true or false", "int": "a whole number", "duration": "a time with its unit, such as 30s, 5m or 168h",
}

// FromEnvironment fills each flag that was not given from its MCPBRIDGE_* variable; with names, only
// those flags. The values of a repeatable flag are separated by commas.
func FromEnvironment(flags *pflag.FlagSet, only ...string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := annotation(f, variableKey, "MCPBRIDGE_"+strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_")))
		value := os.Getenv(name)
		selected := only == nil || slices.Contains(only, f.Name)
		if !selected || f.Changed || value == "" || f.Name == "help" || f.Name == "version" {
			return
		}
		values := []string{value}
		if Repeatable(f) {
			values = strings.Split(value, ",")
		}
		for i := range values {
			values[i] = strings.TrimSpace(values[i])
		}
		err = errors.Join(err, Fill(f, name, values...))
	})
	return err
}

// Repeatable reports whether a flag takes a list.
func Repeatable(f *pflag.Flag) bool {
	_, is := f.Value.(pflag.SliceValue)
	return is
}

// IsPath reports whether a flag's usage calls its value a `file` or a `directory`.
func IsPath(f *pflag.Flag) bool {
	name, _ := pflag.UnquoteUsage(f)
	return name == "file" || name == "directory"
}

// Complete sets up shell completion for each flag of a command and its subcommands: files,
// directories, choices or nothing.
func Complete(cmd *cobra.Command) {
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		var offer cobra.CompletionFunc
		choice, isChoice := f.Value.(*Choice)
		valueName, _ := pflag.UnquoteUsage(f)
		switch {
		case isChoice:
			offer = cobra.FixedCompletions(choice.Of, cobra.ShellCompDirectiveNoFileComp)
		case valueName == "directory":
			offer = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case IsPath(f):
			offer = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
		default:
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(f.Name, offer) // it fails if the flag has a completion already, which then stays
	})
	for _, sub := range cmd.Commands() {
		Complete(sub)
	}
}
