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

// SetVariable gives a flag another variable than the one of its name.
func SetVariable(f *pflag.Flag, name string) { annotate(f, variableKey, name) }

// Source says where a flag got its value: it is the flag, its variable, or a place in a file.
func Source(f *pflag.Flag) string { return annotation(f, sourceKey, "--"+f.Name) }

// Fill gives values to a flag that is not on the command line. An error begins with the source.
func Fill(f *pflag.Flag, source string, values ...string) error {
	annotate(f, sourceKey, source)
	f.Changed = true
	for _, value := range values {
		if err := f.Value.Set(value); err != nil {
			if want, builtIn := wanted[f.Value.Type()]; builtIn { // whose own errors speak of Go's functions
				err = errors.New("it takes " + want)
			}
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	return nil
}

var wanted = map[string]string{
	"bool": "true or false", "int": "a whole number", "duration": "a time with its unit, such as 30s, 5m or 168h",
}

// FromEnvironment fills each flag that was not given from its MCPBRIDGE_* variable; with names, only
// those flags. The values of a repeatable flag are separated by commas.
func FromEnvironment(flags *pflag.FlagSet, only ...string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := annotation(f, variableKey, "MCPBRIDGE_"+strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_")))
		values := []string{os.Getenv(name)}
		if f.Changed || values[0] == "" || f.Name == "help" || f.Name == "version" || only != nil && !slices.Contains(only, f.Name) {
			return
		}
		if Repeatable(f) {
			values = strings.Split(values[0], ",")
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

// Complete has shells offer what suits each flag of a command and of those under it: files,
// directories, choices or nothing.
func Complete(cmd *cobra.Command) {
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		var offer cobra.CompletionFunc
		if choice, is := f.Value.(*Choice); is {
			offer = cobra.FixedCompletions(choice.Of, cobra.ShellCompDirectiveNoFileComp)
		} else if name, _ := pflag.UnquoteUsage(f); name == "directory" {
			offer = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		} else if IsPath(f) {
			offer = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
		} else {
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(f.Name, offer) // one that it has already stays
	})
	for _, sub := range cmd.Commands() {
		Complete(sub)
	}
}
