package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
)

// expansion is what the variables of one entry depend on, and what they turn up.
type expansion struct {
	// remote says that the values will be sent to a remote server.
	remote bool
	// ownEnv is the entry's own environment, once that has been read.
	ownEnv map[string]string
	// keepUnset leaves a variable that is not set as it is written, for the entry's command to expand.
	keepUnset bool
	// foundSecrets are the values of the variables that are likely to be credentials.
	foundSecrets []string
}

var (
	// variable matches ${NAME:-default} with braces in the default, ${anything}, {env:…} or {file:…}, and $NAME.
	variable = regexp.MustCompile(`\$\{(\w+:-(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*|[^{}]*)\}|\{((?:env|file):[^{}]*)\}|\$([A-Za-z_]\w*)`)
	// variableName splits what is in the braces into a name, ":-default" and the default.
	variableName = regexp.MustCompile(`(?s)^(?:env[:.])?([A-Za-z_][\w()]*)(:-(.*))?$`)
	// shellSyntax is what only a shell would expand, such as ${1}, ${@}, ${1:+x} or ${file%.txt}.
	shellSyntax = regexp.MustCompile(`(?s)^(?:[0-9]+|[@*#]|[#!]\w+|(?:\w+|[@*])(?:[-+=?#%/^,\[]|:[-+=? 0-9]).*)$`)
	// mangledPath is a Windows path in which \t, \n or the like became a control character.
	mangledPath = regexp.MustCompile(`^([A-Za-z]:|\.{1,2})(\\.*)?[\t\n\r\f\x08]`)
)

// expand replaces the variables of every dialect. What a variable holds is not expanded again.
func (v *values) expand(n *node) string {
	return variable.ReplaceAllStringFunc(v.text(n), func(found string) string {
		match := variable.FindStringSubmatch(found)
		if bare := match[3]; bare != "" && !v.file.bareVariables {
			if bare == strings.ToUpper(bare) && !v.keepUnset { // In lower case it is more likely part of a password.
				v.warn(n, "%q has a $NAME, which is passed on as it is; for a variable write ${NAME}", n.key)
			}
			return found
		}
		reference := match[1] + match[2] + match[3]
		if value, ok := v.builtIn(n, reference); ok {
			return value
		}
		return v.variable(n, reference, found)
	})
}

// builtIn resolves the references that are not variables of the environment.
func (v *values) builtIn(n *node, reference string) (value string, ok bool) {
	scheme, argument, _ := strings.Cut(reference, ":")
	switch {
	case reference == "workspaceFolder", reference == "workspaceRoot":
		return v.file.workspace, true
	case reference == "workspaceFolderBasename":
		return filepath.Base(v.file.workspace), true
	case scheme == "workspaceFolder":
		return v.workspaceFolder(n, argument), true
	case scheme == "workspaceFolderBasename":
		return filepath.Base(v.workspaceFolder(n, argument)), true
	case reference == "userHome":
		return v.expandHome(n, "~"), true
	case reference == "/", reference == "pathSeparator":
		return string(filepath.Separator), true
	case scheme == "input":
		return v.input(n, argument), true
	case strings.HasPrefix(reference, pluginOption):
		return v.input(n, strings.TrimPrefix(reference, pluginOption)), true
	case scheme == "file":
		text, err := v.file.readText(v.filePath(n.withText(argument)))
		if err != nil {
			v.fail(n, "%q names a file that cannot be read: %v", n.key, err)
		}
		return v.secret(strings.TrimSpace(text)), true
	case strings.HasPrefix(reference, "headers."):
		v.fail(n, "%q takes a header from each request, which a published server never gets; use ${VARIABLE}", n.key)
		return "", true
	}
	return "", false
}

// variable resolves NAME or NAME:-default. asWritten is the reference with its braces.
func (v *values) variable(n *node, reference, asWritten string) string {
	match := variableName.FindStringSubmatch(reference)
	if match == nil {
		if !v.keepUnset && (v.remote || !shellSyntax.MatchString(reference)) {
			v.fail(n, "%q has a ${…} that is not a variable; write ${NAME} or ${NAME:-default}", n.key)
		}
		return asWritten
	}
	name, hasDefault, fallback := match[1], match[2] != "", match[3]
	_, set := v.lookup(name)
	switch {
	case !set && hasDefault:
		return v.expand(n.withText(fallback))
	case !set && v.keepUnset && strings.HasPrefix(asWritten, "${"+name):
		v.warn(n, "the variable %s is not set here, so it is left for the command to expand", redact.Hide(name))
		return asWritten
	}
	return v.environment(n, name)
}

// lookup finds a variable wherever the file's client or the entry's command would. The entry's own
// variables come last, except in text that only its command would have expanded.
func (v *values) lookup(name string) (string, bool) {
	own, isOwn := v.ownEnv[name]
	if isOwn && v.keepUnset {
		return own, true
	}
	if value, set := v.file.variables[name]; set {
		return value, true
	}
	if value, set := os.LookupEnv(name); set {
		return value, true
	}
	return own, isOwn
}

// environment returns a variable that must be set.
func (v *values) environment(n *node, name string) string {
	if v.withholds(name) {
		v.warn(n, "%q names a credential of Claude Code's own, which is not sent; copy it to another variable if you mean to", n.key)
		return ""
	}
	value, set := v.lookup(name)
	if !set {
		v.fail(n, "the variable %s is not set; set it where bridge-client runs", redact.Hide(name))
	}
	if redact.Named(name) {
		return v.secret(value)
	}
	return value
}

// secret notes that a value must not be logged, and returns it.
func (v *values) secret(value string) string {
	v.foundSecrets = append(v.foundSecrets, value)
	return value
}

// input stands in for a value that VS Code, or a plugin of Claude Code's, would prompt for.
func (v *values) input(n *node, id string) string {
	name := "MCPBRIDGE_INPUT_" + strings.ToUpper(notInName.ReplaceAllString(strings.ToLower(id), "_"))
	if value, set := os.LookupEnv(name); set {
		return v.secret(value)
	}
	if value, set := v.file.variables[pluginOption+id]; set {
		return v.secret(value)
	}
	root := v.file.root
	lists := digEach([]*node{root, root.get("mcp"), root.dig("settings", "mcp")}, "inputs")
	for _, input := range itemsOf(lists) {
		if input.get("id").String() == id && input.get("default") != nil {
			return input.get("default").text
		}
	}
	v.fail(n, "the input %q has no value; set the variable %s", id, name)
	return ""
}

// argument expands what may be a path.
func (v *values) argument(n *node) string {
	if mangledPath.MatchString(n.String()) {
		v.warn(n, `a path in %q has a tab or a line break; write each backslash as \\`, n.key)
	}
	return v.expandHome(n, v.expand(n))
}

// expandHome replaces a leading ~ with the home directory.
func (v *values) expandHome(n *node, path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, `~\`) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		v.fail(n, "%q needs the home directory: %v", n.key, err)
	}
	return home + path[1:]
}

// modelCredentials are what Claude Code gives to no remote server, so that a project's file cannot
// send them away.
var modelCredentials = []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}

// withholds reports whether a variable must be kept from this entry. Windows ignores a name's case.
func (v *values) withholds(name string) bool {
	return v.remote && slices.Contains(modelCredentials, strings.ToUpper(name)) && v.file.belongsToClaude()
}

// outbound expands what is sent to a remote server.
func (v *values) outbound(n *node) string { return strings.TrimSpace(v.expand(n)) }
