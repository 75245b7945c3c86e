package agentconfig

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/mcpbridge/mcpbridge/internal/client/wake"
)

// WakeHookCommand is the command of bridge-client that hooks run. It tells ours from the user's own.
const WakeHookCommand = "wake-hook"

// idleHookSeconds is how long Claude Code lets the hook wait for a wake. It is 24 days, near the most that its timers take.
const idleHookSeconds = 24 * 24 * 60 * 60

//go:embed opencode-wake.ts
var opencodePlugin string

// CanWake reports whether an event can start a turn in an idle conversation of this agent.
func (a *Agent) CanWake() bool {
	return slices.Contains([]string{"claude", "codex", "opencode"}, a.Name)
}

// AllowWaking adds to an entry what the agent's server needs to wake it.
func (a *Agent) AllowWaking(entry Entry) {
	const home = "CODEX_HOME" // codex queue must look where Codex does.
	names, _ := entry["env_vars"].([]any)
	if a.Name == "codex" && os.Getenv(home) != "" && !slices.Contains(names, any(home)) {
		entry["env_vars"] = append(slices.Clone(names), home)
	}
}

// HookChange is a change to the file that has an agent run the hook for waking.
type HookChange struct {
	Path    string
	file    *File
	content []byte // If it is nil, the file is removed.
}

// Apply makes the change.
func (c *HookChange) Apply() error {
	if c.content == nil {
		return os.Remove(c.Path)
	}
	return c.file.Save(c.content)
}

// WakeHook returns the change that has the agent run command as its hook for waking, or run none if command is nil.
// It returns nil if there is nothing to change.
func (a *Agent) WakeHook(command []string) (*HookChange, error) {
	paths, err := a.paths()
	if err != nil {
		return nil, err
	}
	var path string
	var edit func(content []byte, command []string) ([]byte, error)
	switch a.Name {
	case "claude":
		dir := cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(filepath.Dir(paths[0]), ".claude"))
		path, edit = filepath.Join(dir, "settings.json"), withClaudeHooks
	case "opencode":
		path, edit = filepath.Join(filepath.Dir(paths[0]), "plugins", "mcpbridge-wake.ts"), withOpencodePlugin
	default:
		return nil, nil
	}
	old, err := readFile(path)
	if command == nil && !bytes.Contains(old, []byte(WakeHookCommand)) {
		return nil, nil // The file is no concern of someone who does not use waking.
	}
	if err != nil {
		return nil, err
	}
	content, err := edit(old, command)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; the file was left as it is", path, err)
	}
	if bytes.Equal(content, old) {
		return nil, nil
	}
	return &HookChange{Path: path, file: &File{Path: path, content: old}, content: content}, nil
}

func withOpencodePlugin(_ []byte, command []string) ([]byte, error) {
	if command == nil {
		return nil, nil
	}
	return []byte(strings.Replace(opencodePlugin, `["COMMAND"]`, oneLine(command), 1)), nil
}

// claudeHook returns the group of hooks for one event. With "args", Claude Code runs the command with no shell.
func claudeHook(event string, command []string) map[string]any {
	hook := map[string]any{"type": "command", "command": command[0], "args": command[1:]}
	group := map[string]any{"hooks": []any{hook}}
	switch event {
	case wake.HookBeforeTool:
		group["matcher"] = "^mcp__" + EntryName + "__(" + strings.Join(wake.ToolNames, "|") + ")$"
	case wake.HookIdle:
		hook["asyncRewake"], hook["timeout"] = true, idleHookSeconds
	}
	return group
}

// withClaudeHooks returns Claude Code's settings with our hooks in the place of those that we wrote before. The rest stays as it is.
func withClaudeHooks(content []byte, command []string) ([]byte, error) {
	if _, err := parse("settings.json", "", content); err != nil {
		return nil, err
	}
	text, _ := strings.CutPrefix(string(content), byteOrderMark)
	style := jsonStyle{newline: "\n", indent: "  "}
	if strings.Contains(text, "\r\n") {
		style.newline = "\r\n"
	}
	root, err := parseJSON(text, style.newline)
	if err != nil {
		return nil, err
	}
	top := root.Value.(*hujson.Object)
	if indexOf(top, "hooks") < 0 {
		style.set(top, 0, "hooks", &hujson.Object{})
	}
	hooks := objectIn(top, "hooks")
	if hooks == nil {
		return nil, fmt.Errorf("%q must hold hooks by their events", "hooks")
	}
	for _, event := range []string{wake.HookBeforeTool, wake.HookIdle, wake.HookEnd} {
		if err := style.setHook(hooks, event, command); err != nil {
			return nil, err
		}
	}
	if len(hooks.Members) == 0 && len(hooks.AfterExtra) == 0 {
		remove(top, "hooks")
	}
	mark := content[:len(content)-len(text)]
	return slices.Concat(mark, root.Pack()), nil
}

// setHook makes ours the last group of an event, or removes it if command is nil.
func (s jsonStyle) setHook(hooks *hujson.Object, event string, command []string) error {
	if indexOf(hooks, event) < 0 {
		s.set(hooks, 1, event, &hujson.Array{AfterExtra: hujson.Extra(s.margin(2))})
	}
	groups, isList := hooks.Members[indexOf(hooks, event)].Value.Value.(*hujson.Array)
	if !isList {
		return fmt.Errorf("%q in its hooks must be a list", event)
	}
	groups.Elements = slices.DeleteFunc(groups.Elements, isOurHook)
	if command != nil {
		group, err := hujson.Parse([]byte(s.margin(3) + oneLine(claudeHook(event, command))))
		if err != nil {
			return err
		}
		groups.Elements = append(groups.Elements, group)
	}
	if len(groups.Elements) == 0 {
		remove(hooks, event)
	}
	return nil
}

// isOurHook reports whether a group has nothing but a hook that we have written.
func isOurHook(group hujson.Value) bool {
	group = group.Clone()
	group.Standardize()
	var decoded struct{ Hooks []struct{ Args []string } }
	if json.Unmarshal(group.Pack(), &decoded) != nil || len(decoded.Hooks) != 1 {
		return false
	}
	return slices.Index(decoded.Hooks[0].Args, WakeHookCommand) == 0
}
