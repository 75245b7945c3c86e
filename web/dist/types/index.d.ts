/**
 * Hosts MCP tools, resources, prompts and events in a web page, Electron or Node, through an mcpbridge.
 *
 * Begin with host.ts, which is the MCP server. It stands on connection.ts (whose request is whose),
 * dialer.ts (pairing and dialling again) and socket.ts (one WebSocket). react.ts is an entry point of its own.
 */
export { askUser, type Confirm, type ConfirmRequest } from "./confirm.ts";
export type { Context } from "./context.ts";
export { BridgeError } from "./error.ts";
export type { Emitter, EventType } from "./events.ts";
export { connect, type Host, type HostOptions } from "./host.ts";
export type { Options, State } from "./options.ts";
export type { Pairing } from "./pairing.ts";
export type { Prompt, PromptArguments } from "./prompts.ts";
export type { Resource, ResourceHandle, ResourceTemplate } from "./resources.ts";
export type { Infer, Schema } from "./schema.ts";
export type { PageState } from "./state.ts";
export type { Tool } from "./tools.ts";
export { BridgeTransport } from "./transport.ts";
export { publishWebMCP } from "./webmcp.ts";
