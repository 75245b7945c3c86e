import { load, store } from "./storage.ts";

/** Is told of the moments in a tab's life that matter to its socket. */
export interface TabObserver {
  onFocus(): void;
  onFreeze(): void;
  /** The socket can no longer be used, because the page is being unloaded or cached, or has been frozen. */
  onSocketLost(): void;
  /** The tab is in use again or the network is back, so it is worth dialling now. */
  onWake(): void;
}

export const randomId = () => (crypto.getRandomValues(new BigUint64Array(1))[0] as bigint).toString(36);

/** The identities of this page's closed hosts. The next host with the same key takes one over. */
const closedIdentities: Record<string, string | undefined> = {};

/** A tab's identity, which outlives a reload. Outside a page it is just a random instance. */
export class Tab {
  instance = randomId();
  /** When the user last turned to the tab: 0 for never, and undefined outside a page. */
  focusedAt: number | undefined;

  /** Watches the tab until signal is aborted. */
  watch(key: string, signal: AbortSignal, observer: TabObserver): void {
    const page = globalThis.document;
    if (!page) return;
    // The identity is stored only while no page runs, since a duplicated tab gets a copy of the storage.
    const identity = () => `${this.instance} ${this.focusedAt}`;
    const saveIdentity = () => store("sessionStorage", key, identity());
    const clearIdentity = () => store("sessionStorage", key);
    const [instance, focusedAt] = (closedIdentities[key] ?? load("sessionStorage", key))?.split(" ") ?? [];
    clearIdentity();
    delete closedIdentities[key];
    signal.onabort = () => {
      closedIdentities[key] = identity();
    };
    this.instance = instance ?? this.instance;
    const isNewAndVisible = !instance && !page.hidden;
    this.focusedAt = page.hasFocus() || isNewAndVisible ? Date.now() : Number(focusedAt) || 0;

    const on = (target: EventTarget, type: string, listener: () => void) =>
      target.addEventListener(type, listener, { signal });
    const focus = () => {
      if (page.hidden) return;
      this.focusedAt = Date.now();
      observer.onFocus();
      observer.onWake();
    };
    on(window, "focus", focus);
    on(page, "visibilitychange", focus);
    on(window, "online", observer.onWake);
    on(window, "pagehide", () => {
      saveIdentity();
      observer.onSocketLost();
    });
    on(window, "pageshow", () => {
      clearIdentity();
      observer.onWake();
    });
    on(page, "freeze", () => {
      saveIdentity(); // A frozen tab may be discarded with no further event.
      observer.onFreeze();
    });
    on(page, "resume", () => {
      clearIdentity();
      observer.onSocketLost(); // Chromium fails a frozen page's sockets, though a last message may still go out.
      observer.onWake();
    });
  }
}
