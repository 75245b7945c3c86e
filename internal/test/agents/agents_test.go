//go:build agents && linux

package agents

import (
	"fmt"
	"regexp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// agent says how one real agent is run without a terminal, on a mock model.
type agent struct {
	name       string // This is its program, and its name for bridge-client connect.
	title      string // The manual calls it this.
	npmPackage string
	api        modelAPI
	toolPrefix string // The agent puts this before the name of each tool of the server "bridge".

	// configFile is its user-level config, relative to the home. baseConfig is what that must hold for the agent to run.
	configFile, baseConfig string
	// config returns that file with a stdio server named "bridge".
	config func(command []string) string

	// launch returns its variables and arguments. resume is the ID of a conversation to continue, or empty.
	launch func(modelURL, resume string) (env, args []string)
	// conversationID finds the ID to resume with in its output.
	conversationID *regexp.Regexp
}

var realAgents = []*agent{claude, codex, opencode, gemini}

const prompt = "Do as the model says."

// resuming returns the arguments that resume a conversation, or none if id is empty.
func resuming(flag, id string) []string {
	if id == "" {
		return nil
	}
	return []string{flag, id}
}

func commandAndArgs(command []string) string {
	return fmt.Sprintf(`"command": %s, "args": %s`, wire.Marshal(command[0]), wire.Marshal(command[1:]))
}

var claude = &agent{
	name: "claude", title: "Claude Code", npmPackage: "@anthropic-ai/claude-code",
	api: anthropicAPI{}, toolPrefix: "mcp__bridge__",
	configFile: ".claude.json",
	config: func(command []string) string {
		return `{"mcpServers": {"bridge": {"type": "stdio", ` + commandAndArgs(command) + `}}}`
	},
	launch: func(modelURL, resume string) (env, args []string) {
		env = []string{
			"ANTHROPIC_BASE_URL=" + modelURL, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
			"ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS=30000",
		}
		args = words("-p --allowedTools mcp__bridge --output-format stream-json --verbose", resuming("--resume", resume)...)
		return env, append(args, prompt)
	},
	conversationID: regexp.MustCompile(`"session_id":"([^"]+)"`),
}

var codex = &agent{
	name: "codex", title: "Codex", npmPackage: "@openai/codex",
	api: openAIAPI{}, toolPrefix: "mcp__bridge" + namespaceSeparator,
	configFile: ".codex/config.toml",
	config: func(command []string) string {
		return fmt.Sprintf("[mcp_servers.bridge]\ncommand = %s\nargs = %s\n", wire.Marshal(command[0]), wire.Marshal(command[1:]))
	},
	launch: func(modelURL, resume string) (env, args []string) {
		args = words("exec --json --skip-git-repo-check -m mock -c model_provider=mock",
			"-c", `model_providers.mock={name="mock",base_url="`+modelURL+`/v1",env_key="MOCK_KEY"}`,
			"-c", "mcp_optional_startup_grace_ms=30000", "-c", "mcp_servers.bridge.default_tools_approval_mode=approve")
		args = append(args, resuming("resume", resume)...)
		return []string{"MOCK_KEY=dummy"}, append(args, prompt)
	},
	conversationID: regexp.MustCompile(`"thread_id":"([^"]+)"`),
}

var opencode = &agent{
	name: "opencode", title: "opencode", npmPackage: "opencode-ai",
	api: anthropicAPI{}, toolPrefix: "bridge_",
	configFile: ".config/opencode/opencode.json",
	config: func(command []string) string {
		return fmt.Sprintf(`{"mcp": {"bridge": {"type": "local", "command": %s}}}`, wire.Marshal(command))
	},
	launch: func(modelURL, resume string) (env, args []string) {
		provider := `{"provider":{"anthropic":{"options":{"baseURL":"` + modelURL + `/v1","apiKey":"dummy"},"models":{"mock":{}}}}}`
		env = []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "npm_config_offline=true", "OPENCODE_CONFIG_CONTENT=" + provider}
		args = words("run --format json -m anthropic/mock", resuming("--session", resume)...)
		return env, append(args, prompt)
	},
	conversationID: regexp.MustCompile(`"sessionID":"([^"]+)"`),
}

// The mock model repeats one call while it waits for a tool to be offered, which Gemini CLI would take for a loop.
const geminiSettings = `"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"disableLoopDetection": true}`

var gemini = &agent{
	name: "gemini", title: "Gemini CLI", npmPackage: "@google/gemini-cli",
	api: geminiAPI{}, toolPrefix: "mcp_bridge_",
	configFile: ".gemini/settings.json", baseConfig: "{" + geminiSettings + "}\n",
	config: func(command []string) string {
		return `{` + geminiSettings + `, "mcpServers": {"bridge": {` + commandAndArgs(command) + `}}}`
	},
	launch: func(modelURL, resume string) (env, args []string) {
		env = []string{
			"GOOGLE_GEMINI_BASE_URL=" + modelURL, "GEMINI_API_KEY=dummy", "GEMINI_CLI_TRUST_WORKSPACE=true",
			"GEMINI_CLI_NO_RELAUNCH=true", // Otherwise it starts itself a second time, for a larger heap.
		}
		args = words("--yolo -m gemini-2.5-pro -o stream-json", resuming("--resume", resume)...)
		return env, append(args, "-p", prompt)
	},
	conversationID: regexp.MustCompile(`"session_id":"([^"]+)"`),
}
