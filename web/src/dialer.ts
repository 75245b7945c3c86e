import type { Options, State } from "./connection.ts";
import { diagnose, mixedContent } from "./diagnose.ts";
import { showPairing } from "./dialog.ts";
import { BridgeError, messageOf } from "./error.ts";
import { refusal } from "./pairing.ts";
import { type Json, type Message, OWN } from "./protocol.ts";
import { load, store } from "./storage.ts";
import { newInstance, Tab } from "./tab.ts";

/** Defined by the bridge, in the copy of this library that it serves. */
declare const mcpbridgeURL: string | undefined;

const MIN_WAIT = 250;
const MAX_WAIT = 30_000;
/** How long a socket must last for the wait to start small again. Merely opening one proves nothing. */
const STABLE = 10_000;
const PULSE = 15_000;
const MISSED_PULSES = 3;
/** Any code but 1000 has the bridge hold calls for a moment, in case the host comes back. */
const WILL_RETURN = 4000;

export interface DialerObserver {
  state(state: State, cause?: BridgeError): void;
  message(message: Message): void;
  /** The socket has ended, and with it every request in either direction. */
  dropped(): void;
}

/** Keeps one socket to the bridge open, pairing first if it must. */
export class Dialer {
  sessions: string[] | undefined;
  readonly #options: Options;
  readonly #observer: DialerObserver;
  readonly #bridge: URL;
  readonly #key: string;
  readonly #tab = new Tab();
  readonly #life = new AbortController();
  /** What to call as each ping is answered, which is in order. */
  readonly #pings: ((answered: boolean) => void)[] = [];
  /** Ends the present try, and the wait that follows it. */
  #try = new AbortController();
  #socket: WebSocket | undefined;
  #paired: string | undefined;
  #idle = false;
  #wasAttached = false;
  #ceiling = 0;

  constructor(options: Options, observer: DialerObserver) {
    const base = String(options.bridge ?? (typeof mcpbridgeURL === "string" ? mcpbridgeURL : "http://127.0.0.1:7777"));
    if (!/^[a-z0-9-]{1,32}$/.test(options.name ?? "")) {
      throw new TypeError("A host's name is 1 to 32 characters of a-z, 0-9 and -.");
    }
    if (!/^(http|ws)s?:\/\/[^\s@?#]+$/.test(base)) {
      throw new TypeError(
        "The bridge's address is a base URL such as http://127.0.0.1:7777, with no credentials or query.",
      );
    }
    this.#options = options;
    this.#observer = observer;
    this.#bridge = new URL(base.replace(/^ws/, "http").replace(/\/*$/, "/"));
    this.#key = `mcpbridge ${options.name} ${this.#bridge}`;
    this.sessions = options.sessions && [...options.sessions];
  }

  get instance(): string {
    return this.#options.instance ?? this.#tab.instance;
  }

  start(): void {
    const { signal } = this.#life;
    if (signal.aborted) return;
    this.#tab.follow(this.#key, signal, {
      focused: () => this.claim(),
      frozen: () => this.send({ method: `${OWN}frozen`, params: { frozen: true } }),
      spent: () => {
        this.#try.abort();
        this.#idle = true;
        this.#observer.state("reconnecting");
      },
      woke: () => this.#idle && this.#dial(),
    });
    // Another tab of this page may be approved first.
    globalThis.addEventListener?.(
      "storage",
      ({ key, newValue }) => key === this.#key && newValue && !this.#socket && this.#dial(),
      { signal },
    );
    this.#dial();
  }

  stop(cause?: BridgeError): void {
    if (this.#life.signal.aborted) return;
    this.#life.abort();
    this.#socket?.close(1000);
    this.#try.abort();
    this.#observer.state("stopped", cause);
  }

  /** Reports whether the message went out. Nothing is kept for the next socket, to which it would mean nothing. */
  send(message: Message): boolean {
    this.#socket?.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
    return !!this.#socket;
  }

  /** Waits until the bridge has read all that was sent so far. It is false if the socket ends first. */
  flush(): Promise<boolean> {
    return new Promise((resolve) =>
      this.send({ id: "pulse", method: "ping" }) ? this.#pings.push(resolve) : resolve(false),
    );
  }

  claim(): void {
    const { focusedAt } = this.#tab;
    const focus = focusedAt !== undefined && { focused: true, ago: Math.max(0, Date.now() - focusedAt) };
    this.send({ method: `${OWN}claim`, params: { sessions: this.sessions, ...focus } });
  }

  async #dial(): Promise<void> {
    this.#try.abort();
    this.#try = new AbortController();
    this.#idle = false;
    const { signal } = this.#try;
    const cause = await this.#attempt(signal).catch((thrown) =>
      thrown instanceof BridgeError ? thrown : new BridgeError("failed", messageOf(thrown)),
    );
    if (signal.aborted) return;
    if (!/^(unreachable|dropped|busy|failed|local_network_denied)$/.test(cause.reason)) return this.stop(cause);
    this.#ceiling = Math.min(Math.max(2 * this.#ceiling, MIN_WAIT), MAX_WAIT);
    const timer = setTimeout(() => this.#dial(), (this.#ceiling * (1 + Math.random())) / 2);
    signal.addEventListener("abort", () => clearTimeout(timer));
    this.#idle = true;
    this.#observer.state("reconnecting", cause);
  }

  /** Makes one try, and returns why it ended. */
  async #attempt(signal: AbortSignal): Promise<BridgeError> {
    const { token: source, name, location, title = pageTitle() } = this.#options;
    const given = await (typeof source === "function" ? source() : source);
    if (given && !/^[\w!#$%&'*+.^`|~-]+$/.test(given)) {
      return new BridgeError("bad_token", "A WebSocket cannot carry this token. Use letters, digits, - . _ and ~.");
    }
    this.#paired ||= load("localStorage", this.#key);
    const token = given || this.#paired || (await this.#pair(title, signal));
    let attachedAt = 0;
    // The claims follow before the handshake ends. Until then the host must serve no session.
    const query = { name, location, title, instance: this.instance, session: this.sessions && "" };
    const cause = await this.#run("attach", query, token, signal, (message: Message) => {
      if (message.method === `${OWN}attached`) {
        attachedAt = Date.now();
        this.#wasAttached = true;
        this.#observer.state("attached");
      } else {
        this.#observer.message(message);
      }
    });
    if (attachedAt && Date.now() - attachedAt >= STABLE) this.#ceiling = 0;
    if (cause.reason === "conflict" && attachedAt && !this.#options.instance) {
      this.#tab.instance = newInstance(); // a copy of this tab has taken the old one
    } else if (cause.reason === "unauthorized" && !given) {
      this.#paired = undefined;
      if (load("localStorage", this.#key) === token) store("localStorage", this.#key);
      if (token && this.#wasAttached)
        return new BridgeError("revoked", "The pairing was revoked. Reload to pair again.");
    } else if (cause.reason !== "unauthorized" || !attachedAt || typeof source !== "function") {
      return cause; // or else the token has expired in use, and the next try asks for another
    }
    return new BridgeError("dropped", cause.message);
  }

  /** Returns the token that the user grants. It is empty if the bridge asks for none. */
  async #pair(title: string | undefined, signal: AbortSignal): Promise<string> {
    const { name, onPairing = showPairing } = this.#options;
    const shown = new AbortController();
    let granted: string | undefined;
    const cause = await this.#run("pair", { name, title }, "", signal, ({ code, token }: Json) => {
      if (typeof code === "string") {
        this.#observer.state("pairing");
        onPairing({ code, url: `${this.#bridge}#pair=${code}`, signal: shown.signal });
      }
      granted = token as string | undefined;
    }).finally(() => shown.abort());
    if (granted === undefined) throw cause;
    this.#paired = granted;
    store("localStorage", this.#key, granted);
    return granted;
  }

  /** Runs one socket until it ends or signal is aborted, and returns why. */
  async #run(
    route: "attach" | "pair",
    query: Record<string, string | undefined>,
    token: string,
    signal: AbortSignal,
    receive: (message: Json) => void,
  ): Promise<BridgeError> {
    signal.throwIfAborted();
    const url = new URL(route, this.#bridge.href.replace("http", "ws"));
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    let socket: WebSocket;
    try {
      socket = new (this.#options.WebSocket ?? WebSocket)(url, token ? ["mcp", `bearer.${token}`] : ["mcp"]);
    } catch (thrown) {
      throw (thrown as Error).name === "SecurityError" ? mixedContent() : thrown;
    }
    let opened = false;
    const closed = await new Promise<CloseEvent | undefined>((resolve) => {
      // Silence is counted in pulses and not by the clock, so slow timers cannot end a good socket.
      let missed = 0;
      const pulse = setInterval(() => {
        if (++missed > MISSED_PULSES && (this.#socket || !opened)) end();
        else if (missed > 1) this.flush();
      }, PULSE);
      const abort = () => end();
      const end = (event?: CloseEvent) => {
        clearInterval(pulse);
        signal.removeEventListener("abort", abort);
        socket.onopen = socket.onmessage = socket.onclose = null;
        socket.onerror = () => {}; // the ws package throws an error that nobody listens for
        socket.close(WILL_RETURN);
        if (this.#socket === socket) {
          this.#socket = undefined;
          this.#observer.dropped();
          for (const settle of this.#pings.splice(0)) settle(false);
        }
        resolve(event);
      };
      signal.addEventListener("abort", abort);
      socket.onclose = end;
      socket.onerror = () => opened || end(); // not every platform goes on to close
      socket.onopen = () => {
        opened = true;
        if (route === "pair") return;
        this.#socket = socket;
        this.claim();
      };
      socket.onmessage = ({ data }) => {
        missed = 0;
        const message = JSON.parse(data);
        if (message.id === "pulse") this.#pings.shift()?.(true);
        else receive(message);
      };
    });
    signal.throwIfAborted();
    const paired = token === this.#paired ? token : undefined;
    if (!opened) return diagnose(this.#bridge, paired, !!token && !paired);
    return (
      (closed && refusal(closed)) ??
      new BridgeError("dropped", closed?.reason || "The connection to the bridge was lost.")
    );
  }
}

/** The page's title, cut to what the bridge takes. */
const pageTitle = () =>
  [...(globalThis.document?.title.replace(/\p{Cc}/gu, " ") ?? "")].slice(0, 64).join("") || undefined;
