// This plugin lets mcpbridge wake an idle conversation. bridge-client connect --wake writes it,
// and bridge-client disconnect removes it.
import { spawn } from "node:child_process";

/** This is bridge-client wake-hook. */
const command: string[] = ["COMMAND"];

const tools = ["bridge_bridge_wake_me", "bridge_bridge_list_wakes", "bridge_bridge_cancel_wake"];

/** How the user last ran a conversation. A wake keeps to it, so that one in plan mode stays there. */
type Mode = { agent?: string; model?: { providerID: string; modelID: string } };

type Client = {
  session: {
    promptAsync(request: {
      path: { id: string };
      body: Mode & { parts: { type: "text"; text: string }[] };
      throwOnError: true;
    }): Promise<unknown>;
  };
};

type AgentEvent = { type: string; properties: { sessionID?: string; info?: { id: string } } };

/** Runs the hook, with no shell. The result is the text of a wake, or empty. */
function hook(event: "Stop" | "SessionEnd", session: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const [program = "", ...args] = command;
    const child = spawn(program, args, { stdio: ["pipe", "ignore", "pipe"] });
    let text = "";
    child.stderr.setEncoding("utf8").on("data", (part: string) => {
      text += part;
    });
    child.on("error", reject).on("close", (code) => resolve(code === 2 ? text : ""));
    child.stdin.on("error", reject).end(JSON.stringify({ hook_event_name: event, session_id: session }));
  });
}

export const McpbridgeWake = async ({ client }: { client: Client }) => {
  const modes = new Map<string, Mode>();
  const asked = new Set<string>();

  async function awaitWake(id: string) {
    const text = await hook("Stop", id);
    if (text) {
      const parts = [{ type: "text" as const, text }];
      await client.session.promptAsync({ path: { id }, body: { ...modes.get(id), parts }, throwOnError: true });
    }
  }

  const report = (error: unknown) => console.error("mcpbridge could not wake the conversation:", error);

  return {
    "chat.message": async ({ sessionID }: { sessionID: string }, { message }: { message: Mode }) => {
      modes.set(sessionID, { agent: message.agent, model: message.model });
    },
    "tool.execute.before": async (call: { tool: string; sessionID: string }, { args }: { args: object }) => {
      if (tools.includes(call.tool)) {
        Object.assign(args, { mcpbridge_conversation: call.sessionID });
        asked.add(call.sessionID);
      }
    },
    event: async ({ event }: { event: AgentEvent }) => {
      const id = event.properties.sessionID ?? event.properties.info?.id ?? "";
      if (event.type === "session.idle" && asked.has(id)) {
        awaitWake(id).catch(report);
      } else if (event.type === "session.deleted") {
        modes.delete(id);
        if (asked.delete(id)) hook("SessionEnd", id).catch(report);
      }
    },
  };
};
