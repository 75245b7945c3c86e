export type { Confirm, ConfirmRequest, Options, State } from "./connection.ts";
export { askUser } from "./dialog.ts";
export { BridgeError } from "./error.ts";
export type { Emitter, EventType } from "./events.ts";
export { type Context, connect, type Host, type Tool } from "./host.ts";
export type { Pairing } from "./pairing.ts";
export type { Infer, Schema } from "./schema.ts";
export { BridgeTransport } from "./transport.ts";
export { publishWebMCP } from "./webmcp.ts";
