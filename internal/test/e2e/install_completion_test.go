//go:build unix

package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var shells = flag.String("shells", "", "also complete in these real shells: bash (with bash-completion), zsh, fish, pwsh")

// typing has a shell load the script as the manual says, and print what Tab makes of $TYPED.
var typing = map[string][]string{
	"bash": inTerminal("bash --norc", "source /usr/share/bash-completion/bash_completion; source <(bridge-client completion bash)"),
	"zsh":  inTerminal("zsh -f", "autoload -U compinit; compinit -u -D; source <(bridge-client completion zsh)"),
	"fish": {"fish", "--no-config", "-c", `bridge-client completion fish | source; complete -C "$TYPED"`},
	"pwsh": {"pwsh", "-NoProfile", "-Command", `bridge-client completion powershell | Out-String | Invoke-Expression
		(TabExpansion2 $env:TYPED $env:TYPED.Length).CompletionMatches.CompletionText`},
}

// inTerminal types at a real prompt, and then has the shell echo the line.
func inTerminal(shell, setup string) []string {
	return []string{"zsh", "-f", "-c", `zmodload zsh/zpty; zpty p "$1"; zpty -w p "$2; echo \$((6*7))ready"; zpty -r p out '*42ready*'
		zpty -w p "$TYPED"$'\t\C-aecho \C-e $((6*7))done'; zpty -r p out '*42done*'; print -r -- "$out"; zpty -d p`, "zsh", shell, setup}
}

func TestCompletionOffersNamesValuesAndFiles(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), t.TempDir()
	config := saveConfig(t, dir, `{"mcpServers": {"Local One": {"command": "true"}, "tracker": {"url": "https://tracker.example/mcp"}}}`)
	testkit.Check(t, os.Mkdir(filepath.Join(dir, "shop"), 0o700))
	env := append([]string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir, "TERM=vt100", "MCPBRIDGE_CONFIG=" + config}, s.env...)
	start(
		t,
		env,
		built("bridge-client"),
		"--name",
		"memory",
		"--",
		peer("mcp-server-memory"),
	).await("msg=attached")
	// the command beats the variable
	start(t, s.env, built("ticker")).await("attached")
	s.client(t, "pattern", "create", "../../../examples/patterns/ticks.yaml")

	for typed, want := range map[string]string{
		"call memory_read_g": "memory_read_graph", "call --host memory read_g": "read_graph", "list --host mem": "memory",
		"watch ticker.t": "ticker.tick", "pattern show thr": "three-ticks", "restart mem": "memory",
		"login --config config.json tra": "tracker", "tui --approve loc": "local-one", "--transport s": "sse", "pattern dry": "dry-run",
		"check --config conf": "config.json", "pattern create conf": "config.json", "tui --project sh": "shop", "-- cat conf": "config.json",
	} {
		// The last line tells the shell what else to offer: 0 is files, 4 nothing and 16 directories.
		offered := printed(t, dir, env, built("bridge-client"), append([]string{"__completeNoDesc"}, strings.Fields(typed)...)...)
		if directive, local := map[string]string{"config.json": ":0", "shop": ":16"}[want]; local {
			testkit.Equal(t, typed+offered, typed+directive)
		} else {
			testkit.Contains(t, "\n"+offered, "\n"+want+"\n", "\n:4")
		}
		for shell := range strings.FieldsFuncSeq(*shells, func(r rune) bool { return r == ',' }) {
			if got := printed(
				t,
				dir,
				append(env, "TYPED=bridge-client "+typed),
				typing[shell][0],
				typing[shell][1:]...); !strings.Contains(
				got,
				want,
			) {
				t.Errorf("%s completes %q as %q, want %s", shell, typed, got, want)
			}
		}
	}
	s.stop()
	testkit.Equal(t, printed(t, dir, env, built("bridge-client"), "__complete", "call", ""), ":4")
}
