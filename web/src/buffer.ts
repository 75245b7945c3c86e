import { messageOf, warn } from "./error.ts";
import { byteLength, type Json, META_SESSION } from "./protocol.ts";
import { randomId } from "./tab.ts";

/** An event is at most 256 KiB, and its ID and time need room too. */
const MAX_DATA_BYTES = 255 << 10;
const MAX_BUFFER_BYTES = 64 << 20;
const PAGE_BYTES = 1 << 20;

interface KeptEvent {
  json: string;
  bytes: number;
  time: number;
  /** The only session that may read it, if there is one. */
  audience?: string;
}

/** What a subscription reads at once. */
export interface Page {
  /** The positions before and after the page. */
  startCursor: string;
  cursor: string;
  /** Whether the subscription has missed events before these. */
  truncated: boolean;
  events: Json[];
  hasMore: boolean;
}

/** Reads a subscription's next page, for which it looks at up to limit events. */
export type PageReader = (limit: number) => Page;

/** Where a subscription asks to begin. */
export interface Start {
  cursor?: string | null;
  maxAgeMs?: number;
}

/** The latest events of one type. */
export class EventBuffer {
  /** Makes the cursors and IDs differ from those of any other buffer, such as the one before a reload. */
  readonly #prefix = `${randomId()}.`;
  /** The events by number, from lastDropped + 1 to newest. */
  readonly #events = new Map<number, KeptEvent>();
  readonly #name: string;
  readonly #capacity: number;
  #lastDropped = 0;
  #newest = 0;
  #bytes = 0;

  constructor(name: string, capacity: number) {
    this.#name = name;
    this.#capacity = capacity;
  }

  /** Keeps a copy of data, for one session or for all. */
  add(data: unknown, audience?: string): void {
    const json = JSON.stringify(data);
    const bytes = byteLength(json);
    if (json?.[0] !== "{" || bytes > MAX_DATA_BYTES) {
      throw new TypeError("An event's data must be a JSON object of at most 255 KiB.");
    }
    this.#events.set(++this.#newest, { json, bytes, time: Date.now(), audience });
    this.#bytes += bytes;
    while (this.#events.size > this.#capacity || this.#bytes > MAX_BUFFER_BYTES) {
      this.#lastDropped++;
      this.#bytes -= (this.#events.get(this.#lastDropped) as KeptEvent).bytes;
      this.#events.delete(this.#lastDropped);
    }
  }

  /** Returns the number of the event that a cursor follows. A cursor of another buffer comes before all of this one. */
  #positionOf(cursor: string | null | undefined): number {
    if (cursor == null) return this.#newest;
    const position = Number(cursor.slice(this.#prefix.length));
    const isOurs = cursor === this.#prefix + position && Number.isInteger(position) && position <= this.#newest;
    return isOurs ? position : -1;
  }

  /** Returns the reader of a subscription. One that has a session gets no events that are for another. */
  reader({ cursor, maxAgeMs }: Start, session: unknown, wants: (data: Json) => unknown): PageReader {
    let position = this.#positionOf(cursor);
    let oldestTime = Date.now() - (maxAgeMs ?? Infinity);
    const next = () => this.#events.get(position + 1);

    return (limit) => {
      let truncated = position < this.#lastDropped;
      if (truncated) position = this.#lastDropped;
      while ((next()?.time ?? Infinity) < oldestTime) {
        position++;
        truncated = true;
      }
      oldestTime = 0; // The age counts only for where the subscription begins.

      const startCursor = this.#prefix + position;
      const end = Math.min(position + limit, this.#newest);
      const events: Json[] = [];
      let pageBytes = 0;
      while (position < end && pageBytes < PAGE_BYTES) {
        const { json, bytes, time, audience } = next() as KeptEvent;
        const isForOthers = audience && session && audience !== session;
        try {
          if (!isForOthers && wants(JSON.parse(json))) {
            pageBytes += bytes;
            events.push({
              eventId: this.#prefix + (position + 1),
              name: this.#name,
              timestamp: new Date(time),
              data: JSON.parse(json),
              _meta: { [META_SESSION]: audience },
            });
          }
        } catch (thrown) {
          if (events.length) break; // A gap comes before a page's events, so this event starts the next page.
          warn(`match failed for ${this.#name}: ${messageOf(thrown)}`);
          truncated = true; // The subscriber may have wanted it.
        }
        position++;
      }
      return { startCursor, truncated, events, cursor: this.#prefix + position, hasMore: position < this.#newest };
    };
  }
}
