/** A request to pair, which waits for the user. */
export interface Pairing {
    /** What the user enters in the console. */
    code: string;
    /** The console, with the code filled in. */
    url: string;
    /** Aborted when the request is approved, denied or over. */
    signal: AbortSignal;
}
