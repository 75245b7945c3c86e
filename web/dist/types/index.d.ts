export type { Confirm, ConfirmRequest, Options, State } from "./connection.js";
export { askUser } from "./dialog.js";
export { BridgeError } from "./error.js";
export type { Emitter, EventType } from "./events.js";
export { type Context, connect, type Host, type Tool } from "./host.js";
export type { Pairing } from "./pairing.js";
export type { Infer, Schema } from "./schema.js";
export { BridgeTransport } from "./transport.js";
export { publishWebMCP } from "./webmcp.js";
