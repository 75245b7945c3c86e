import { unmarkedTitle } from "./confirm.ts";
import { diagnose, explainClose } from "./diagnose.ts";
import { BridgeError, messageOf } from "./error.ts";
import type { Options, State } from "./options.ts";
import { showPairing, showUnpaired } from "./pairing.ts";
import { BRIDGE_NOTIFICATION, type Json, type Message } from "./protocol.ts";
import { Socket } from "./socket.ts";
import { load, store } from "./storage.ts";
import { randomId, Tab } from "./tab.ts";

/** Defined by the bridge, in the copy of this library that it serves. */
declare const mcpbridgeURL: string | undefined;

const MIN_WAIT_MS = 250;
const MAX_WAIT_MS = 30_000;
/** How long a socket must last for the wait to start small again. Merely opening one proves nothing. */
const STABLE_MS = 10_000;
/** The reasons of the failures that another try may mend. */
const TEMPORARY = ["unreachable", "dropped", "busy", "failed", "local_network_denied"];
/** The characters that a WebSocket's subprotocol can hold. */
const TOKEN_FORM = /^[\w!#$%&'*+.^`|~-]+$/;

export interface DialerObserver {
  onState(state: State, cause?: BridgeError): void;
  onMessage(message: Message): void;
  /** The socket has ended, and with it every request in either direction. */
  onDrop(): void;
}

/** The dialers of this page that have not been closed. */
const pageDialers = new Set<Dialer>();

/** Keeps one socket to the bridge open, and pairs first if it must. */
export class Dialer {
  /** The sessions that the host claims. It is undefined if the host has never claimed any. */
  sessions: string[] | undefined;
  /** Whether the server above can go on after a stop. An SDK's server cannot. */
  canRetry = false;
  readonly #options: Options;
  readonly #observer: DialerObserver;
  readonly #bridge: URL;
  readonly #storageKey: string;
  readonly #tab = new Tab();
  /** Aborted when the dialer stops. */
  #running = new AbortController();
  /** Aborted to end the present try, and the wait that follows it. */
  #try = new AbortController();
  /** Set while the dialer is stopped by a failure. Aborting it removes the box that says so. */
  #failed: AbortController | undefined;
  /** The socket of /attach, while it is open. */
  #socket: Socket | undefined;
  #pairedToken: string | undefined;
  #mayPair = false;
  #waitingToDial = false;
  #wasAttached = false;
  #waitMs = 0;

  constructor(options: Options, observer: DialerObserver) {
    if (!/^[a-z0-9-]{1,32}$/.test(options.name ?? "")) {
      throw new TypeError("A host's name is 1 to 32 characters of a-z, 0-9 and -.");
    }
    this.#options = options;
    this.#observer = observer;
    this.#bridge = baseURL(options.bridge);
    this.#storageKey = `mcpbridge ${options.name} ${this.#bridge}`;
    this.sessions = options.sessions && [...options.sessions];
  }

  get instance(): string {
    return this.#options.instance ?? this.#tab.instance;
  }

  start(): void {
    const { signal } = this.#running;
    if (signal.aborted) return;
    this.replaceOlder();
    // Hosts that are made together are meant to run together, so this one can be replaced only from now on.
    queueMicrotask(() => globalThis.document && !signal.aborted && pageDialers.add(this));
    this.#tab.watch(this.#storageKey, signal, {
      onFocus: () => this.sendClaim(),
      onFreeze: () => this.send({ method: `${BRIDGE_NOTIFICATION}frozen`, params: { frozen: true } }),
      onSocketLost: () => {
        this.#try.abort();
        this.#waitingToDial = true;
        this.#observer.onState("reconnecting");
      },
      onWake: () => this.#waitingToDial && this.#dial(),
    });
    // Another tab of this page may be approved first.
    const onStorage = ({ key, newValue }: StorageEvent) => {
      if (key === this.#storageKey && newValue && !this.#socket) this.#dial();
    };
    globalThis.addEventListener?.("storage", onStorage, { signal });
    this.#dial();
  }

  /** Starts again, if a failure has stopped the dialer. */
  retry(): void {
    if (!this.#failed) return;
    this.#forgetFailure();
    this.#running = new AbortController();
    this.#wasAttached = false;
    this.start();
    this.#observer.onState("connecting");
  }

  /** Moves to a new socket. The bridge holds new calls meanwhile. */
  redial(): void {
    this.#dial();
    this.#observer.onState("reconnecting");
  }

  /** Stops for good. */
  close(): void {
    this.#socket?.leave();
    this.#forgetFailure();
    pageDialers.delete(this);
    this.#stop();
  }

  /**
   * Stops the older hosts of this page that nothing tells apart from this one. They are what a hot reload leaves
   * behind, and would go on serving old code. The bridge holds their calls until this host has attached.
   */
  replaceOlder(): void {
    if (this.sessions?.length === 0) return; // Hosts that serve no session are not in each other's way.
    for (const other of pageDialers) {
      if (other === this) return;
      if (other.#description() !== this.#description()) continue;
      other.#stop(new BridgeError("replaced", "A newer host with the same options has replaced this one."));
      other.close();
    }
  }

  #description(): string {
    const { location, instance, title, token } = this.#options;
    return JSON.stringify([this.#storageKey, location, instance, title, token, this.sessions]);
  }

  #stop(cause?: BridgeError): void {
    if (this.#running.signal.aborted) return;
    this.#running.abort();
    this.#try.abort();
    this.#observer.onState("stopped", cause);
  }

  #fail(cause: BridgeError): void {
    this.#failed = new AbortController();
    if (globalThis.document && this.#mayPair && !this.#options.onPairing) {
      showUnpaired(cause.message, this.canRetry ? () => this.retry() : undefined, this.#failed.signal);
    }
    this.#stop(cause);
  }

  #forgetFailure(): void {
    this.#failed?.abort();
    this.#failed = undefined;
  }

  /** Reports whether the message went out. Nothing is kept for the next socket, to which it would mean nothing. */
  send(message: Message): boolean {
    this.#socket?.send(message);
    return !!this.#socket;
  }

  /** Waits until the bridge has read all that was sent so far. The result is false if the socket ends first. */
  async flush(): Promise<boolean> {
    return this.#socket?.flush() ?? false;
  }

  /** Tells the bridge which sessions the host serves, and when its tab last had the focus. */
  sendClaim(): void {
    const { focusedAt } = this.#tab;
    const focus = focusedAt !== undefined && { focused: true, ago: Math.max(0, Date.now() - focusedAt) };
    const params = { sessions: this.sessions, keepImplied: !this.#options.sessions, ...focus };
    this.send({ method: `${BRIDGE_NOTIFICATION}claim`, params });
  }

  /** Gives up the present socket or wait, and makes one try. When that ends, it schedules the next or stops. */
  async #dial(): Promise<void> {
    this.#try.abort();
    this.#try = new AbortController();
    this.#waitingToDial = false;
    const { signal } = this.#try;
    const cause = await this.#attach(signal).catch((thrown) =>
      thrown instanceof BridgeError ? thrown : new BridgeError("failed", messageOf(thrown)),
    );
    if (signal.aborted) return;
    if (!TEMPORARY.includes(cause.reason)) return this.#fail(cause);
    this.#waitMs = Math.min(Math.max(2 * this.#waitMs, MIN_WAIT_MS), MAX_WAIT_MS);
    const timer = setTimeout(() => this.#dial(), (this.#waitMs * (1 + Math.random())) / 2);
    signal.addEventListener("abort", () => clearTimeout(timer));
    this.#waitingToDial = true;
    this.#observer.onState("reconnecting", cause);
  }

  /** Gets a token, serves one socket with it, and returns why that ended. */
  async #attach(signal: AbortSignal): Promise<BridgeError> {
    const { token: source, pair = true, name, location, title = pageTitle() } = this.#options;
    const givenToken = await (typeof source === "function" ? source() : source);
    if (givenToken && !TOKEN_FORM.test(givenToken)) {
      return new BridgeError("bad_token", "A WebSocket cannot carry this token. Use letters, digits, - . _ and ~.");
    }
    this.#mayPair = pair && !givenToken;
    this.#pairedToken ||= load("localStorage", this.#storageKey);
    const token = this.#mayPair ? this.#pairedToken || (await this.#pair(title, signal)) : givenToken;

    let attachedAt = 0;
    // The claims follow before the handshake ends. Until then, the empty session has the host serve none.
    const query = { name, location, title, instance: this.instance, session: this.sessions && "", meta: "agent" };
    const cause = await this.#serve("attach", query, token, signal, (message: Message) => {
      if (message.method !== `${BRIDGE_NOTIFICATION}attached`) return this.#observer.onMessage(message);
      attachedAt = Date.now();
      this.#wasAttached = true;
      this.#observer.onState("attached");
    });
    if (attachedAt && Date.now() - attachedAt >= STABLE_MS) this.#waitMs = 0;

    const tryAgain = new BridgeError("dropped", cause.message);
    if (cause.reason === "conflict" && attachedAt && !this.#options.instance) {
      this.#tab.instance = randomId(); // A copy of this tab has taken the old instance.
      return tryAgain;
    }
    if (cause.reason !== "unauthorized") return cause;
    if (!this.#mayPair) {
      // The credential has expired in use. A function, or the page's cookie, may have a new one.
      return attachedAt && (!givenToken || typeof source === "function") ? tryAgain : cause;
    }
    this.#pairedToken = undefined;
    if (load("localStorage", this.#storageKey) === token) store("localStorage", this.#storageKey);
    return token && this.#wasAttached ? new BridgeError("revoked", "The pairing was revoked.") : tryAgain;
  }

  /** Returns the token that the user grants. It is empty if the bridge asks for none. */
  async #pair(title: string | undefined, signal: AbortSignal): Promise<string> {
    const { name, onPairing = showPairing } = this.#options;
    const shown = new AbortController();
    let granted: string | undefined;
    const cause = await this.#serve("pair", { name, title }, "", signal, ({ code, token }: Json) => {
      if (typeof code === "string") {
        this.#observer.onState("pairing");
        onPairing({ code, url: `${this.#bridge}#pair=${code}`, signal: shown.signal });
      }
      granted = token as string | undefined;
    }).finally(() => shown.abort());
    if (granted === undefined) throw cause;
    this.#pairedToken = granted;
    store("localStorage", this.#storageKey, granted);
    return granted;
  }

  /** Serves one socket until it ends, and returns why it did. It throws if signal is aborted. */
  async #serve(
    route: "attach" | "pair",
    query: Record<string, string | undefined>,
    token: string | undefined,
    signal: AbortSignal,
    onMessage: (message: Json) => void,
  ): Promise<BridgeError> {
    signal.throwIfAborted();
    const url = new URL(route, this.#bridge.href.replace("http", "ws"));
    for (const [key, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(key, value);
    }
    const open = () => new (this.#options.WebSocket ?? WebSocket)(url, token ? ["mcp", `bearer.${token}`] : ["mcp"]);
    const cause = await new Promise<BridgeError | undefined>((resolve) => {
      const onOpen = () => {
        this.#socket = socket;
        this.sendClaim();
      };
      const socket: Socket = new Socket(open, signal, {
        onOpen: route === "attach" ? onOpen : undefined,
        onMessage,
        onEnd: (wasOpen, event) => {
          if (this.#socket === socket) {
            this.#socket = undefined;
            this.#observer.onDrop();
          }
          resolve(wasOpen ? explainClose(event) : undefined);
        },
      });
    });
    signal.throwIfAborted();
    return cause ?? diagnose(this.#bridge, this.#mayPair ? token : undefined, this.#mayPair);
  }
}

/** Returns the bridge's address as an HTTP URL that ends in a slash. */
function baseURL(given: string | URL | undefined): URL {
  let base = String(given ?? (typeof mcpbridgeURL === "string" ? mcpbridgeURL : "http://127.0.0.1:7777"));
  if (/^\/(?!\/)/.test(base)) base = globalThis.location?.origin + base;
  if (!/^(http|ws)s?:\/\/[^\s@?#]+$/.test(base)) {
    throw new TypeError(
      "The bridge's address is a base URL such as http://127.0.0.1:7777, with no credentials or query.",
    );
  }
  return new URL(base.replace(/^ws/, "http").replace(/\/*$/, "/"));
}

/** Returns the page's title, cut to what the bridge takes. */
function pageTitle(): string | undefined {
  const title = globalThis.document ? unmarkedTitle().replace(/\p{Cc}/gu, " ") : "";
  return [...title].slice(0, 64).join("") || undefined;
}
