import { EventBuffer, type Interest, type Page } from "./buffer.ts";
import { messageOf } from "./error.ts";
import { canonical } from "./jsonschema.ts";
import { type Id, isSession, type Json, type Message, SESSION, SUBSCRIPTION } from "./protocol.ts";
import { type Infer, type Schema, toJsonSchema, validate } from "./schema.ts";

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

interface Request extends Interest {
  name: string;
  arguments?: Json;
  maxEvents?: number;
  heartbeatMs?: number;
  _meta?: Json;
}

type Entry = [buffer: EventBuffer, listed: Json, type: EventType];

const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/** A host's event types, and their subscriptions. */
export class Events {
  readonly #types = new Map<string, Entry>();
  /** The streams that have nothing to send, each with the type that it follows. */
  readonly #idle = new Map<(beat?: boolean) => void, Entry>();
  /** For each stream, what sends its next page and reports whether another may follow. */
  readonly #pumps = new Set<() => unknown>();
  readonly #write: (message: Message) => void;
  readonly #flush: () => Promise<unknown>;
  readonly #changed: () => void;

  /** Flush waits until the bridge has read what was written, and changed announces a new list. */
  constructor(write: (message: Message) => void, flush: () => Promise<unknown>, changed: () => void) {
    this.#write = write;
    this.#flush = flush;
    this.#changed = changed;
  }

  add(type: EventType): Emitter<unknown> {
    const { match: _, replay = 10_000, name, inputSchema = {}, payloadSchema = {}, ...rest } = type;
    if (!name || typeof name !== "string" || !(replay >= 1)) {
      throw new TypeError("An event type needs a name, and its replay must be at least 1.");
    }
    const listed = {
      ...rest,
      name,
      inputSchema: toJsonSchema(inputSchema, "input"),
      payloadSchema: toJsonSchema(payloadSchema, "output"),
      delivery: ["push", "poll"],
    };
    const entry: Entry = [new EventBuffer(name, replay), JSON.parse(JSON.stringify(listed)), type];
    const emit = (data: unknown, session?: string) => {
      if (this.#types.get(name) !== entry) throw new Error("The event type was removed.");
      entry[0].add(data, session);
      for (const [wake, followed] of this.#idle) if (followed === entry) wake();
    };
    const change = () => {
      this.#changed();
      this.beat(); // which also ends the streams of a type that is gone
    };
    this.#types.set(name, entry);
    change();
    return {
      emit: (data) => emit(data),
      emitTo: (session, data) => {
        if (!session || !isSession(session)) throw new TypeError("A session is 1 to 256 bytes of plain text.");
        emit(data, session);
      },
      remove: () => {
        if (this.#types.get(name) !== entry) return;
        this.#types.delete(name);
        change();
      },
    };
  }

  list(): Json[] {
    return Array.from(this.#types.values(), (entry) => entry[1]);
  }

  /** Has each idle stream send its heartbeat now. */
  beat(): void {
    for (const [wake] of this.#idle) wake(true);
  }

  /** Sends all that the streams have yet to send, without waiting for the bridge. */
  drain(): void {
    for (const pump of this.#pumps) while (pump());
  }

  /** Serves a poll or a stream, and returns its response. */
  async serve({ id, method, params }: Message, signal: AbortSignal): Promise<Message> {
    const request = (params ?? {}) as unknown as Request;
    const entry = this.#types.get(request.name);
    if (!entry) return { error: { code: -32023, message: "No such event type.", data: { kind: "event" } } };
    const [buffer, , { inputSchema = {}, match }] = entry;
    const given = request.arguments ?? {};
    let next: (count: number) => Page;
    try {
      const args = (await validate(inputSchema, given, "arguments")) as Json;
      if (typeof (request.cursor ?? "") !== "string") throw "Invalid cursor: must be of type string";
      next = buffer.follow(request, request._meta?.[SESSION], (data) =>
        match ? match(args, data) : Object.keys(given).every((key) => canonical(given[key]) === canonical(data[key])),
      );
    } catch (thrown) {
      return { error: { code: -32602, message: messageOf(thrown) } };
    }
    if (method === "events/poll") {
      const [, truncated, events, cursor, hasMore] = next(clamp(request.maxEvents ?? 100, 1, 1000));
      return { result: { resultType: "complete", events, cursor, truncated, hasMore, nextPollMs: 1000 } };
    }

    const heartbeatMs = clamp(request.heartbeatMs || 30_000, 1000, 60_000);
    const _meta = { [SUBSCRIPTION]: id as Id };
    let timer: ReturnType<typeof setTimeout> | undefined;
    let due: boolean | undefined;
    let resume: ((beat?: boolean) => void) | undefined;
    const wake = (beat?: boolean) => {
      due ||= beat;
      this.#idle.delete(wake);
      resume?.();
    };
    const send = (kind: string, params: Json) => {
      this.#write({
        method: `notifications/events/${kind}`,
        params: { ...params, _meta: { ...(params._meta as Json), ..._meta } },
      });
      due = false;
      clearTimeout(timer);
      timer = setTimeout(wake, heartbeatMs, true);
    };
    let cursor: string | undefined;
    const pump = () => {
      const [start, truncated, events, end, more] = next(1000);
      if (!cursor || truncated) send("active", { cursor: start, truncated, heartbeatMs });
      cursor = end;
      for (const event of events) send("event", { ...event, cursor: event.eventId });
      return more || events.length;
    };
    this.#pumps.add(pump);
    signal.addEventListener("abort", () => wake());
    while (!signal.aborted) {
      if (pump()) {
        await this.#flush(); // a socket would queue without limit, so what the bridge is behind by stays in the buffer
      } else if (this.#types.get(request.name) !== entry) {
        break; // with no error: the new list says whether another type took its place
      } else {
        if (due) send("heartbeat", { cursor }); // only here, since it says that there is nothing more
        this.#idle.set(wake, entry);
        await new Promise((woken) => {
          resume = woken;
        });
      }
    }
    this.#pumps.delete(pump);
    clearTimeout(timer);
    return { result: { resultType: "complete", _meta } };
  }
}
