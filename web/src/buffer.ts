import { messageOf, warn } from "./error.ts";
import { byteLength, type Json, SESSION } from "./protocol.ts";
import { newInstance } from "./tab.ts";

/** An event is at most 256 KiB, and its ID and time need room too. */
const MAX_DATA = 255 << 10;
const MAX_BYTES = 64 << 20;
const PAGE_BYTES = 1 << 20;

type Kept = [json: string, bytes: number, at: number, session: string | undefined];

/** What a subscription reads at once, between two cursors. `truncated` says that it has missed events. */
export type Page = [start: string, truncated: boolean, events: Json[], end: string, more: boolean];

/** Which events a subscription asks for. */
export interface Interest {
  cursor?: string | null;
  maxAgeMs?: number;
}

/** The latest events of one type. */
export class EventBuffer {
  /** Makes its cursors and IDs differ from those of any other buffer, such as the one before a reload. */
  readonly #epoch = `${newInstance()}.`;
  /** By number, from dropped + 1 to head. */
  readonly #events = new Map<number, Kept>();
  readonly #name: string;
  readonly #replay: number;
  #dropped = 0;
  #head = 0;
  #bytes = 0;

  constructor(name: string, replay: number) {
    this.#name = name;
    this.#replay = replay;
  }

  /** Keeps a copy of data, for one session or for all. */
  add(data: unknown, session?: string): void {
    const json = JSON.stringify(data);
    const bytes = byteLength(json);
    if (json?.[0] !== "{" || bytes > MAX_DATA) {
      throw new TypeError("An event's data must be a JSON object of at most 255 KiB.");
    }
    this.#events.set(++this.#head, [json, bytes, Date.now(), session]);
    this.#bytes += bytes;
    while (this.#events.size > this.#replay || this.#bytes > MAX_BYTES) {
      this.#bytes -= (this.#events.get(++this.#dropped) as Kept)[1];
      this.#events.delete(this.#dropped);
    }
  }

  /** Returns what reads a subscription's next page. One with a session gets no other session's events. */
  follow({ cursor, maxAgeMs }: Interest, session: unknown, wants: (data: Json) => unknown): (count: number) => Page {
    let position = cursor == null ? this.#head : Number(cursor.slice(this.#epoch.length));
    // A cursor of another buffer is from before all of this one.
    if ((cursor != null && cursor !== this.#epoch + position) || position % 1 !== 0 || position > this.#head) {
      position = -1;
    }
    let oldest = Date.now() - (maxAgeMs ?? Infinity);

    return (count) => {
      let truncated = position < this.#dropped;
      if (truncated) position = this.#dropped;
      for (; (this.#events.get(position + 1)?.[2] as number) < oldest; position++) truncated = true;
      oldest = 0;
      const start = this.#epoch + position;
      const events: Json[] = [];
      for (let size = 0; count-- > 0 && size < PAGE_BYTES && this.#events.has(position + 1); ) {
        const [json, bytes, at, audience] = this.#events.get(++position) as Kept;
        try {
          if ((audience && session && audience !== session) || !wants(JSON.parse(json))) continue;
          size += bytes;
          events.push({
            eventId: this.#epoch + position,
            name: this.#name,
            timestamp: new Date(at),
            data: JSON.parse(json),
            _meta: { [SESSION]: audience },
          });
        } catch (thrown) {
          if (events.length) {
            position--; // a gap comes before a page's events, so this one starts the next page
            break;
          }
          warn(`match failed for ${this.#name}: ${messageOf(thrown)}`);
          truncated = true; // the subscriber may have wanted it
        }
      }
      return [start, truncated, events, this.#epoch + position, position < this.#head];
    };
  }
}
