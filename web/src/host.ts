import { type Confirm, Connection, type Options } from "./connection.ts";
import { BridgeError, messageOf } from "./error.ts";
import { type Emitter, Events, type EventType } from "./events.ts";
import { type Id, isObject, type Json, type Message, PROGRESS, SESSION, text, toolError } from "./protocol.ts";
import { type Infer, type Schema, toJsonSchema, validate } from "./schema.ts";

/** Describes a tool. Whatever else MCP allows in a tool is passed on as it is. */
export interface Tool<Input extends Schema = Schema> {
  name: string;
  title?: string;
  description?: string;
  /** A JSON Schema of an object, or a Standard Schema such as Zod's. The default takes any arguments. */
  inputSchema?: Input;
  outputSchema?: Schema;
  annotations?: Record<string, unknown>;
  icons?: readonly Record<string, unknown>[];
  _meta?: Record<string, unknown>;
  /** Whether to ask the user first. The default is the host's `confirm`. */
  confirm?: Confirm<Infer<Input>>;
}

/** What a handler knows of its call. All that it sends through this reaches the agent that called. */
export interface Context {
  /** The agent's conversation. If the agent names none, the bridge derives one. */
  session: string;
  /** The agent's workspace, if it has one. */
  location?: string;
  /** Names the credential that the agent used. */
  principal: string;
  /** Aborted when the agent cancels, the call times out or the socket drops. */
  signal: AbortSignal;
  /** Reports progress, which also restarts the call's timeout. */
  progress(progress: number, total?: number, message?: string): void;
  log(
    level: "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency",
    data: unknown,
  ): void;
  /** Asks the agent's user, with the params of `elicitation/create`. */
  elicit(params: { message: string; [key: string]: unknown }): Promise<{
    action: "accept" | "decline" | "cancel";
    content?: Record<string, unknown>;
  }>;
  /** Asks the agent's model, with the params of `sampling/createMessage`. */
  sample(params: { messages: readonly unknown[]; maxTokens: number; [key: string]: unknown }): Promise<{
    role: string;
    model: string;
    content: { type: string; text?: string; [key: string]: unknown };
  }>;
}

interface Entry {
  tool: Omit<Tool, "confirm"> & { confirm?: Confirm<never> };
  listed: Json;
  handler: (args: never, context: Context) => unknown;
}

/** An MCP server that keeps itself attached to a bridge. */
export class Host extends Connection {
  readonly #options: Options & { instructions?: string };
  readonly #tools = new Map<string, Entry>();
  readonly #answers = new Map<Id, (response: Message) => void>();
  readonly #events = new Events(
    (message) => this.write(message),
    () => this.attached().catch(() => {}), // if the host has stopped, so have its streams
    () => this.#announce("events"),
  );
  /** The lists whose last change the bridge has yet to read. */
  readonly #changed = new Set<string>();
  #lastId = 0;

  /** @internal */
  constructor(options: Options) {
    super(options);
    this.#options = options;
    this.dial();
  }

  /**
   * Adds a tool, in the place of any of that name, and returns what removes it. The handler returns
   * a string, an MCP result (`{ content }`) or any JSON value. What it throws becomes a tool error.
   */
  tool<const Input extends Schema = Schema>(
    tool: Tool<Input>,
    handler: (args: Infer<Input>, context: Context) => unknown,
  ): () => void {
    const { confirm: _, name, inputSchema = {}, outputSchema, ...rest } = tool;
    if (!name || typeof name !== "string" || typeof handler !== "function") {
      throw new TypeError("A tool is added as tool({ name }, handler).");
    }
    const listed = {
      ...rest,
      name,
      inputSchema: toJsonSchema(inputSchema, "input"),
      outputSchema: outputSchema && toJsonSchema(outputSchema, "output"),
    };
    // Copied now, so that what JSON cannot hold fails here and not in the list of all tools.
    const entry = { tool, listed: JSON.parse(JSON.stringify(listed)), handler };
    this.#tools.set(name, entry);
    this.#announce("tools");
    return () => {
      if (this.#tools.get(name) !== entry) return;
      this.#tools.delete(name);
      this.#announce("tools");
    };
  }

  /** Adds a type of event, in the place of any of that name, and returns what emits it. */
  event<const Input extends Schema = Schema, const Payload extends Schema = Schema>(
    type: EventType<Input, Payload>,
  ): Emitter<Infer<Payload>> {
    return this.#events.add(type as unknown as EventType);
  }

  /** Sends the events that wait, detaches for good, and aborts the calls in flight. */
  override close(): Promise<void> {
    this.#events.drain();
    return super.close();
  }

  #announce(list: "tools" | "events"): void {
    if (this.#changed.has(list)) return;
    this.#changed.add(list);
    this.write({ method: `notifications/${list}/list_changed` });
  }

  /** @internal */
  protected override pinged(): void {
    this.#events.beat();
  }

  /** @internal */
  protected async receive(message: Message, signal?: AbortSignal): Promise<void> {
    const { id, method } = message;
    if (!method) this.#answers.get(id as Id)?.(message);
    if (!signal) return;
    if (method === "events/poll" || method === "events/stream") {
      return this.write({ id, ...(await this.#events.serve(message, signal)) });
    }
    const result = await this.#answer(message, signal);
    const missing = method === "tools/call" ? { code: -32602, message: "No such tool." } : undefined;
    try {
      this.write(result ? { id, result } : { id, error: missing ?? { code: -32601, message: "No such method." } });
    } catch (thrown) {
      this.write({ id, result: notJson(thrown) });
    }
  }

  #answer(request: Message, signal: AbortSignal): Json | Promise<Json> | undefined {
    switch (request.method) {
      case "initialize":
        return {
          protocolVersion: "2025-11-25",
          capabilities: {
            tools: { listChanged: true },
            logging: {},
            extensions: { "io.modelcontextprotocol/events": { listChanged: true } },
          },
          serverInfo: { name: this.#options.name, version: "1" },
          instructions: this.#options.instructions,
        };
      case "logging/setLevel": // the bridge applies each agent's level
        return {};
      case "events/list":
        this.#changed.delete("events");
        return { resultType: "complete", events: this.#events.list() };
      case "tools/list":
        this.#changed.delete("tools");
        return { tools: Array.from(this.#tools.values(), (entry) => entry.listed) };
      case "tools/call": {
        const entry = this.#tools.get(request.params?.name as string);
        return entry && this.#call(entry, request, signal).catch((thrown) => toolError(messageOf(thrown)));
      }
    }
    return undefined;
  }

  async #call({ tool, handler }: Entry, request: Message, signal: AbortSignal): Promise<Json> {
    const { inputSchema = {}, outputSchema, confirm = this.#options.confirm } = tool;
    const args = await validate(inputSchema, request.params?.arguments ?? {}, "arguments");
    const refusal = confirm && (await this.refusal(confirm, request, args, signal));
    if (refusal) return refusal;
    signal.throwIfAborted();
    const value = await handler(args as never, this.#context(request, signal));
    const result = toResult(value);
    if (!outputSchema || result.isError) return result;
    const structuredContent = await validate(outputSchema, result.structuredContent, "result");
    // The schema may have added or taken out fields, and a text that we made must say the same.
    return {
      ...(result.structuredContent === value ? text(JSON.stringify(structuredContent)) : result),
      structuredContent,
    };
  }

  #context({ id: call, params }: Message, signal: AbortSignal): Context {
    const meta = params?._meta ?? {};
    const ask = (method: string) => (params: Json) =>
      new Promise<never>((resolve, reject) => {
        signal.throwIfAborted();
        const id = ++this.#lastId;
        const withdraw = () => {
          this.#answers.delete(id);
          this.write({ method: "notifications/cancelled", params: { requestId: id } }, call);
          reject(signal.reason);
        };
        this.write({ id, method, params }, call);
        signal.addEventListener("abort", withdraw);
        this.#answers.set(id, ({ result, error }) => {
          this.#answers.delete(id);
          signal.removeEventListener("abort", withdraw);
          if (error) reject(new BridgeError(error.data?.reason ?? "agent_error", error.message));
          else resolve(result as never);
        });
      });
    return {
      session: meta[SESSION] as string,
      location: meta["mcpbridge/location"] as string | undefined,
      principal: meta["mcpbridge/caller"] as string,
      signal,
      progress: (progress, total, message) =>
        this.write({ method: PROGRESS, params: { progressToken: call, progress, total, message } }),
      log: (level, data) => this.write({ method: "notifications/message", params: { level, data } }, call),
      elicit: ask("elicitation/create"),
      sample: ask("sampling/createMessage"),
    };
  }
}

const notJson = (cause: unknown) => toolError(`The tool ran, but its result is not JSON: ${messageOf(cause)}`);

function toResult(value: unknown): Json {
  if (value === undefined) return { content: [] };
  if (typeof value === "string") return text(value);
  // A document of the page's own may have a list called content too.
  const block = (item: unknown) => isObject(item) && /^(text|image|audio|resource(_link)?)$/.test(`${item.type}`);
  if (isObject(value) && Array.isArray(value.content) && value.content.every(block)) return { ...value };
  try {
    const json = JSON.stringify(value);
    return json ? { ...text(json), structuredContent: json[0] === "{" ? value : undefined } : notJson(typeof value);
  } catch (thrown) {
    return notJson(thrown);
  }
}

/** Attaches a host in the background. Add its tools with {@link Host.tool}. */
export function connect(
  options: Options & {
    /** Tells agents how to use the host's tools. */
    instructions?: string;
  },
): Host {
  return new Host(options);
}
