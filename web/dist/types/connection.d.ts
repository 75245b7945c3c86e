import { BridgeError } from "./error.js";
import type { Options, State } from "./options.js";
/**
 * A host's end of its sockets. It fires `statechange` when `state` or `error` has changed.
 *
 * The bridge numbers its requests anew on each socket, so a late message could pass for part of another
 * agent's call. To prevent that, the server gets ids and progress tokens that hold the socket's number
 * and the call's tags. They are taken out again from what the server writes.
 */
export declare abstract class Connection extends EventTarget {
    #private;
    constructor(options: Options);
    get state(): State;
    /** What led to the state, if it was a failure. */
    get error(): BridgeError | undefined;
    /** Names this host among those of its name. An agent that is given it calls only this tab. */
    get instance(): string;
    /** Resolves once agents can call the host, with the tools and claims that it has now. Rejects if it stops first. */
    attached(): Promise<void>;
    /**
     * Has these sessions' calls come here. A `*` stands for any run of characters. A host that has ever claimed gets no
     * other session's calls, except those that its token spells out if it was not given the option `sessions`.
     */
    claim(...sessions: string[]): void;
    /** Undoes {@link Connection.claim} for these sessions. */
    release(...sessions: string[]): void;
    /** Detaches for good, and aborts the calls in flight. */
    close(): Promise<void>;
}
