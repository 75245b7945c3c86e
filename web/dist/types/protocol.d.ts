export type Json = Record<string, unknown>;
export type Id = string | number;
/** A JSON-RPC message. The bridge has checked the form of its payload. */
export interface Message {
    id?: Id;
    method?: string;
    params?: Json & {
        _meta?: Json;
    };
    result?: unknown;
    error?: {
        code: number;
        message: string;
        data?: {
            reason?: string;
            kind?: string;
            uri?: string;
        };
    };
}
export declare const META_SESSION = "ai.opencode/sessionID";
export declare const META_CALL = "mcpbridge/call";
export declare const META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId";
/** The prefix of the notifications that are the bridge's own, and no part of MCP. */
export declare const BRIDGE_NOTIFICATION = "notifications/mcpbridge/";
export declare const CANCELLED = "notifications/cancelled";
export declare const PROGRESS = "notifications/progress";
export declare const METHOD_NOT_FOUND = -32601;
export declare const INVALID_PARAMS = -32602;
export declare const INTERNAL_ERROR = -32603;
export declare const RESOURCE_NOT_FOUND = -32002;
export declare const EVENT_NOT_FOUND = -32023;
export declare const OUTCOME_UNKNOWN = -31010;
export declare const isObject: (value: unknown) => value is Json;
export declare const byteLength: (text: string) => number;
export declare const isSession: (id: unknown) => boolean;
export declare const textResult: (text: string) => {
    content: {
        type: string;
        text: string;
    }[];
};
export declare const toolError: (message: string) => {
    content: {
        type: string;
        text: string;
    }[];
    isError: boolean;
};
export declare const failure: (code: number, message: string, data?: NonNullable<Message["error"]>["data"]) => Message;
/** Returns what the bridge says of the agent that sent a request. */
export declare function callerOf({ params }: Message): {
    session: string;
    location: string | undefined;
    principal: string;
    user: string | undefined;
    agent: string | undefined;
};
