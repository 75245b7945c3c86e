import type { Confirm } from "./confirm.js";
import type { Pairing } from "./pairing.js";
/** How far a host is attached. A host that has `stopped` does not dial again by itself. */
export type State = "connecting" | "pairing" | "attached" | "reconnecting" | "stopped";
/** Describes a host. Only the name is required. */
export interface Options {
    /** 1 to 32 characters of a-z, 0-9 and -. Agents see a tool as `<name>_<tool>`. */
    name: string;
    /**
     * The base URL or, in a page, a path on its own origin such as `/bridge`.
     * The default is the bridge that served this library, else http://127.0.0.1:7777.
     */
    bridge?: string | URL;
    /**
     * A function is called before each try, so a host whose token expires or is revoked dials again with
     * a new one. It stops if that is refused too. Without a token, a page pairs.
     */
    token?: string | (() => string | undefined | Promise<string | undefined>);
    /** `false` attaches without a token and never pairs, for a bridge that knows the user by the app's own cookie. */
    pair?: boolean;
    /** Hides the host from agents that have another location. */
    location?: string;
    /** If given, the only sessions whose calls the host gets. A `*` stands for any run of characters. */
    sessions?: readonly string[];
    /** Tells hosts of one name apart. The default is random, and lasts as long as the tab. */
    instance?: string;
    /** Shown to people and models that choose between instances. The default is the page's title. */
    title?: string;
    /** Whether to ask the user before each tool runs. The call does not time out meanwhile. */
    confirm?: Confirm;
    /** Shows a pairing code. By default a box in a corner of the page shows it, and says so if the pairing fails. */
    onPairing?: (pairing: Pairing) => void;
    /** The default is the platform's. */
    WebSocket?: new (url: URL, protocols: string[]) => WebSocket;
}
