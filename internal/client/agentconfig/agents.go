// Package agentconfig adds the bridge to the user-level config of an agent, and removes it again.
//
// Begin with agents.go, which says where each agent keeps its servers and what an entry looks like there.
// file.go edits such a file, through json.go or toml.go, which change only the bytes of that one entry.
// servers.go edits our own file of servers in the same way.
package agentconfig

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
)

// EntryName is the name of the bridge among an agent's servers.
const EntryName = "bridge"

// Agent is a program whose config this package can edit.
type Agent struct {
	// Name is what the user types, and Title is what they read.
	Name, Title string
	// NeedsDispatch is true if it ignores list_changed, and so needs bridge_call_tool for a host that attaches late.
	NeedsDispatch bool
	// NoProject is true if it does not work in a project's directory.
	NoProject bool

	program string // If this is on the PATH, the agent is installed.
	// files returns the files that the agent may read its servers from. The first is the one to create.
	files func(home, config string) []string
	// section is the top-level key of its servers.
	section string
	// kind is the "type" of a stdio entry, if it needs one.
	kind string
	// commandIsList is true if "command" holds the arguments too, and there is no "args".
	commandIsList bool
	// passToken holds the settings that hand the token's variable on to a server, if the agent does not do that by itself.
	passToken Entry
}

func tokenAs(reference string) Entry {
	return Entry{"env": map[string]any{tokenfile.Variable: reference}}
}

func one(elements ...string) []string { return []string{filepath.Join(elements...)} }

// Agents lists those that are known.
var Agents = []*Agent{
	{
		Name: "claude", Title: "Claude Code", program: "claude", section: "mcpServers", kind: "stdio",
		files: func(home, _ string) []string {
			return one(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json")
		},
	},
	{
		Name: "codex", Title: "Codex", NeedsDispatch: true, program: "codex", section: "mcp_servers",
		passToken: Entry{"env_vars": []any{tokenfile.Variable}},
		files: func(home, _ string) []string {
			return one(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml")
		},
	},
	{
		Name: "opencode", Title: "opencode", program: "opencode", section: "mcp", kind: "local",
		commandIsList: true,
		files: func(home, _ string) []string {
			dir := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "opencode")
			return []string{filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc")}
		},
	},
	{
		Name: "gemini", Title: "Gemini CLI", program: "gemini", section: "mcpServers",
		passToken: tokenAs("${" + tokenfile.Variable + "}"),
		files: func(home, _ string) []string {
			return one(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini", "settings.json")
		},
	},
	{
		Name: "cursor", Title: "Cursor", program: "cursor", section: "mcpServers", kind: "stdio",
		passToken: tokenAs("${env:" + tokenfile.Variable + "}"),
		files:     func(home, _ string) []string { return one(home, ".cursor", "mcp.json") },
	},
	{
		Name: "vscode", Title: "VS Code", program: "code", section: "servers", kind: "stdio",
		passToken: tokenAs("${env:" + tokenfile.Variable + "}"),
		files:     func(_, config string) []string { return one(config, "Code", "User", "mcp.json") },
	},
	{
		Name: "claude-desktop", Title: "Claude Desktop", NoProject: true, program: "claude-desktop", section: "mcpServers",
		files: func(_, config string) []string { return one(config, "Claude", "claude_desktop_config.json") },
	},
}

// Names returns the name of each of the [Agents].
func Names() (names []string) {
	for _, a := range Agents {
		names = append(names, a.Name)
	}
	return names
}

// Named returns the agent of that name.
func Named(name string) (*Agent, error) {
	i := slices.Index(Names(), strings.ToLower(name))
	if i < 0 {
		return nil, fmt.Errorf("%q is not an agent that is known here; those are %s", name, strings.Join(Names(), ", "))
	}
	return Agents[i], nil
}

// Installed reports whether the agent's program, its config or the directory for that is on this machine.
func (a *Agent) Installed() bool {
	if _, err := exec.LookPath(a.program); err == nil {
		return true
	}
	paths, err := a.paths()
	if err != nil {
		return false
	}
	home, _ := os.UserHomeDir()
	dir := filepath.Dir(paths[0])
	return exists(paths[0]) || dir != filepath.Clean(home) && exists(dir)
}

func (a *Agent) paths() ([]string, error) {
	home, errHome := os.UserHomeDir()
	config, errConfig := os.UserConfigDir()
	return a.files(home, config), cmp.Or(errHome, errConfig)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
