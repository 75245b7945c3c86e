package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// readCommand reads the keys of a server that is a program.
func (e *entry) readCommand(command *node) {
	env := e.node.take("env", "environment", "envs")
	args := e.node.take("args")
	if command.is(object) { // Zed's older files have {"path": …, "args": …, "env": …}.
		block := command
		command = block.take("path")
		if command == nil {
			e.fail(block, `"command" must be the program's name, with "args" beside it`)
			return
		}
		if args == nil {
			args = block.take("args")
		}
		if env == nil {
			env = block.take("env")
		}
		defer e.reportLeftovers(block)
	}
	if args.is(scalar) && strings.Contains(strings.TrimSpace(args.text), " ") {
		e.fail(args, `"args" must be a list; write %s`, wire.Marshal(redact.HideCommand(strings.Fields(args.text))))
	}
	e.Env = e.readEnv(env)
	e.readWords(slices.Concat(e.list(command), e.list(args)))
	e.readDir()
	e.checkProgram(command)
}

// shellWithScript matches the start of a command whose next word is a script, such as "bash -lc".
var shellWithScript = regexp.MustCompile(`(?:^|[ /\\])(?:ba|z|da|k|a)?sh(?:\.exe)? (?:-\S+ )*-[a-z]*c$`)

// readWords expands the program and its arguments.
func (e *entry) readWords(words []*node) {
	for _, word := range words {
		// Codex expands nothing, and a shell expands its script itself.
		e.keepUnset = e.dialect == codex || shellWithScript.MatchString(strings.Join(e.written.command[max(0, len(e.Command)-4):], " "))
		e.Command = append(e.Command, e.argument(word))
		e.written.command = append(e.written.command, word.text)
	}
	e.keepUnset = false
}

func (e *entry) readDir() {
	dir := e.node.take("cwd", "working_dir")
	e.Dir, e.written.dir = e.filePath(dir), dir.String()
	if dir == nil && e.file.inWorkspace {
		e.Dir, e.written.dir = e.file.workspace, e.file.workspace
	}
	e.Dir = cmp.Or(e.Dir, e.file.Dir)
}

// checkProgram refuses an empty command, and one that has its arguments in it. A program that is only
// missing is no mistake, since it may yet be installed.
func (e *entry) checkProgram(command *node) {
	if len(e.Command) == 0 || strings.TrimSpace(e.Command[0]) == "" {
		e.fail(command, `"command" is empty; name the program`)
		return
	}
	e.Command[0] = strings.TrimSpace(e.Command[0])
	words := redact.HideCommand(strings.Fields(e.written.command[0]))
	if len(words) < 2 {
		return
	}
	if _, err := proc.Find(e.Command[0], e.Env, e.Dir); err != nil {
		e.fail(command, `there is no such program, and no shell is used; if these are arguments, write "command": %s, "args": %s`,
			wire.Marshal(words[0]), wire.Marshal(words[1:]))
	}
}

// readEnv returns the entry's own variables. From then on, the entry's other keys can use them.
func (e *entry) readEnv(env *node) map[string]string {
	variables := map[string]string{}
	if file := e.node.take("envFile"); file != nil {
		fromFile, err := e.file.readEnvFile(e.filePath(file))
		if err != nil {
			e.fail(file, "%q cannot be read: %v", file.key, err)
		}
		maps.Copy(variables, fromFile)
	}
	for _, item := range e.list(e.node.take("env_vars")) {
		name := e.passedVariable(item)
		if value, set := e.lookup(name); set {
			variables[name] = value
		}
	}
	for _, name := range e.list(e.node.take("env_keys")) {
		variables[name.text] = e.secret(e.environment(name, e.text(name)))
	}

	e.ownEnv = maps.Clone(variables) // One value of env does not see another, as in every client.
	e.keepUnset = e.dialect == codex
	for _, variable := range e.object(env).members() {
		if variable.key == "" || strings.ContainsAny(variable.key, "=\x00") {
			e.fail(variable, `a variable's name is empty or has "="; write {"NAME": "value"}`)
		}
		variables[variable.key] = e.argument(variable)
	}
	e.keepUnset = false
	e.ownEnv = variables
	return variables
}

// addClientsVariables gives a command the variables that its client would add. It comes after entries are
// compared, so that one server in two clients' files is still the same server.
func (e *entry) addClientsVariables() {
	for name, value := range e.file.passedOn {
		if _, set := e.Env[name]; !set && e.Command != nil {
			e.Env[name] = value
		}
	}
}

// passedVariable returns the name in an item of Codex's "env_vars": a name, or {name, source}.
func (e *entry) passedVariable(item *node) string {
	if !item.is(object) {
		return e.text(item)
	}
	if source := item.get("source"); source != nil && source.text != "local" {
		e.fail(source, `a variable from another machine cannot be had here; remove "source", and set it where bridge-client runs`)
	}
	if item.get("name") == nil {
		e.fail(item, `an item of %q needs a "name"`, item.key)
	}
	return e.text(item.get("name"))
}

// FindPrograms warns of each command that could not be started here and now.
func (c *Config) FindPrograms() {
	for _, s := range c.Servers {
		if s.Command == nil {
			continue
		}
		if _, err := proc.Find(s.Command[0], s.Env, s.Dir); err != nil {
			program := redact.Hide(s.written.command[0])
			c.addWarning(fmt.Sprintf("%s: the program %q was not found; install it, or give its full path", s.Name, program))
		}
	}
}
