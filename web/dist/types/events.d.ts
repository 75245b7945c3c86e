import { type Infer, type Schema } from "./schema.js";
/** Describes a type of event. Whatever else MCP allows in one is passed on as it is. */
export interface EventType<Input extends Schema = Schema, Payload extends Schema = Schema> {
    /** Such as `file.saved`. Agents see it as `<host>.<name>`. */
    name: string;
    description?: string;
    /** The arguments that a subscriber may give: a JSON Schema of an object, or a Standard Schema. */
    inputSchema?: Input;
    /** The data of each event. The bridge puts a gap in the place of an event that does not fit it. */
    payloadSchema?: Payload;
    /** Whether a subscription wants an event. By default it does if each argument equals the data's field of that name. */
    match?: (args: Infer<Input>, data: Infer<Payload>) => boolean;
    /** How many events are kept for a bridge that is away or behind, within 64 MiB. The default is 10,000. */
    replay?: number;
}
/** Emits the events of one type, whether or not the host is attached. */
export interface Emitter<Data = Record<string, unknown>> {
    /** Copies data. It throws if that is no JSON object or is larger than 255 KiB, and once the type is removed. */
    emit(data: Data): void;
    /** Like `emit`, for the subscribers of one session only. */
    emitTo(session: string, data: Data): void;
    /** Withdraws the type, which ends its subscriptions. */
    remove(): void;
}
