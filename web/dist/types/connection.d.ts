import { BridgeError } from "./error.js";
import type { Pairing } from "./pairing.js";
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
export type Confirm<Args = Record<string, unknown>> = boolean | ((request: ConfirmRequest<Args>) => boolean | Promise<boolean>);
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
    WebSocket?: new (url: URL, protocols: string[]) => WebSocket;
}
/**
 * A host's end of its sockets. It fires `statechange` when `state` or `error` has changed.
 *
 * The bridge numbers requests anew on each socket. So that a late message cannot pass for part of
 * another agent's call, the server gets ids and progress tokens that hold the socket's number and
 * the call's tags, which {@link Connection.write} takes out again.
 */
export declare abstract class Connection extends EventTarget {
    #private;
    constructor(options: Options);
    get state(): State;
    /** What led to the state, if it was a failure. */
    get error(): BridgeError | undefined;
    /** What an agent gives `bridge_use_host` to pin this host. */
    get instance(): string;
    /** Resolves once agents can call the host, with the tools and claims that it has now. Rejects if it stops first. */
    attached(): Promise<void>;
    /** Has these sessions' calls come here. A host that has ever claimed gets no other session's. */
    claim(...sessions: string[]): void;
    /** Undoes {@link Connection.claim} for these sessions. */
    release(...sessions: string[]): void;
    /** Detaches for good, and aborts the calls in flight. */
    close(): Promise<void>;
}
