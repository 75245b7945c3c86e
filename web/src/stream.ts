import type { PageReader } from "./buffer.ts";
import { type Id, type Json, META_SUBSCRIPTION, type Message } from "./protocol.ts";

export const MAX_PAGE_EVENTS = 1000;

/** One events/stream request, which sends a buffer's events as they come. */
export class EventStream {
  readonly #meta: Json;
  readonly #readPage: PageReader;
  readonly #heartbeatMs: number;
  readonly #write: (message: Message) => void;
  /** The position after the last page. It is undefined until the stream has been confirmed. */
  #cursor: string | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #heartbeatDue = false;
  /** Ends the wait of a stream that has nothing to send. */
  #resume: (() => void) | undefined;

  constructor(id: Id | undefined, readPage: PageReader, heartbeatMs: number, write: (message: Message) => void) {
    this.#meta = { [META_SUBSCRIPTION]: id };
    this.#readPage = readPage;
    this.#heartbeatMs = heartbeatMs;
    this.#write = write;
  }

  /** Sends events until the request is cancelled or its type is removed, and returns the request's result. */
  async run(cancelled: AbortSignal, removed: AbortSignal, flush: () => Promise<unknown>): Promise<Json> {
    cancelled.addEventListener("abort", () => this.wake());
    while (!cancelled.aborted) {
      if (this.sendPage()) {
        // A socket would queue without limit, so the events that the bridge is not ready for stay in the buffer.
        await flush();
      } else if (removed.aborted) {
        break; // This is no error: the new list says whether another type has taken its place.
      } else {
        // A heartbeat says that there is nothing more, so it is sent only here.
        if (this.#heartbeatDue) this.#send("heartbeat", { cursor: this.#cursor });
        await new Promise<void>((resume) => {
          this.#resume = resume;
        });
      }
    }
    clearTimeout(this.#timer);
    return { resultType: "complete", _meta: this.#meta };
  }

  /** Has the stream look for new events, and send a heartbeat if asked to and there are none. */
  wake(heartbeat = false): void {
    this.#heartbeatDue ||= heartbeat;
    this.#resume?.();
  }

  /** Sends the next page, and reports whether another may follow. */
  sendPage(): boolean {
    const { startCursor, truncated, events, cursor, hasMore } = this.#readPage(MAX_PAGE_EVENTS);
    if (!this.#cursor || truncated) {
      this.#send("active", { cursor: startCursor, truncated, heartbeatMs: this.#heartbeatMs });
    }
    this.#cursor = cursor;
    for (const event of events) this.#send("event", { ...event, cursor: event.eventId });
    return hasMore || events.length > 0;
  }

  #send(kind: string, params: Json): void {
    const _meta = { ...(params._meta as Json), ...this.#meta };
    this.#write({ method: `notifications/events/${kind}`, params: { ...params, _meta } });
    this.#heartbeatDue = false;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.wake(true), this.#heartbeatMs);
  }
}
