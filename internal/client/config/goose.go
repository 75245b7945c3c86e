package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// gooseLists returns Goose's "extensions": a table in its config, and a list in a recipe. Other clients
// have a key of that name too, with no types in it.
func (f *file) gooseLists() []*node {
	return slices.DeleteFunc(f.root.all("extensions"), func(extensions *node) bool {
		return len(digEach(extensions.children, "type")) == 0
	})
}

// readGooseKeys reads what only Goose's entries have. The rest is read as in any dialect.
func (e *entry) readGooseKeys() {
	e.node.takeAll("description", "bundled")
	kind := e.node.get("type")
	if slices.Contains([]string{"builtin", "platform", "frontend", "inlinepython"}, fold(kind.String())) {
		e.turnOff(kind, "it is part of Goose, and not a server that can be started")
	}
}

// gooseRules is Goose's rulebook.
type gooseRules struct {
	// mode is GOOSE_MODE, which says what happens to a tool that has no rule of its own.
	mode *node
	// permissions are the user's lists in permission.yaml, which name tools as EXTENSION__TOOL.
	permissions []*node
}

func readGoose(f *file) rulebook {
	if !f.has(goose) {
		return &gooseRules{}
	}
	user := filepath.Join(f.xdgConfig(), "goose")
	if appData := os.Getenv("APPDATA"); appData != "" {
		user = filepath.Join(appData, "Block", "goose", "config")
	}
	dirs := []string{f.dir}
	if f.name == "config.yaml" || f.root.get("extensions").is(list) { // A recipe runs under the user's settings.
		dirs = []string{user, f.dir}
	}
	layers := f.layers(inEach(dirs, "config.yaml"), nil)
	g := &gooseRules{
		mode:        setting(layers, "GOOSE_MODE"),
		permissions: digEach(f.others(inEach(dirs, "permission.yaml")...), "user"),
	}
	if mode := os.Getenv("GOOSE_MODE"); mode != "" {
		g.mode = &node{kind: scalar, key: "GOOSE_MODE", path: "GOOSE_MODE", line: 1, text: mode}
	}

	// "env_keys" names secrets. They are in a keyring, which is not read, or else in these files.
	secrets := map[string]string{}
	for _, secret := range merge(append(layers, f.others(inEach(dirs, "secrets.yaml")...)...)...).members() {
		if secret.is(scalar) {
			secrets[secret.key] = secret.text
		}
	}
	f.addDefaults(secrets)
	return g
}

func (g *gooseRules) apply(e *entry) {
	if e.dialect != goose {
		return
	}
	var rules []Rule
	switch fold(g.mode.String()) {
	case "", "auto":
	case "approve":
		rules = append(rules, newRule(g.mode, Ask, everyTool))
	case "smartapprove":
		rules = append(rules, newRule(g.mode, Ask, everyTool).when(UnlessReadOnly))
	case "chat":
		e.addRules(newRule(g.mode, Deny, everyTool))
	default:
		e.fail(g.mode, `%q must be "auto", "approve", "smart_approve" or "chat"`, g.mode.key)
	}
	rules = slices.Concat(rules, g.listed(e, "always_allow", Allow), g.listed(e, "ask_before", Ask), g.listed(e, "never_allow", Deny))
	e.addRules(rules...)
}

// listed returns the rules in one of the lists of permission.yaml.
func (g *gooseRules) listed(e *entry, key string, effect Effect) (rules []Rule) {
	// Goose makes a tool's prefix from the extension's name, in lower case and with no spaces.
	name := cmp.Or(e.node.get("name").String(), e.givenName)
	prefixes := []string{e.givenName + "__", strings.ToLower(strings.Join(strings.Fields(name), "")) + "__"}
	for _, tools := range digEach(g.permissions, key) {
		for _, item := range e.list(tools) {
			for _, prefix := range slices.Compact(slices.Clone(prefixes)) {
				rules = append(rules, newRule(item, effect, toolsUnder(prefix, e.text(item))))
			}
		}
	}
	return rules
}
