import { Connection } from "./connection.js";
import { type Context } from "./context.js";
import { type Emitter, type EventType } from "./events.js";
import type { Options } from "./options.js";
import { type Prompt, type PromptArguments } from "./prompts.js";
import { type Resource, type ResourceHandle, type ResourceTemplate, type Variables } from "./resources.js";
import { type Infer, type Schema } from "./schema.js";
import { type PageState } from "./state.js";
import { type Tool } from "./tools.js";
/** The options of {@link connect}. */
export interface HostOptions extends Options {
    /** Tells agents how to use the host's tools. */
    instructions?: string;
}
/** An MCP server that keeps itself attached to a bridge. */
export declare class Host extends Connection {
    #private;
    /**
     * Adds a tool, in the place of any of that name, and returns what removes it. The handler returns
     * a string, an MCP result (`{ content }`) or any JSON value. What it throws becomes a tool error.
     */
    tool<const Input extends Schema = Schema>(tool: Tool<Input>, handler: (args: Infer<Input>, context: Context) => unknown): () => void;
    /**
     * Adds a resource or a template, in the place of any with that URI. The handler returns a string, a Blob,
     * an MCP result (`{ contents }`) or any JSON value. If it returns undefined, there is no such resource.
     */
    resource<const Template extends string = "">(resource: Resource | ResourceTemplate<Template>, handler: (variables: Variables<Template>, context: Context) => unknown): ResourceHandle;
    /**
     * Offers a part of the page's current state, in the place of any of that name. The handler returns a JSON value.
     * Agents read it with the tool `get_state`, or as the resource `state://page/<name>`.
     */
    pageState(state: PageState, handler: (context: Context) => unknown): ResourceHandle;
    /**
     * Adds a prompt, in the place of any of that name, and returns what removes it.
     * The handler returns the text of one message from the user, or an MCP result (`{ messages }`).
     */
    prompt<const P extends Prompt>(prompt: P, handler: (args: PromptArguments<P>, context: Context) => unknown): () => void;
    /** Adds a type of event, in the place of any of that name, and returns what emits it. */
    event<const Input extends Schema = Schema, const Payload extends Schema = Schema>(type: EventType<Input, Payload>): Emitter<Infer<Payload>>;
    /** Dials again after a failure has stopped the host, such as a denied pairing. Otherwise it does nothing. */
    retry(): void;
    /** Sends the events that wait, detaches for good, and aborts the calls in flight. */
    close(): Promise<void>;
}
/**
 * Attaches a host in the background. Add its tools with {@link Host.tool}.
 * In a page it replaces an earlier host with the same options, so that only the newest code serves after a hot reload.
 */
export declare function connect(options: HostOptions): Host;
