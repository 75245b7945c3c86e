package agentconfig

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
)

// Entry holds the settings of one server, as they are decoded from JSON or TOML.
type Entry map[string]any

// transportKeys are the settings that say how a server is reached. A new entry replaces these, and keeps all others.
var transportKeys = []string{
	"type", "command", "args",
	"url", "httpUrl", "headers", "headersHelper", "oauth", "http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var",
}

// NewEntry returns the entry that has the agent run command. It keeps the user's own settings of old,
// which may be nil. With passToken, it has the agent hand on the token's variable; it never holds the token.
func (a *Agent) NewEntry(old Entry, command []string, passToken bool) Entry {
	entry := Entry{}
	if passToken {
		maps.Copy(entry, a.passToken)
	}
	for key, value := range old {
		if !slices.Contains(transportKeys, key) {
			entry[key] = merge(entry[key], value)
		}
	}
	if a.kind != "" {
		entry["type"] = a.kind
	}
	words := make([]any, len(command))
	for i, word := range command {
		words[i] = word
	}
	if a.commandIsList {
		entry["command"] = words
	} else {
		entry["command"], entry["args"] = words[0], words[1:]
	}
	return entry
}

// merge returns the user's value of a setting, with what it lacks of ours if both are objects or lists.
func merge(ours, theirs any) any {
	switch ours := ours.(type) {
	case map[string]any:
		if theirs, ok := theirs.(map[string]any); ok {
			both := maps.Clone(ours)
			maps.Copy(both, theirs)
			return both
		}
	case []any:
		if theirs, ok := theirs.([]any); ok && !slices.Contains(theirs, ours[0]) {
			return slices.Concat(theirs, ours)
		}
	}
	return theirs
}

// keys returns the keys in the order in which they are written: the transport's first.
func (e Entry) keys() []string {
	rank := func(key string) uint { return uint(slices.Index(transportKeys, key)) } // A missing key sorts last.
	return slices.SortedFunc(maps.Keys(e), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
}

// Command returns the program and the arguments of a stdio entry, or nil.
func (e Entry) Command() (command []string) {
	for _, key := range []string{"command", "args"} {
		words, isList := e[key].([]any)
		if !isList {
			words = []any{e[key]}
		}
		for _, word := range words {
			if word, ok := word.(string); ok {
				command = append(command, word)
			}
		}
	}
	return command
}

// RunsClient reports whether the entry runs bridge-client.
func (e Entry) RunsClient() bool {
	command := e.Command()
	return len(command) > 0 && strings.HasPrefix(path.Base(strings.ReplaceAll(command[0], `\`, "/")), "bridge-client")
}

// Reaches reports whether the entry is for a bridge: it runs bridge-client, or has a URL of the bridge at base.
func (e Entry) Reaches(base *url.URL) bool {
	for _, key := range []string{"url", "httpUrl"} {
		text, _ := e[key].(string)
		u, err := url.Parse(text)
		if err != nil || u.Port() != base.Port() {
			continue
		}
		if u.Hostname() == base.Hostname() || tokenfile.IsLoopback(u.Hostname()) && tokenfile.IsLoopback(base.Hostname()) {
			return true
		}
	}
	return e.RunsClient()
}

// Disabled reports whether the user has switched the entry off.
func (e Entry) Disabled() bool { return e["enabled"] == false || e["disabled"] == true }

// Variables returns the values that the entry sets in its server's environment, but for references to the agent's own variables.
func (e Entry) Variables() map[string]string {
	variables := map[string]string{}
	for _, key := range []string{"env", "environment"} {
		values, _ := e[key].(map[string]any)
		for name, value := range values {
			if text, ok := value.(string); ok && !strings.HasPrefix(text, "$") && !strings.HasPrefix(text, "{") {
				variables[name] = text
			}
		}
	}
	return variables
}

// PassesToken reports whether the agent hands the token's variable on to the server of an entry.
func (a *Agent) PassesToken(e Entry) bool {
	if a.passToken == nil {
		return true
	}
	names, _ := e["env_vars"].([]any)
	values, _ := e["env"].(map[string]any)
	return slices.Contains(names, any(tokenfile.Variable)) || values[tokenfile.Variable] != nil
}
