package publish

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

var (
	// launchers run the server that a later argument names.
	launchers = []string{"npx", "bunx", "pnpm", "dlx", "uvx", "uv", "pipx", "run", "node", "bun", "deno", "python", "python3", "go"}
	// generic words would give many servers one name.
	generic = []string{"mcp", "server", "index", "main", "sh", "bash", "cmd", "env", "docker", "java"}
	words   = regexp.MustCompile(`[a-z0-9]+`)
)

// NameOf derives a host's name from its command, such as "filesystem" from
// "npx -y @modelcontextprotocol/server-filesystem". It is empty if the command suggests none.
func NameOf(command []string) string {
	for _, arg := range command {
		base, _, _ := strings.Cut(strings.ToLower(path.Base(strings.ReplaceAll(arg, `\`, "/"))), "@")
		base = strings.TrimSuffix(base, path.Ext(base))
		switch {
		case slices.Contains(launchers, base), slices.Contains([]string{"-y", "--yes", "-m"}, arg):
			continue
		case strings.HasPrefix(arg, "-"): // A flag's value may be a secret, which must not become a name.
			return ""
		}
		isGeneric := func(word string) bool { return slices.Contains(generic, word) }
		name := strings.Join(slices.DeleteFunc(words.FindAllString(base, -1), isGeneric), "-")
		return name[:min(len(name), ident.MaxName)]
	}
	return ""
}
