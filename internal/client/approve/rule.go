package approve

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
)

// Rule allows a terminal ahead of time. Its patterns are those of [glob.Command].
type Rule struct {
	Command string `json:"command"`
	// Dir is where the command may run, or below. If empty, it is the directory that terminals start in.
	Dir string `json:"cwd,omitempty"`
	// Input is what may be typed into such a terminal.
	Input []string `json:"input,omitempty"`
}

// Opens reports whether the rule allows a command in dir, which has no links. Terminals start in base.
func (r Rule) Opens(command, dir, base string) bool {
	if r.Dir != "" {
		base = r.Dir
	}
	base, err := filepath.EvalSymlinks(base)
	if err != nil {
		return false
	}
	below, err := filepath.Rel(base, dir)
	return err == nil && filepath.IsLocal(below) && glob.Command(r.Command, command)
}

// Types reports whether the rule allows this input. Either kind of line break is the Enter key.
func (r Rule) Types(text string) bool {
	enter := strings.NewReplacer("\r", "\n")
	return slices.ContainsFunc(r.Input, func(pattern string) bool { return glob.Command(enter.Replace(pattern), enter.Replace(text)) })
}
