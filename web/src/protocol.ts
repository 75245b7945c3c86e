export type Json = Record<string, unknown>;
export type Id = string | number;

/** A JSON-RPC message. The bridge has checked the form of its payload. */
export interface Message {
  id?: Id;
  method?: string;
  params?: Json & { _meta?: Json };
  result?: unknown;
  error?: { code: number; message: string; data?: { reason?: string; kind?: string; uri?: string } };
}

// Keys of _meta.
export const META_SESSION = "ai.opencode/sessionID";
export const META_CALL = "mcpbridge/call";
export const META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId";

/** The prefix of the notifications that are the bridge's own, and no part of MCP. */
export const BRIDGE_NOTIFICATION = "notifications/mcpbridge/";
export const CANCELLED = "notifications/cancelled";
export const PROGRESS = "notifications/progress";

// Codes of errors.
export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
export const RESOURCE_NOT_FOUND = -32002;
export const EVENT_NOT_FOUND = -32023;
export const OUTCOME_UNKNOWN = -31010;

export const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const byteLength = (text: string) => new TextEncoder().encode(text).length;
export const isSession = (id: unknown) => typeof id === "string" && byteLength(id) <= 256 && !/\p{Cc}/u.test(id);

export const textResult = (text: string) => ({ content: [{ type: "text", text }] });
export const toolError = (message: string) => ({ ...textResult(message), isError: true });
export const failure = (code: number, message: string, data?: NonNullable<Message["error"]>["data"]): Message => ({
  error: { code, message, data },
});

/** Returns what the bridge says of the agent that sent a request. */
export function callerOf({ params }: Message) {
  const meta = (params?._meta ?? {}) as Record<string, string | undefined>;
  return {
    session: meta[META_SESSION] as string,
    location: meta["mcpbridge/location"],
    principal: meta["mcpbridge/caller"] as string,
    user: meta["mcpbridge/user"],
    agent: meta["mcpbridge/agent"],
  };
}
