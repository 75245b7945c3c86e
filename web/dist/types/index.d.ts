/**
 * Hosts MCP tools, resources, prompts and events in a web page, Electron or Node, through an mcpbridge.
 *
 * Begin with host.ts, which is the MCP server. It stands on connection.ts (whose request is whose),
 * dialer.ts (pairing and dialling again) and socket.ts (one WebSocket). react.ts is an entry point of its own.
 */
export { askUser, type Confirm, type ConfirmRequest } from "./confirm.js";
export type { Context } from "./context.js";
export { BridgeError } from "./error.js";
export type { Emitter, EventType } from "./events.js";
export { connect, type Host, type HostOptions } from "./host.js";
export type { Options, State } from "./options.js";
export type { Pairing } from "./pairing.js";
export type { Prompt, PromptArguments } from "./prompts.js";
export type { Resource, ResourceHandle, ResourceTemplate } from "./resources.js";
export type { Infer, Schema } from "./schema.js";
export type { PageState } from "./state.js";
export type { Tool } from "./tools.js";
export { BridgeTransport } from "./transport.js";
export { publishWebMCP } from "./webmcp.js";
