package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// geminiRules is Gemini CLI's rulebook.
type geminiRules struct {
	// layers are its settings, from the lowest precedence to the highest, and its extensions' manifests.
	layers   []*node
	policies []geminiPolicy
	// enablement are the files in which "gemini mcp disable" turns servers off.
	enablement []*node
	// extensionOff is the setting that turns the file's own extension off, if any.
	extensionOff *node
}

// geminiLists returns the lists of servers under "mcp". An object there would be opencode's server.
func geminiLists(root *node, keys ...string) []*node {
	return slices.DeleteFunc(root.get("mcp").all(keys...), func(n *node) bool { return n.is(object) })
}

// looksLikeGemini reports whether a file has keys that only Gemini has.
func (f *file) looksLikeGemini() bool {
	return f.root.get("mcp").get("allowed", "excluded").is(list) || slices.ContainsFunc(f.entries, func(e *entry) bool {
		return e.node.get("httpUrl", "includeTools", "excludeTools", "trust") != nil
	})
}

func readGemini(f *file) rulebook {
	g := &geminiRules{layers: []*node{f.root}}
	user := filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), f.home), ".gemini")
	system := f.systemDir("/etc/gemini-cli", "/Library/Application Support/GeminiCli", `${ProgramData}\gemini-cli`)
	isExtension := f.name == "gemini-extension.json"
	belongs := f.inFolder(".gemini", "gemini-cli", "GeminiCli") || isExtension || pathx.Same(f.path, filepath.Join(user, "settings.json"))
	if belongs || f.looksLikeGemini() {
		f.bareVariables = true
		g.enablement = f.others(filepath.Join(f.dir, "mcp-server-enablement.json"))
	}
	if !belongs {
		return g
	}
	workspace := filepath.Join(f.projectDir(), ".gemini")
	g.enablement = append(g.enablement, f.others(filepath.Join(user, "mcp-server-enablement.json"))...)
	g.layers = f.layers([]string{
		cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Join(system, "system-defaults.json")),
		filepath.Join(user, "settings.json"),
	}, []string{
		filepath.Join(workspace, "settings.json"),
		cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(system, "settings.json")),
	})

	extensions := f.filesIn(filepath.Join(user, "extensions"), "")
	g.layers = append(g.layers, f.others(inEach(extensions, "gemini-extension.json")...)...)
	g.readPolicies(f, extensionTier, inEach(extensions, "policies")...)
	g.readPolicies(f, userTier, filepath.Join(user, "policies"))
	g.readPolicies(f, userTier, f.geminiPaths(g.layers, "policyPaths")...)
	g.readPolicies(f, workspaceTier, inEach([]string{workspace, f.dir}, "policies")...)
	g.readPolicies(f, adminTier, filepath.Join(system, "policies"))
	g.readPolicies(f, adminTier, f.geminiPaths(g.layers, "adminPolicyPaths")...)

	if isExtension {
		g.readExtension(f, user)
	}
	f.addDefaults(f.geminiEnvFile())
	return g
}

// geminiPaths returns the paths in a setting of every layer.
func (f *file) geminiPaths(layers []*node, key string) (paths []string) {
	v := &values{file: f}
	for _, item := range itemsOf(digEach(layers, key)) {
		path := v.argument(item)
		if !filepath.IsAbs(path) {
			path = filepath.Join(f.projectDir(), path)
		}
		paths = append(paths, path)
	}
	if v.err != nil {
		f.cannotReadRules(v.err)
	}
	return paths
}

// readExtension offers an extension's variables, and finds out whether it is off for the project.
func (g *geminiRules) readExtension(f *file, user string) {
	f.variables["extensionPath"] = f.dir
	f.variables["workspacePath"] = f.Project
	f.addDefaults(f.optionalEnvFile(filepath.Join(f.dir, ".env")))
	switches := f.other(filepath.Join(user, "extensions", "extension-enablement.json"))
	project := "/" + strings.Trim(filepath.ToSlash(f.Project), "/") + "/"
	for _, override := range switches.named(f.root.get("name").String()).get("overrides").items() {
		pattern, off := strings.CutPrefix(override.text, "!")
		switch {
		case !glob.Any([]string{pattern}, project):
		case off:
			g.extensionOff = override
		default:
			g.extensionOff = nil
		}
	}
	if enabled := setting(g.layers, "admin", "extensions", "enabled"); enabled.isFalse() {
		g.extensionOff = enabled
	}
}

// geminiEnvFile returns the variables of the first .env file from the project upwards, or else the user's.
func (f *file) geminiEnvFile() map[string]string {
	dirs := upToRepository(f.projectDir())
	slices.Reverse(dirs)
	for _, path := range inEach(append(dirs, f.home), ".gemini/.env", ".env") {
		if variables := f.optionalEnvFile(path); variables != nil {
			return variables
		}
	}
	return nil
}

func (g *geminiRules) apply(e *entry) {
	g.applyServerLists(e)
	if e.dialect != common {
		return
	}
	prefix := "mcp_" + e.givenName + "_"
	for _, layer := range g.layers {
		if layer != e.file.root {
			e.restrictBy(layer.get("mcpServers").named(e.givenName))
		}
		for _, excluded := range []*node{layer.dig("tools", "exclude"), layer.get("excludeTools")} {
			for _, item := range e.list(excluded) {
				e.addRules(geminiExclusion(item, prefix))
			}
		}
	}
	e.addRules(g.rankedRules(e, prefix)...)
	e.applyHooks(itemsOf(digEach(g.layers, "hooks", "BeforeTool")), expressionPatterns, prefix)
}

func (g *geminiRules) applyServerLists(e *entry) {
	for _, layer := range g.layers {
		e.turnOffIfIn(geminiLists(layer, "excluded")...)
		e.turnOffIfIn(layer.all("excludeMCPServers")...) // This is the older spelling, as is the next.
		for _, allowed := range append(geminiLists(layer, "allowed"), layer.all("allowMCPServers")...) {
			if !slices.ContainsFunc(e.texts(allowed), e.isCalled) {
				e.turnOff(allowed, "it is not in %q", allowed.key)
			}
		}
	}
	for _, file := range g.enablement {
		for _, server := range file.members() {
			if enabled := server.get("enabled"); enabled != nil && e.isCalled(server.key) && !e.flag(enabled) {
				e.turnOff(server, "it is turned off by %q", server.key)
			}
		}
	}
	if enabled := setting(g.layers, "admin", "mcp", "enabled"); enabled.isFalse() {
		e.turnOff(enabled, "an administrator has turned MCP off")
	}
	if allowed := setting(g.layers, "admin", "mcp", "config"); len(allowed.members()) > 0 && allowed.named(e.givenName) == nil {
		e.turnOff(allowed, "it is not among the servers that an administrator allows")
	}
	if g.extensionOff != nil {
		e.turnOff(g.extensionOff, "its extension is turned off")
	}
}

// geminiTools is [toolsUnder] for Gemini, which shortens a long name by putting "..." in its middle.
func geminiTools(prefix, pattern string) []string {
	return toolsUnder(prefix, strings.ReplaceAll(pattern, "...", "*"))
}

// geminiExclusion reads an item of "tools.exclude". It is a tool's full name, or the server's name for it.
func geminiExclusion(item *node, prefix string) Rule {
	tools := geminiTools(prefix, item.text)
	if len(tools) == 0 && !strings.HasPrefix(item.text, "mcp_") && !strings.Contains(item.text, "(") {
		// Older versions wrote SERVER__TOOL.
		tools = []string{strings.TrimPrefix(item.text, strings.TrimPrefix(prefix, "mcp_")+"_")}
	}
	return newRule(item, Deny, tools)
}
