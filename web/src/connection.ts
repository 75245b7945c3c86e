import { Dialer } from "./dialer.ts";
import { askUser } from "./dialog.ts";
import { BridgeError, messageOf, warn } from "./error.ts";
import type { Pairing } from "./pairing.ts";
import {
  CALL,
  CANCELLED,
  type Id,
  isSession,
  type Json,
  type Message,
  OWN,
  PROGRESS,
  SESSION,
  SUBSCRIPTION,
  toolError,
} from "./protocol.ts";

/** How far a host is attached. Only `stopped` is final. */
export type State = "connecting" | "pairing" | "attached" | "reconnecting" | "stopped";

/** A call that waits for the user's consent. */
export interface ConfirmRequest<Args = Record<string, unknown>> {
  name: string;
  arguments: Args;
  session: string;
  /** Aborted if the agent gives up first. */
  signal: AbortSignal;
}

/** `true` asks in a dialog. A function asks in its own way, and must return `true` for the tool to run. */
export type Confirm<Args = Record<string, unknown>> =
  boolean | ((request: ConfirmRequest<Args>) => boolean | Promise<boolean>);

/** Describes a host. Only the name is required. */
export interface Options {
  /** 1 to 32 characters of a-z, 0-9 and -. Agents see a tool as `<name>_<tool>`. */
  name: string;
  /** The base URL. The default is the bridge that served this library, else http://127.0.0.1:7777. */
  bridge?: string | URL;
  /**
   * A function is called before each try, so a host whose token expires or is revoked dials again with
   * a new one. It stops if that is refused too. Without a token, a page pairs.
   */
  token?: string | (() => string | undefined | Promise<string | undefined>);
  /** Hides the host from agents that have another location. */
  location?: string;
  /** If given, the only sessions whose calls the host gets. */
  sessions?: readonly string[];
  /** Tells hosts of one name apart. The default is random, and lasts as long as the tab. */
  instance?: string;
  /** Shown to people and models that choose between instances. The default is the page's title. */
  title?: string;
  /** Whether to ask the user before each tool runs. The call does not time out meanwhile. */
  confirm?: Confirm;
  /** Shows a pairing code. By default it appears in a corner of the page. */
  onPairing?: (pairing: Pairing) => void;
  /** The default is the platform's. */
  WebSocket?: new (
    url: URL,
    protocols: string[],
  ) => WebSocket;
}

const MAX_CLAIMS = 1000;

/**
 * A host's end of its sockets. It fires `statechange` when `state` or `error` has changed.
 *
 * The bridge numbers requests anew on each socket. So that a late message cannot pass for part of
 * another agent's call, the server gets ids and progress tokens that hold the socket's number and
 * the call's tags, which {@link Connection.write} takes out again.
 */
export abstract class Connection extends EventTarget {
  readonly #dialer: Dialer;
  #state: State = "connecting";
  #error: BridgeError | undefined;
  #epoch = 0;
  /** The bridge's requests that have no answer yet, by the id that it gave them. */
  readonly #serving = new Map<Id, { id: string; abort: AbortController }>();
  readonly #asked = new Set<Id>();

  constructor(options: Options) {
    super();
    this.#dialer = new Dialer(options, {
      state: (state, cause) => {
        if (cause && cause.message !== this.#error?.message) warn(cause.message);
        this.#state = state;
        this.#error = cause;
        this.dispatchEvent(new Event("statechange"));
      },
      message: (message) => this.#read(message),
      dropped: () => this.#drop(),
    });
  }

  get state(): State {
    return this.#state;
  }

  /** What led to the state, if it was a failure. */
  get error(): BridgeError | undefined {
    return this.#error;
  }

  /** What an agent gives `bridge_use_host` to pin this host. */
  get instance(): string {
    return this.#dialer.instance;
  }

  /** Resolves once agents can call the host, with the tools and claims that it has now. Rejects if it stops first. */
  async attached(): Promise<void> {
    for (;;) {
      if (this.#state === "stopped") throw this.#error ?? new BridgeError("closed", "The host was closed.");
      if (this.#state === "attached" && (await this.#dialer.flush())) return;
      if (this.state !== "stopped")
        await new Promise((next) => this.addEventListener("statechange", next, { once: true }));
    }
  }

  /** Has these sessions' calls come here. A host that has ever claimed gets no other session's. */
  claim(...sessions: string[]): void {
    this.#hold([...new Set([...(this.#dialer.sessions ?? []), ...sessions])]);
  }

  /** Undoes {@link Connection.claim} for these sessions. */
  release(...sessions: string[]): void {
    const held = this.#dialer.sessions;
    if (held) this.#hold(held.filter((id) => !sessions.includes(id)));
  }

  /** Detaches for good, and aborts the calls in flight. */
  async close(): Promise<void> {
    this.#dialer.stop();
  }

  #hold(sessions: string[]): void {
    if (sessions.length > MAX_CLAIMS || !sessions.every(isSession)) {
      throw new RangeError(`A host claims at most ${MAX_CLAIMS} sessions, each up to 256 bytes of plain text.`);
    }
    this.#dialer.sessions = sessions;
    this.#dialer.claim();
  }

  /** @internal */
  protected dial(): void {
    this.#dialer.start();
  }

  /** @internal Takes a message for the server. A request comes with a signal for its cancellation. */
  protected abstract receive(message: Message, signal?: AbortSignal): void;

  /** @internal The bridge's pings are a clock that a hidden tab does not throttle. */
  protected pinged?(): void;

  #read(message: Message): void {
    const { id, method, params } = message;
    if (method === `${OWN}withheld`) {
      warn(`agents do not get ${JSON.stringify(params?.name)}: ${params?.reason}`);
    } else if (method === CANCELLED) {
      this.#cancel(params?.requestId as Id, params?.reason);
    } else if (method === "ping") {
      this.#dialer.send({ id, result: {} });
      this.pinged?.();
    } else if (!method) {
      if (this.#asked.delete(id as Id)) this.receive(message);
      else if (id === null) warn(`a message was refused: ${message.error?.message}`);
    } else if (id === undefined) {
      this.receive(message);
    } else {
      const meta = params?._meta ?? {};
      const call = { id: JSON.stringify([this.#epoch, id, meta[CALL], meta[SESSION]]), abort: new AbortController() };
      if ("progressToken" in meta) meta.progressToken = call.id;
      this.#serving.set(id, call);
      this.receive({ ...message, id: call.id }, call.abort.signal);
    }
  }

  #cancel(id: Id, reason: unknown): void {
    const call = this.#serving.get(id);
    if (!call) return;
    this.#serving.delete(id);
    call.abort.abort(new BridgeError("cancelled", String(reason ?? "The call was cancelled.")));
    this.receive({ method: CANCELLED, params: { requestId: call.id, reason } });
  }

  #drop(): void {
    const message = "The connection to the bridge was lost.";
    this.#epoch++;
    for (const id of this.#serving.keys()) this.#cancel(id, message);
    for (const id of this.#asked) {
      this.#asked.delete(id);
      this.receive({ id, error: { code: -31010, message, data: { reason: "connection_lost" } } });
    }
  }

  /** @internal Sends a message of the server's, as part of the request `related` if there is one. */
  protected write(message: Message, related?: Id): void {
    let { id, method, params, result } = message;
    const request = !!method && id !== undefined;
    const meta = (params ?? (result as Message["params"]))?._meta;
    const of = !method ? id : method === PROGRESS ? params?.progressToken : (meta?.[SUBSCRIPTION] ?? related);
    let current = true;
    if (typeof of === "string" && of.startsWith("[")) {
      const [epoch, theirs, call, session] = JSON.parse(of);
      current = epoch === this.#epoch;
      // An event's session is its audience, so a stream's messages get no tags.
      const tags = meta?.[SUBSCRIPTION]
        ? { [SUBSCRIPTION]: theirs }
        : method && call && { [CALL]: call, [SESSION]: session };
      if (!method) id = theirs;
      if (tags && method) params = { ...params, _meta: { ...meta, ...tags } };
      else if (tags) result = { ...(result as Json), _meta: { ...meta, ...tags } };
      if (method === PROGRESS) params = { ...params, progressToken: theirs };
    }
    if (!current || !this.#dialer.send({ ...message, id, params, result })) {
      if (request) throw new BridgeError("connection_lost", "The connection to the bridge was lost.");
    } else if (request) {
      this.#asked.add(id as Id);
    } else if (!method) {
      this.#serving.delete(id as Id);
    } else if (method === CANCELLED) {
      this.#asked.delete(params?.requestId as Id);
    }
  }

  /** @internal Returns nothing if the tool may run, and else the result that the agent gets. */
  protected async refusal(
    confirm: Confirm<never>,
    { id, params }: Message,
    args: unknown,
    signal: AbortSignal,
  ): Promise<Json | undefined> {
    const wait = (waiting: boolean) => this.write({ method: `${OWN}waiting`, params: { waiting } }, id);
    const request = { name: params?.name, arguments: args, session: params?._meta?.[SESSION], signal };
    wait(true);
    try {
      const allowed = await (typeof confirm === "function" ? confirm : askUser)(request as ConfirmRequest<never>);
      return allowed === true && !signal.aborted ? undefined : toolError("The user declined, so the tool did not run.");
    } catch (thrown) {
      return toolError(`The user could not be asked, so the tool did not run: ${messageOf(thrown)}`);
    } finally {
      wait(false);
    }
  }
}
