import { EventBuffer, type PageReader, type Start } from "./buffer.ts";
import { messageOf } from "./error.ts";
import { canonical } from "./jsonschema.ts";
import { Listing } from "./listing.ts";
import {
  EVENT_NOT_FOUND,
  failure,
  INVALID_PARAMS,
  isSession,
  type Json,
  META_SESSION,
  type Message,
} from "./protocol.ts";
import { type Infer, type Schema, toJsonSchema, validate } from "./schema.ts";
import { EventStream, MAX_PAGE_EVENTS } from "./stream.ts";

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

/** The params of events/poll and events/stream. */
interface Subscription extends Start {
  name: string;
  arguments?: Json;
  maxEvents?: number;
  heartbeatMs?: number;
  _meta?: Json;
}

const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/** @internal Returns what agents are shown of an event type. */
export function describeEventType(type: EventType): Json {
  const { match: _match, replay: _replay, inputSchema = {}, payloadSchema = {}, ...rest } = type;
  return {
    ...rest,
    inputSchema: toJsonSchema(inputSchema, "input"),
    payloadSchema: toJsonSchema(payloadSchema, "output"),
    delivery: ["push", "poll"],
  };
}

/** @internal A host's event types, and their subscriptions. */
export class Events {
  readonly types: Listing<{ type: EventType; buffer: EventBuffer }>;
  /** The open streams, each with the buffer that it reads. */
  readonly #streams = new Map<EventStream, EventBuffer>();
  readonly #write: (message: Message) => void;
  readonly #flush: () => Promise<unknown>;

  /** flush waits until the bridge has read what was written, and announce tells it of a new list. */
  constructor(write: (message: Message) => void, flush: () => Promise<unknown>, announce: () => void) {
    this.#write = write;
    this.#flush = flush;
    this.types = new Listing(announce);
  }

  add(type: EventType): Emitter<unknown> {
    const { name, replay = 10_000 } = type;
    if (!name || typeof name !== "string" || !(replay >= 1)) {
      throw new TypeError("An event type needs a name, and its replay must be at least 1.");
    }
    const buffer = new EventBuffer(name, replay);
    const remove = this.types.add(name, describeEventType(type), { type, buffer });
    this.wakeStreams();
    const emit = (data: unknown, session?: string) => {
      if (this.types.entries.get(name)?.buffer !== buffer) throw new Error("The event type was removed.");
      buffer.add(data, session);
      for (const [stream, source] of this.#streams) {
        if (source === buffer) stream.wake();
      }
    };
    return {
      emit: (data) => emit(data),
      emitTo: (session, data) => {
        if (!session || !isSession(session)) throw new TypeError("A session is 1 to 256 bytes of plain text.");
        emit(data, session);
      },
      remove: () => {
        remove();
        this.wakeStreams();
      },
    };
  }

  /** Has each idle stream send its heartbeat now, or end if its type is gone. */
  wakeStreams(): void {
    for (const stream of this.#streams.keys()) stream.wake(true);
  }

  /** Sends all that the streams have yet to send, without waiting for the bridge. */
  drain(): void {
    for (const stream of this.#streams.keys()) {
      while (stream.sendPage());
    }
  }

  /** Serves a poll or a stream, and returns its response. */
  async serve({ id, method, params }: Message, signal: AbortSignal): Promise<Message> {
    const request = (params ?? {}) as unknown as Subscription;
    const entry = this.types.entries.get(request.name);
    if (!entry) return failure(EVENT_NOT_FOUND, "No such event type.", { kind: "event" });
    let readPage: PageReader;
    try {
      const wants = await filter(entry.type, request.arguments ?? {});
      if (typeof (request.cursor ?? "") !== "string") throw new Error("Invalid cursor: must be of type string");
      readPage = entry.buffer.reader(request, request._meta?.[META_SESSION], wants);
    } catch (thrown) {
      return failure(INVALID_PARAMS, messageOf(thrown));
    }
    if (method === "events/poll") {
      const { events, cursor, truncated, hasMore } = readPage(clamp(request.maxEvents ?? 100, 1, MAX_PAGE_EVENTS));
      return { result: { resultType: "complete", events, cursor, truncated, hasMore, nextPollMs: 1000 } };
    }
    const stream = new EventStream(id, readPage, clamp(request.heartbeatMs || 30_000, 1000, 60_000), this.#write);
    this.#streams.set(stream, entry.buffer);
    const result = await stream.run(signal, entry.removal.signal, this.#flush);
    this.#streams.delete(stream);
    return { result };
  }
}

/** Checks a subscription's arguments, and returns what says whether it wants an event. */
async function filter({ inputSchema = {}, match }: EventType, given: Json): Promise<(data: Json) => boolean> {
  const args = (await validate(inputSchema, given, "arguments")) as Json;
  if (match) return (data) => match(args, data);
  return (data) => Object.keys(given).every((key) => canonical(given[key]) === canonical(data[key]));
}
