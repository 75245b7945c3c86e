import { load, store } from "./storage.ts";

/** What a tab's life means for its socket. */
export interface TabObserver {
  focused(): void;
  frozen(): void;
  /** The socket is of no more use: the page is unloaded or cached, or was frozen. */
  spent(): void;
  /** Something has changed for the better, so it is worth dialling now. */
  woke(): void;
}

export const newInstance = () => (crypto.getRandomValues(new BigUint64Array(1))[0] as bigint).toString(36);

/** What this page's closed hosts leave to the next of their name. */
const bequests: Record<string, string | undefined> = {};

/** A tab's identity, which outlives a reload. Outside a page it is just a random instance. */
export class Tab {
  instance = newInstance();
  /** When the user last turned to the tab: 0 for never, and undefined outside a page. */
  focusedAt: number | undefined;

  /** Follows the tab until signal is aborted. */
  follow(key: string, signal: AbortSignal, observer: TabObserver): void {
    const page = globalThis.document;
    if (!page) return;
    // The identity is stored only while no page runs, since a duplicated tab gets a copy of the storage.
    const identity = () => `${this.instance} ${this.focusedAt}`;
    const leave = () => store("sessionStorage", key, identity());
    const enter = () => store("sessionStorage", key);
    const [instance, focusedAt] = (bequests[key] ?? load("sessionStorage", key))?.split(" ") ?? [];
    enter();
    delete bequests[key];
    signal.onabort = () => {
      bequests[key] = identity();
    };
    this.instance = instance ?? this.instance;
    this.focusedAt = page.hasFocus() || !(instance || page.hidden) ? Date.now() : Number(focusedAt) || 0;

    const on = (target: EventTarget, type: string, listener: () => void) =>
      target.addEventListener(type, listener, { signal });
    const focus = () => {
      if (page.hidden) return;
      this.focusedAt = Date.now();
      observer.focused();
      observer.woke();
    };
    on(window, "focus", focus);
    on(page, "visibilitychange", focus);
    on(window, "online", observer.woke);
    on(window, "pagehide", () => {
      leave();
      observer.spent();
    });
    on(window, "pageshow", () => {
      enter();
      observer.woke();
    });
    on(page, "freeze", () => {
      leave(); // a frozen tab may be discarded with no further event
      observer.frozen();
    });
    on(page, "resume", () => {
      enter();
      observer.spent(); // Chromium fails a frozen page's sockets, though a last message may still go out
      observer.woke();
    });
  }
}
