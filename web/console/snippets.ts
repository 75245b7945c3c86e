import { type Actor, addressFor, bridgeFlags } from "./commands.ts";
import { pretty } from "./json.ts";
import { base } from "./login.ts";

export const TOKEN = "MCPBRIDGE_TOKEN";

export const publishCommand = (actor: Actor) =>
  `bridge-client${bridgeFlags(actor)} --name fs -- npx -y @modelcontextprotocol/server-filesystem .`;

export const pageSource = `<title>My page</title>
<script type="module" onerror="setTimeout(() => location.reload(), 3000)">
  import { connect } from "${base}/mcpbridge.js";
  const host = connect({ name: "page" });
  host.tool({ name: "title", description: "Read the title." }, () => document.title);
</script>`;

/** How one agent is set up. */
export interface AgentSetup {
  title: string;
  /** The command that adds the bridge to its config. */
  connect: string;
  /** What to use in place of that for HTTP, and where it goes. An agent that has only stdio has none. */
  http?: { where: string; text: string };
}

/** The snippets name the token's variable, in each agent's own syntax, so that no token is written to a file. */
export function agentSetups(actor: Actor, auth: boolean): AgentSetup[] {
  const url = addressFor(actor, "/mcp");
  const dispatchUrl = addressFor(actor, "/mcp", { dispatch: "1" });
  const connect = (agent: string) => `bridge-client connect ${agent}${bridgeFlags(actor)}`;
  const headers = (token: string) => (auth ? { headers: { Authorization: `Bearer ${token}` } } : {});
  // The single quotes keep the shell from putting the variable's value there.
  const headerFlag = auth ? ` \\\n  --header 'Authorization: Bearer \${${TOKEN}}'` : "";
  const add = (program: string) => ({
    where: "Run in a shell",
    text: `${program} mcp add -s user --transport http bridge '${url}'${headerFlag}`,
  });
  return [
    { title: "Claude Code", connect: connect("claude"), http: add("claude") },
    {
      title: "Codex",
      connect: connect("codex"),
      http: {
        where: "~/.codex/config.toml",
        text: `[mcp_servers.bridge]\nurl = "${dispatchUrl}"${auth ? `\nbearer_token_env_var = "${TOKEN}"` : ""}`,
      },
    },
    {
      title: "opencode",
      connect: connect("opencode"),
      http: {
        where: "~/.config/opencode/opencode.json",
        text: pretty({ mcp: { bridge: { type: "remote", url, ...headers(`{env:${TOKEN}}`) } } }),
      },
    },
    { title: "Gemini CLI", connect: connect("gemini"), http: add("gemini") },
    {
      title: "Cursor",
      connect: connect("cursor"),
      http: {
        where: "~/.cursor/mcp.json",
        text: pretty({ mcpServers: { bridge: { url, ...headers(`\${env:${TOKEN}}`) } } }),
      },
    },
    {
      title: "VS Code",
      connect: connect("vscode"),
      http: {
        where: "The file that the command “MCP: Open User Configuration” opens",
        text: pretty({ servers: { bridge: { type: "http", url, ...headers(`\${env:${TOKEN}}`) } } }),
      },
    },
    { title: "Claude Desktop", connect: connect("claude-desktop") },
  ];
}
