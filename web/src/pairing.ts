import { BridgeError } from "./error.ts";

/** A request to pair, which waits for the user. */
export interface Pairing {
  /** What the user enters in the console. */
  code: string;
  /** The console, with the code filled in. */
  url: string;
  /** Aborted when the request is approved, denied or over. */
  signal: AbortSignal;
}

/** @internal */
export const busy = (why: string) => new BridgeError("busy", `The bridge is busy: ${why}`);

/** @internal Why the bridge closed a socket, if it turned the host away. */
export function refusal({ code, reason }: CloseEvent): BridgeError | undefined {
  if (code === 1013) return busy(reason);
  if (code < 4400 || code > 4499) return undefined;
  const words: Record<number, string> = {
    4401: "unauthorized",
    4406: "pairing_denied",
    4408: "pairing_expired",
    4409: "conflict",
    4429: "rate_limited",
  };
  return new BridgeError(words[code] ?? "refused", `The bridge refused this host: ${reason}`);
}
