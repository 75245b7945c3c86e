package config

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func (e *entry) readCommand(command *node) {
	n, v := e.node, &e.v
	env := n.take("env", "environment")
	args := n.take("args")
	if old := command; old.is(object) { // Zed's
		if command = old.take("path"); command == nil {
			v.fail(old, `"command" must be the program's name, with "args" beside it`)
			return
		}
		if args == nil {
			args = old.take("args")
		}
		if env == nil {
			env = old.take("env")
		}
		defer e.leftovers(old)
	}
	if args.is(scalar) && strings.Contains(strings.TrimSpace(args.text), " ") {
		v.fail(args, `"args" must be a list; write %s`, wire.Marshal(redact.HideCommand(strings.Fields(args.text))))
	}
	for _, word := range slices.Concat(v.list(command), v.list(args)) {
		e.Command, e.written.command = append(e.Command, v.argument(word)), append(e.written.command, word.text)
	}
	dir := n.take("cwd", "working_dir")
	if e.Dir, e.written.dir = v.filePath(dir), dir.String(); dir == nil && v.local {
		e.Dir, e.written.dir = v.workspace, v.workspace
	}
	e.readEnv(env)
	if len(e.Command) == 0 || strings.TrimSpace(e.Command[0]) == "" {
		v.fail(command, `"command" is empty; name the program`)
		return
	}
	e.Command[0] = strings.TrimSpace(e.Command[0])
	// A program that is only missing may yet be installed, but this is a mistake.
	if words := redact.HideCommand(strings.Fields(e.written.command[0])); len(words) > 1 {
		if _, err := proc.Find(e.Command[0], e.Env, e.Dir); err != nil {
			v.fail(command, `there is no such program, and no shell is used; if these are arguments, write "command": %s, "args": %s`,
				wire.Marshal(words[0]), wire.Marshal(words[1:]))
		}
	}
}

func (e *entry) readEnv(env *node) {
	n, v := e.node, &e.v
	e.Env = map[string]string{}
	if file := n.take("envFile"); file != nil {
		path := v.filePath(file)
		if text, err := v.read(path); err != nil {
			v.fail(file, "%q cannot be read: %v", file.key, err)
		} else if variables, err := parseEnv(text); err != nil {
			v.fail(file, "%s:%v", path, err)
		} else {
			maps.Copy(e.Env, variables)
		}
	}
	for _, name := range v.texts(n.take("env_vars")) {
		if value, set := os.LookupEnv(name); set {
			e.Env[name] = value
		}
	}
	for _, variable := range v.object(env).members() {
		if variable.key == "" || strings.ContainsAny(variable.key, "=\x00") {
			v.fail(variable, `a variable's name is empty or has "="; write {"NAME": "value"}`)
		}
		e.Env[variable.key] = v.argument(variable)
	}
}

// FindPrograms warns of each command that could not be started here and now.
func (c *Config) FindPrograms() {
	for _, s := range c.Servers {
		if s.Command == nil {
			continue
		}
		if _, err := proc.Find(s.Command[0], s.Env, s.Dir); err != nil {
			c.Warnings = append(c.Warnings, fmt.Sprintf("%s: the program %q was not found; install it, or give its full path", s.Name, redact.Hide(s.written.command[0])))
		}
	}
}
