import { askUser, type Confirm, type ConfirmRequest } from "./confirm.ts";
import { Dialer } from "./dialer.ts";
import { BridgeError, CONNECTION_LOST, messageOf, warn } from "./error.ts";
import type { Options, State } from "./options.ts";
import {
  BRIDGE_NOTIFICATION,
  CANCELLED,
  callerOf,
  failure,
  type Id,
  isSession,
  type Json,
  META_CALL,
  META_SESSION,
  META_SUBSCRIPTION,
  type Message,
  OUTCOME_UNKNOWN,
  PROGRESS,
  toolError,
} from "./protocol.ts";

const MAX_CLAIMS = 1000;

/** What the id of a request holds, as JSON, in the form that the server gets. */
type LocalId = [socketNumber: number, bridgeId: Id, call?: string, session?: string];

/** @internal What is put to the user about a call, besides who asks. */
export interface Question {
  confirm: Confirm<never>;
  title?: string;
  args: unknown;
  /** Aborted when the tool is removed or replaced. */
  removed: AbortSignal;
}

/**
 * A host's end of its sockets. It fires `statechange` when `state` or `error` has changed.
 *
 * The bridge numbers its requests anew on each socket, so a late message could pass for part of another
 * agent's call. To prevent that, the server gets ids and progress tokens that hold the socket's number
 * and the call's tags. They are taken out again from what the server writes.
 */
export abstract class Connection extends EventTarget {
  /** @internal */
  protected readonly dialer: Dialer;
  #state: State = "connecting";
  #error: BridgeError | undefined;
  #socketNumber = 0;
  /** The bridge's requests that have no answer yet, by the id that the bridge gave them. */
  readonly #incoming = new Map<Id, { localId: string; controller: AbortController }>();
  /** The ids of the server's requests that have no answer yet. */
  readonly #outgoing = new Set<Id>();

  constructor(options: Options) {
    super();
    this.dialer = new Dialer(options, {
      onState: (state, cause) => {
        // A lost socket alone is not worth a warning: Firefox closes it at each reload. If the next try fails, that is.
        if (cause && cause.message !== CONNECTION_LOST && cause.message !== this.#error?.message) warn(cause.message);
        this.#state = state;
        this.#error = cause;
        this.dispatchEvent(new Event("statechange"));
      },
      onMessage: (message) => this.#read(message),
      onDrop: () => this.#failRequests(),
    });
  }

  get state(): State {
    return this.#state;
  }

  /** What led to the state, if it was a failure. */
  get error(): BridgeError | undefined {
    return this.#error;
  }

  /** Names this host among those of its name. An agent that is given it calls only this tab. */
  get instance(): string {
    return this.dialer.instance;
  }

  /** Resolves once agents can call the host, with the tools and claims that it has now. Rejects if it stops first. */
  async attached(): Promise<void> {
    const done = new AbortController();
    const { signal } = done;
    while (this.#state !== "stopped") {
      const changed = new Promise((resolve) => this.addEventListener("statechange", resolve, { once: true, signal }));
      if (this.#state === "attached" && (await this.dialer.flush())) return done.abort();
      await changed;
    }
    throw this.#error ?? new BridgeError("closed", "The host was closed.");
  }

  /**
   * Has these sessions' calls come here. A `*` stands for any run of characters. A host that has ever claimed gets no
   * other session's calls, except those that its token spells out if it was not given the option `sessions`.
   */
  claim(...sessions: string[]): void {
    this.#setClaims([...new Set([...(this.dialer.sessions ?? []), ...sessions])]);
    this.dialer.replaceOlder();
  }

  /** Undoes {@link Connection.claim} for these sessions. */
  release(...sessions: string[]): void {
    const held = this.dialer.sessions;
    if (held) this.#setClaims(held.filter((id) => !sessions.includes(id)));
  }

  /** Detaches for good, and aborts the calls in flight. */
  async close(): Promise<void> {
    this.dialer.close();
  }

  #setClaims(sessions: string[]): void {
    if (sessions.length > MAX_CLAIMS || !sessions.every(isSession)) {
      throw new RangeError(`A host claims at most ${MAX_CLAIMS} sessions, each up to 256 bytes of plain text.`);
    }
    this.dialer.sessions = sessions;
    this.dialer.sendClaim();
  }

  /** @internal Takes a message for the server. A request comes with a signal for its cancellation. */
  protected abstract receive(message: Message, signal?: AbortSignal): void;

  /** @internal The bridge's pings are a clock that a hidden tab does not throttle. */
  protected onPing?(): void;

  #read(message: Message): void {
    const { id, method, params } = message;
    if (method === `${BRIDGE_NOTIFICATION}withheld`) {
      warn(`agents do not get ${JSON.stringify(params?.name)}: ${params?.reason}`);
    } else if (method === CANCELLED) {
      this.#cancel(params?.requestId as Id, params?.reason);
    } else if (method === "ping") {
      this.dialer.send({ id, result: {} });
      this.onPing?.();
    } else if (!method) {
      if (this.#outgoing.delete(id as Id)) this.receive(message);
      else if (id === null) warn(`a message was refused: ${message.error?.message}`);
    } else if (id === undefined) {
      this.receive(message);
    } else {
      const meta = params?._meta ?? {};
      const localId = JSON.stringify([this.#socketNumber, id, meta[META_CALL], meta[META_SESSION]]);
      const controller = new AbortController();
      if ("progressToken" in meta) meta.progressToken = localId;
      this.#incoming.set(id, { localId, controller });
      this.receive({ ...message, id: localId }, controller.signal);
    }
  }

  #cancel(id: Id, reason: unknown): void {
    const request = this.#incoming.get(id);
    if (!request) return;
    this.#incoming.delete(id);
    request.controller.abort(new BridgeError("cancelled", String(reason ?? "The call was cancelled.")));
    this.receive({ method: CANCELLED, params: { requestId: request.localId, reason } });
  }

  /** Ends the requests of a socket that has dropped, in both directions. */
  #failRequests(): void {
    this.#socketNumber++;
    for (const id of this.#incoming.keys()) this.#cancel(id, CONNECTION_LOST);
    for (const id of this.#outgoing) {
      this.#outgoing.delete(id);
      this.receive({ id, ...failure(OUTCOME_UNKNOWN, CONNECTION_LOST, { reason: "connection_lost" }) });
    }
  }

  /** @internal Sends a message of the server's, as part of the request `related` if there is one. */
  protected write(message: Message, related?: Id): void {
    const { id, method, params } = message;
    const isRequest = method && id !== undefined;
    const outbound = this.#forBridge(message, related);
    if (!outbound || !this.dialer.send(outbound)) {
      if (isRequest) throw new BridgeError("connection_lost", CONNECTION_LOST);
    } else if (isRequest) {
      this.#outgoing.add(id);
    } else if (!method) {
      this.#incoming.delete(outbound.id as Id);
    } else if (method === CANCELLED) {
      this.#outgoing.delete(params?.requestId as Id);
    }
  }

  /** Restores the bridge's ids in a message and tags it. It returns nothing if the message is of an earlier socket. */
  #forBridge(message: Message, related?: Id): Message | undefined {
    const { id, method } = message;
    const body = (method ? message.params : message.result) as Message["params"];
    const subscription = body?._meta?.[META_SUBSCRIPTION];
    let localId = subscription ?? related;
    if (!method) localId = id;
    if (method === PROGRESS) localId = body?.progressToken as Id;
    if (typeof localId !== "string" || !localId.startsWith("[")) return message;

    const [socketNumber, bridgeId, call, session]: LocalId = JSON.parse(localId);
    if (socketNumber !== this.#socketNumber) return undefined;
    const withMeta = (keys: Json): Json => ({ ...body, _meta: { ...body?._meta, ...keys } });
    let tagged: Json | undefined = body;
    // An event's session is its audience, so a stream's messages do not get the tags of a call.
    if (subscription) tagged = withMeta({ [META_SUBSCRIPTION]: bridgeId });
    else if (method && call) tagged = withMeta({ [META_CALL]: call, [META_SESSION]: session });
    if (method === PROGRESS) tagged = { ...tagged, progressToken: bridgeId };
    return method ? { ...message, params: tagged } : { ...message, id: bridgeId, result: tagged };
  }

  /** @internal Asks the user about a call. It returns nothing if the tool may run, and else the agent's result. */
  protected async askConsent(request: Message, cancelled: AbortSignal, question: Question): Promise<Json | undefined> {
    const { confirm, title, args, removed } = question;
    const setWaiting = (waiting: boolean) =>
      this.write({ method: `${BRIDGE_NOTIFICATION}waiting`, params: { waiting } }, request.id);
    const signal = AbortSignal.any([cancelled, removed]);
    const asked = { ...callerOf(request), name: request.params?.name, title, arguments: args as never, signal };
    setWaiting(true);
    try {
      const allowed = await (typeof confirm === "function" ? confirm : askUser)(asked as ConfirmRequest<never>);
      // A cancellation may be on its way, or the socket may have died while the user thought.
      if (allowed === true && (await this.dialer.flush()) && !signal.aborted) return undefined;
      const why = removed.aborted ? "The host's tools changed while the user was asked" : "The user declined";
      return toolError(`${why}, so the tool did not run.`);
    } catch (thrown) {
      return toolError(`The user could not be asked, so the tool did not run: ${messageOf(thrown)}`);
    } finally {
      setWaiting(false);
    }
  }
}
