/** Why a host is not attached, or why its request failed. The message gives the cure if there is one. */
export class BridgeError extends Error {
  override name = "BridgeError";
  /** A stable word, such as `mixed_content` or `revoked`. */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const messageOf = (thrown: unknown): string => String((thrown as Error | undefined)?.message ?? thrown);

export const warn = (message: string) => console.warn(`mcpbridge: ${message}`);
