import { type Confirm, Connection, type Options } from "./connection.js";
import { type Emitter, type EventType } from "./events.js";
import { type Infer, type Schema } from "./schema.js";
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
    log(level: "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency", data: unknown): void;
    /** Asks the agent's user, with the params of `elicitation/create`. */
    elicit(params: {
        message: string;
        [key: string]: unknown;
    }): Promise<{
        action: "accept" | "decline" | "cancel";
        content?: Record<string, unknown>;
    }>;
    /** Asks the agent's model, with the params of `sampling/createMessage`. */
    sample(params: {
        messages: readonly unknown[];
        maxTokens: number;
        [key: string]: unknown;
    }): Promise<{
        role: string;
        model: string;
        content: {
            type: string;
            text?: string;
            [key: string]: unknown;
        };
    }>;
}
/** An MCP server that keeps itself attached to a bridge. */
export declare class Host extends Connection {
    #private;
    /**
     * Adds a tool, in the place of any of that name, and returns what removes it. The handler returns
     * a string, an MCP result (`{ content }`) or any JSON value. What it throws becomes a tool error.
     */
    tool<const Input extends Schema = Schema>(tool: Tool<Input>, handler: (args: Infer<Input>, context: Context) => unknown): () => void;
    /** Adds a type of event, in the place of any of that name, and returns what emits it. */
    event<const Input extends Schema = Schema, const Payload extends Schema = Schema>(type: EventType<Input, Payload>): Emitter<Infer<Payload>>;
    /** Sends the events that wait, detaches for good, and aborts the calls in flight. */
    close(): Promise<void>;
}
/** Attaches a host in the background. Add its tools with {@link Host.tool}. */
export declare function connect(options: Options & {
    /** Tells agents how to use the host's tools. */
    instructions?: string;
}): Host;
