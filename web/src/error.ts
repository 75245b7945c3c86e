/** Why a host is not attached, or why its request failed. The message says what to do, if anything can be done. */
export class BridgeError extends Error {
  override name = "BridgeError";
  /** A stable word, such as `mixed_content` or `revoked`. */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** @internal */
export const CONNECTION_LOST = "The connection to the bridge was lost.";

/** @internal */
export const messageOf = (thrown: unknown): string => String((thrown as Error | undefined)?.message ?? thrown);

/** @internal */
export const warn = (message: string) => console.warn(`mcpbridge: ${message}`);
