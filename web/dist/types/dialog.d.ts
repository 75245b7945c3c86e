import type { ConfirmRequest } from "./connection.js";
import type { Pairing } from "./pairing.js";
/** Shows a pairing code in a corner of the page, for as long as it is good. */
export declare function showPairing({ code, url, signal }: Pairing): void;
/** Asks the page's user, in a dialog, whether a tool may run. It is what `confirm: true` does. */
export declare function askUser({ name, arguments: args, signal }: ConfirmRequest): Promise<boolean>;
