package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// shellWord is a word of an example, or a redirection.
var shellWord = regexp.MustCompile(`< \S+|'[^']*'|\S+`)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	walk(rootCommand(), func(cmd *cobra.Command) {
		own := false
		for line := range strings.Lines(cmd.Example) {
			var args []string
			for _, word := range shellWord.FindAllString(line, -1)[1:] {
				if word[0] != '<' {
					args = append(args, strings.Trim(word, "'"))
				}
			}
			found, args, err := rootCommand().Find(args)
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil || !found.HasParent() && found.ArgsLenAtDash() != 0 && found.Flags().NArg() > 0 {
				t.Errorf("%q does not parse: %v", line, err)
			}
			own = own || strings.HasPrefix(found.CommandPath(), cmd.CommandPath())
		}
		if cmd.Short == "" || !own {
			t.Errorf("%s needs a summary and an example", cmd.CommandPath())
		}
	})
}

func TestEveryArgumentAndPathIsCompleted(t *testing.T) {
	walk(rootCommand(), func(cmd *cobra.Command) {
		if strings.Contains(cmd.Use, " ") && !strings.Contains(cmd.Use, " --config") && cmd.ValidArgsFunction == nil {
			t.Errorf("the argument of %s is not completed", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			_, completed := cmd.GetFlagCompletionFunc(f.Name)
			if kind, _ := pflag.UnquoteUsage(f); (kind == "file" || kind == "directory") && !completed {
				t.Errorf("--%s of %s is not completed", f.Name, cmd.CommandPath())
			}
		})
	})
}
