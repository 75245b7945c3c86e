import type { Confirm } from "./confirm.ts";
import { messageOf, warn } from "./error.ts";
import type { Host } from "./host.ts";
import type { Json } from "./protocol.ts";

interface PageTool {
  name: string;
  title?: string;
  description: string;
  /** Some versions of Chromium give it as JSON text. */
  inputSchema?: Json | string;
  annotations?: Json;
}

interface ModelContext extends EventTarget {
  getTools(): Promise<PageTool[]>;
  executeTool(tool: PageTool, input: object, options: { signal: AbortSignal }): Promise<string | null>;
}

/** WebMCP gives every result as text. An object or a list is turned back into a value. */
function parseOutput(output: string): unknown {
  try {
    return /^[[{]/.test(output) ? JSON.parse(output) : output;
  } catch {
    return output;
  }
}

/**
 * Publishes the tools that the page registers on `document.modelContext`, and follows their changes.
 * It returns what withdraws them.
 */
export function publishWebMCP(host: Host, { confirm }: { confirm?: Confirm } = {}): () => void {
  const context = (document as object as { modelContext?: ModelContext }).modelContext;
  if (!context?.executeTool) {
    throw new TypeError("This browser has no document.modelContext. Load @mcp-b/webmcp-polyfill first.");
  }
  const skip = (thrown: unknown) => warn(`a WebMCP tool is not published: ${messageOf(thrown)}`);
  let removers: (() => void)[] = [];
  /** Numbers the readings of the list, so that a slow one does not undo a later one. */
  let latest = 0;

  const publish = (tool: PageTool) => {
    const { name, title, description, inputSchema: schema, annotations } = tool;
    const inputSchema: Json | undefined = typeof schema === "string" ? JSON.parse(schema || "{}") : schema;
    const listed = { name, title: title || undefined, description, inputSchema, annotations, confirm };
    return host.tool(listed, async (args, { signal }) => {
      // Chromium takes an object; the polyfill, like earlier versions of Chromium, takes JSON text. This is both.
      const input = { ...args, [Symbol.toPrimitive]: () => JSON.stringify(args) };
      const output = (await context.executeTool(tool, input, { signal })) ?? undefined;
      return output && parseOutput(output);
    });
  };
  const replace = (tools: PageTool[]) => {
    for (const remove of removers) remove();
    removers = [];
    for (const tool of tools) {
      try {
        removers.push(publish(tool));
      } catch (thrown) {
        skip(thrown);
      }
    }
  };
  const refresh = () => {
    const turn = ++latest;
    context.getTools().then((tools) => turn === latest && replace(tools), skip);
  };
  context.addEventListener("toolchange", refresh);
  refresh();
  return () => {
    latest++;
    context.removeEventListener("toolchange", refresh);
    replace([]);
  };
}
