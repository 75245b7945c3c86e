import { Connection } from "./connection.ts";
import { type Context, Contexts } from "./context.ts";
import { messageOf } from "./error.ts";
import { type Emitter, Events, type EventType } from "./events.ts";
import { checkEntry, Listing } from "./listing.ts";
import type { Options } from "./options.ts";
import { getPrompt, type Prompt, type PromptArguments, type PromptEntry } from "./prompts.ts";
import {
  failure,
  INTERNAL_ERROR,
  INVALID_PARAMS,
  type Json,
  METHOD_NOT_FOUND,
  type Message,
  toolError,
} from "./protocol.ts";
import { type Resource, type ResourceHandle, Resources, type ResourceTemplate, type Variables } from "./resources.ts";
import { type Infer, type Schema, validate } from "./schema.ts";
import { type PageState, PageStates } from "./state.ts";
import { type AnyTool, describeTool, notJson, type Tool, toolResult } from "./tools.ts";

/** The options of {@link connect}. */
export interface HostOptions extends Options {
  /** Tells agents how to use the host's tools. */
  instructions?: string;
}

interface ToolEntry {
  tool: AnyTool;
  handler: (args: never, context: Context) => unknown;
}

/** An MCP server that keeps itself attached to a bridge. */
export class Host extends Connection {
  readonly #options: HostOptions;
  readonly #contexts = new Contexts((message, related) => this.write(message, related));
  readonly #tools = new Listing<ToolEntry>(() => this.#announce("tools"));
  readonly #prompts = new Listing<PromptEntry>(() => this.#announce("prompts"));
  readonly #states = new PageStates(this);
  readonly #resources = new Resources(
    (message) => this.write(message),
    () => this.#announce("resources"),
  );
  readonly #events = new Events(
    (message) => this.write(message),
    () => this.attached().catch(() => {}), // If the host has stopped, so have its streams.
    () => this.#announce("events"),
  );
  /**
   * The host declares resources only once it has had one, because the bridge rewrites the links in the results of a
   * host that does. Capabilities are fixed in the handshake, so a first resource after that needs a new socket.
   */
  #hasResources = false;
  #declaredResources: boolean | undefined;
  /** The calls that a new socket would cut short. */
  readonly #calls = new Set<AbortSignal>();

  /** @internal */
  constructor(options: HostOptions) {
    super(options);
    this.#options = options;
    this.dialer.canRetry = true;
    this.dialer.start();
    this.addEventListener("statechange", () => this.#declareResources());
  }

  /**
   * Adds a tool, in the place of any of that name, and returns what removes it. The handler returns
   * a string, an MCP result (`{ content }`) or any JSON value. What it throws becomes a tool error.
   */
  tool<const Input extends Schema = Schema>(
    tool: Tool<Input>,
    handler: (args: Infer<Input>, context: Context) => unknown,
  ): () => void {
    checkEntry(tool.name, handler, "A tool is added as tool({ name }, handler).");
    return this.#tools.add(tool.name, describeTool(tool), { tool, handler });
  }

  /**
   * Adds a resource or a template, in the place of any with that URI. The handler returns a string, a Blob,
   * an MCP result (`{ contents }`) or any JSON value. If it returns undefined, there is no such resource.
   */
  resource<const Template extends string = "">(
    resource: Resource | ResourceTemplate<Template>,
    handler: (variables: Variables<Template>, context: Context) => unknown,
  ): ResourceHandle {
    const handle = this.#resources.add(resource, handler);
    this.#hasResources = true;
    this.#declareResources();
    return handle;
  }

  /**
   * Offers a part of the page's current state, in the place of any of that name. The handler returns a JSON value.
   * Agents read it with the tool `get_state`, or as the resource `state://page/<name>`.
   */
  pageState(state: PageState, handler: (context: Context) => unknown): ResourceHandle {
    checkEntry(state.name, handler, "A state is added as pageState({ name }, handler).");
    return this.#states.add(state, handler);
  }

  /**
   * Adds a prompt, in the place of any of that name, and returns what removes it.
   * The handler returns the text of one message from the user, or an MCP result (`{ messages }`).
   */
  prompt<const P extends Prompt>(
    prompt: P,
    handler: (args: PromptArguments<P>, context: Context) => unknown,
  ): () => void {
    checkEntry(prompt.name, handler, "A prompt is added as prompt({ name }, handler).");
    return this.#prompts.add(prompt.name, prompt, { prompt, handler });
  }

  /** Adds a type of event, in the place of any of that name, and returns what emits it. */
  event<const Input extends Schema = Schema, const Payload extends Schema = Schema>(
    type: EventType<Input, Payload>,
  ): Emitter<Infer<Payload>> {
    return this.#events.add(type as unknown as EventType);
  }

  /** Dials again after a failure has stopped the host, such as a denied pairing. Otherwise it does nothing. */
  retry(): void {
    this.dialer.retry();
  }

  /** Sends the events that wait, detaches for good, and aborts the calls in flight. */
  override close(): Promise<void> {
    this.#events.drain();
    return super.close();
  }

  #announce(list: string): void {
    this.write({ method: `notifications/${list}/list_changed` });
  }

  /** Moves to a new socket if the present one was opened without resources, once no call is in flight. */
  #declareResources(): void {
    if (!this.#hasResources || this.#declaredResources !== false || this.state !== "attached") return;
    if ([...this.#calls].some((signal) => !signal.aborted)) return;
    this.#declaredResources = undefined;
    this.dialer.redial();
  }

  /** @internal */
  protected override onPing(): void {
    this.#events.wakeStreams();
    this.#declareResources();
  }

  /** @internal */
  protected async receive(message: Message, signal?: AbortSignal): Promise<void> {
    const { id, method } = message;
    if (!method) this.#contexts.onAnswer(message);
    if (!signal) return;
    if (method !== "events/stream") this.#calls.add(signal);
    try {
      this.write({ id, ...(await this.#answer(message, signal)) });
    } catch (thrown) {
      const isToolCall = method === "tools/call";
      this.write({ id, ...(isToolCall ? { result: notJson(thrown) } : failure(INTERNAL_ERROR, messageOf(thrown))) });
    }
    this.#calls.delete(signal);
    this.#declareResources();
  }

  /** Returns the response to a request, without its id. */
  async #answer(request: Message, signal: AbortSignal): Promise<Message> {
    const {
      name,
      uri,
      arguments: args = {},
    } = (request.params ?? {}) as { name: string; uri: string; arguments?: Json };
    const resources = this.#resources;
    const context = this.#contexts.create(request, signal);
    switch (request.method) {
      case "initialize":
        return { result: this.#initialize() };
      case "logging/setLevel": // The bridge applies each agent's level.
        return { result: {} };
      case "tools/list":
        return { result: { tools: this.#tools.read() } };
      case "tools/call":
        return this.#callTool(name, request, context);
      case "prompts/list":
        return { result: { prompts: this.#prompts.read() } };
      case "prompts/get":
        return getPrompt(this.#prompts.entries.get(name), args, context);
      case "resources/list":
        return { result: { resources: resources.fixed.read() } };
      case "resources/templates/list":
        return { result: { resourceTemplates: resources.templates.read() } };
      case "resources/read":
        return resources.serve(uri, context);
      case "resources/subscribe":
        resources.subscribed.add(uri);
        return { result: {} };
      case "resources/unsubscribe":
        resources.subscribed.delete(uri);
        return { result: {} };
      case "events/list":
        return { result: { resultType: "complete", events: this.#events.types.read() } };
      case "events/poll":
      case "events/stream":
        return this.#events.serve(request, signal);
      default:
        return failure(METHOD_NOT_FOUND, "No such method.");
    }
  }

  #initialize(): Json {
    this.#declaredResources = this.#hasResources;
    this.#resources.subscribed.clear();
    return {
      protocolVersion: "2025-11-25",
      capabilities: {
        tools: { listChanged: true },
        prompts: { listChanged: true },
        resources: this.#hasResources ? { listChanged: true, subscribe: true } : undefined,
        logging: {},
        extensions: { "io.modelcontextprotocol/events": { listChanged: true } },
      },
      serverInfo: { name: this.#options.name, version: "1" },
      instructions: this.#options.instructions,
    };
  }

  /** Checks the arguments, asks the user if it must, and runs the tool. */
  async #callTool(name: string, request: Message, context: Context): Promise<Message> {
    const entry = this.#tools.entries.get(name);
    if (!entry) return failure(INVALID_PARAMS, "No such tool.");
    const { tool, handler, removal } = entry;
    const { inputSchema = {}, outputSchema, confirm = this.#options.confirm } = tool;
    try {
      const args = await validate(inputSchema, request.params?.arguments ?? {}, "arguments");
      if (confirm) {
        const title = tool.title ?? (tool.annotations?.title as string | undefined);
        const question = { confirm, title, args, removed: removal.signal };
        const refusal = await this.askConsent(request, context.signal, question);
        if (refusal) return { result: refusal };
      }
      context.signal.throwIfAborted();
      return { result: await toolResult(await handler(args as never, context), outputSchema) };
    } catch (thrown) {
      return { result: toolError(messageOf(thrown)) };
    }
  }
}

/**
 * Attaches a host in the background. Add its tools with {@link Host.tool}.
 * In a page it replaces an earlier host with the same options, so that only the newest code serves after a hot reload.
 */
export function connect(options: HostOptions): Host {
  return new Host(options);
}
