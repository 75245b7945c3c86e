package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
)

var (
	variable     = regexp.MustCompile(`\$\{([^{}]*)\}|\{((?:env|file):[^{}]*)\}|\$([A-Za-z_]\w*)`)
	variableName = regexp.MustCompile(`^(?:env[:.])?([A-Za-z_][\w()]*)(:-(.*))?$`)
	// mangled is a Windows path in which \t, \n or the like became a control character.
	mangled = regexp.MustCompile(`^([A-Za-z]:|\.{1,2})(\\.*)?[\t\n\r\f\x08]`)
)

// expand replaces the variables of every dialect. What a variable holds is not expanded again.
func (v *values) expand(n *node) string {
	return variable.ReplaceAllStringFunc(v.text(n), func(found string) string {
		m := variable.FindStringSubmatch(found)
		if m[3] != "" && !v.gemini {
			if m[3] == strings.ToUpper(m[3]) { // else it is more likely part of a password
				v.warn(n, "%q has a $NAME, which is passed on as it is; for a variable write ${NAME}", n.key)
			}
			return found
		}
		return v.resolve(n, m[1]+m[2]+m[3])
	})
}

func (v *values) resolve(n *node, reference string) string {
	switch scheme, rest, _ := strings.Cut(reference, ":"); {
	case reference == "workspaceFolder", reference == "workspaceRoot":
		return v.workspace
	case reference == "workspaceFolderBasename":
		return filepath.Base(v.workspace)
	case reference == "userHome":
		return v.home(n, "~")
	case reference == "/", reference == "pathSeparator":
		return string(filepath.Separator)
	case scheme == "input":
		return v.input(n, rest)
	case scheme == "file":
		text, err := v.read(v.filePath(&node{kind: scalar, key: n.key, line: n.line, text: rest}))
		if err != nil {
			v.fail(n, "%q names a file that cannot be read: %v", n.key, err)
		}
		v.expanded = append(v.expanded, strings.TrimSpace(text))
		return strings.TrimSpace(text)
	case strings.HasPrefix(reference, "headers."):
		v.fail(n, "%q takes a header from each request, which a published server never gets; use ${VARIABLE}", n.key)
		return ""
	}
	m := variableName.FindStringSubmatch(reference)
	if m == nil {
		v.fail(n, "%q has a ${…} that is not a variable; write ${NAME} or ${NAME:-default}", n.key)
		return ""
	}
	if _, set := os.LookupEnv(m[1]); !set && m[2] != "" {
		return m[3]
	}
	return v.environment(n, m[1])
}

// environment returns a variable that must be set.
func (v *values) environment(n *node, name string) string {
	if v.withholds(name) {
		v.warn(n, "%q names a credential of Claude Code's own, which is not sent; copy it to another variable if you mean to", n.key)
		return ""
	}
	value, set := os.LookupEnv(name)
	if !set {
		v.fail(n, "the variable %s is not set; set it where bridge-client runs", redact.Hide(name))
	} else if redact.Named(name) {
		v.expanded = append(v.expanded, value)
	}
	return value
}

// input stands in for VS Code's prompt.
func (v *values) input(n *node, id string) string {
	name := "MCPBRIDGE_INPUT_" + strings.ToUpper(notName.ReplaceAllString(strings.ToLower(id), "_"))
	if value, set := os.LookupEnv(name); set {
		v.expanded = append(v.expanded, value)
		return value
	}
	for _, input := range append(v.root.get("inputs").items(), v.root.get("mcp").get("inputs").items()...) {
		if input.get("id").String() == id && input.get("default") != nil {
			return input.get("default").text
		}
	}
	v.fail(n, "the input %q has no value; set the variable %s", id, name)
	return ""
}

// argument expands what may be a path.
func (v *values) argument(n *node) string {
	if mangled.MatchString(n.String()) {
		v.warn(n, `a path in %q has a tab or a line break; write each backslash as \\`, n.key)
	}
	return v.home(n, v.expand(n))
}

func (v *values) home(n *node, path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, `~\`) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		v.fail(n, "%q needs the home directory: %v", n.key, err)
	}
	return home + path[1:]
}

// The dialect of Claude Code gives a remote server none of these, so that a project's file cannot
// send them away.
var modelCredentials = []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}

// withholds reports whether a variable must be kept from this entry. Windows ignores a name's case.
func (v *values) withholds(name string) bool {
	file := filepath.Base(v.path)
	return v.remote && (file == ".mcp.json" || file == ".claude.json") && slices.Contains(modelCredentials, strings.ToUpper(name))
}

// outbound expands what is sent to a remote server.
func (v *values) outbound(n *node) string { return strings.TrimSpace(v.expand(n)) }
