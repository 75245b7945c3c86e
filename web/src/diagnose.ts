import { BridgeError, CONNECTION_LOST } from "./error.ts";

const TRY_AGAIN_LATER = 1013;
const REASON_BY_CLOSE_CODE: Record<number, string> = {
  4401: "unauthorized",
  4406: "pairing_denied",
  4408: "pairing_expired",
  4409: "conflict",
  4429: "rate_limited",
};

const busy = (why: string) => new BridgeError("busy", `The bridge is busy: ${why}`);

/** Says why a socket that had opened has ended. It has no close event if the host itself gave it up. */
export function explainClose({ code = 0, reason }: Partial<CloseEvent> = {}): BridgeError {
  if (code === TRY_AGAIN_LATER) return busy(reason as string);
  if (code < 4400 || code > 4499) return new BridgeError("dropped", reason || CONNECTION_LOST);
  return new BridgeError(REASON_BY_CLOSE_CODE[code] ?? "refused", `The bridge refused this host: ${reason}`);
}

/** Finds out why a socket did not open, which a browser does not tell. mayPair is false for a host that never pairs. */
export async function diagnose(bridge: URL, pairedToken: string | undefined, mayPair: boolean): Promise<BridgeError> {
  const page = globalThis.document && location;
  const loopback = /^(127\.[\d.]+|\[::1]|(.+\.)?localhost)$/.test(bridge.hostname);
  let question = "Is bridge-server running there";
  try {
    const headers: Record<string, string> = pairedToken ? { Authorization: `Bearer ${pairedToken}` } : {};
    const response = await fetch(new URL("pair", bridge), { headers, signal: AbortSignal.timeout(5000) });
    if (response.status === 429 || response.status === 503) return busy(`HTTP ${response.status}`);
    const { originAllowed, tokenKnown, error } = await response.json();
    if (error) return new BridgeError("refused", `The bridge refused this host: ${error.message}`);
    if (pairedToken && tokenKnown === false) return new BridgeError("unauthorized", "The pairing was revoked.");
    if (!mayPair && originAllowed === false) {
      return new BridgeError(
        "origin_refused",
        `The bridge does not allow this origin. Leave out the token to pair, or start it with --allow-origin ${page?.origin}.`,
      );
    }
    question = "It answers, but opens no socket. Is it full, or behind a proxy that passes none";
  } catch {
    if (page && (await isDenied(loopback ? "loopback-network" : "local-network"))) {
      return new BridgeError(
        "local_network_denied",
        "The browser does not let this page reach the bridge. Allow local network access (apps on this device) " +
          `in the site's settings${isSecureContext ? "" : ", and serve the page over HTTPS"}.`,
      );
    }
    if (page?.protocol === "https:" && bridge.protocol === "http:" && !loopback) return mixedContent();
  }
  return new BridgeError(
    "unreachable",
    `The bridge at ${bridge} cannot be reached. ${question}` +
      `${page ? ", and does the page's Content-Security-Policy allow it in connect-src" : ""}?`,
  );
}

export const mixedContent = () =>
  new BridgeError(
    "mixed_content",
    "The browser does not let an HTTPS page open this socket. Give the bridge an https:// address " +
      "(a proxy, with --public-url), or use http://127.0.0.1 in a browser that allows it.",
  );

async function isDenied(name: string): Promise<boolean> {
  // The second is the name from before the permission was split in two.
  for (const known of [name, "local-network-access"]) {
    try {
      return (await navigator.permissions.query({ name: known as PermissionName })).state === "denied";
    } catch {
      // This browser does not know the permission by that name.
    }
  }
  return false;
}
