/** Why a host is not attached, or why its request failed. The message says what to do, if anything can be done. */
export declare class BridgeError extends Error {
    name: string;
    /** A stable word, such as `mixed_content` or `revoked`. */
    readonly reason: string;
    constructor(reason: string, message: string);
}
