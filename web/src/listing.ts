import type { Json } from "./protocol.ts";

/** An entry of a list, as the host keeps it. */
export type Listed<Entry> = Entry & {
  /** What agents are shown of it. */
  json: Json;
  /** Aborted when the entry is removed or replaced. */
  removal: AbortController;
};

/** One of a host's lists, such as its tools. It tells the bridge of changes. */
export class Listing<Entry> {
  readonly entries = new Map<string, Listed<Entry>>();
  readonly #announce: () => void;
  /** Whether the bridge has been told of a change that it has yet to read. */
  #announced = false;

  constructor(announce: () => void) {
    this.#announce = announce;
  }

  /** Adds an entry in the place of any with that key, and returns what removes it. */
  add(key: string, description: object, fields: Entry): () => void {
    // The description is copied now, so that what JSON cannot hold fails here and not in the whole list.
    const entry = { ...fields, json: JSON.parse(JSON.stringify(description)), removal: new AbortController() };
    const replaced = this.entries.get(key);
    this.entries.set(key, entry);
    replaced?.removal.abort();
    this.#changed();
    return () => {
      if (this.entries.get(key) !== entry) return;
      this.entries.delete(key);
      entry.removal.abort();
      this.#changed();
    };
  }

  /** Returns the list for the bridge. */
  read(): Json[] {
    this.#announced = false;
    return Array.from(this.entries.values(), (entry) => entry.json);
  }

  #changed(): void {
    if (!this.#announced) this.#announce();
    this.#announced = true;
  }
}

/** Throws usage, which shows how an entry is added, unless the entry has a name and a function. */
export function checkEntry(name: unknown, handler: unknown, usage: string): void {
  if (!name || typeof name !== "string" || typeof handler !== "function") throw new TypeError(usage);
}
