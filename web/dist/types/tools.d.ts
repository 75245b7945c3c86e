import type { Confirm } from "./confirm.js";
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
