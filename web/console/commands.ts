// How a command that the console shows reaches this bridge.
import { base } from "./login.ts";

const DEFAULT_BRIDGE = "http://127.0.0.1:7777";

/** What the bridge tells only a browser on its own machine. */
export const machine: {
  /** The data directory, unless that is the default one. */
  data?: string;
  /** Whether a command finds the bridge's own token by itself. */
  tokenFile?: boolean;
} = await fetch(`${base}/api/console/setup`, { signal: AbortSignal.timeout(3000) })
  .then((response) => response.json())
  .catch(() => ({}));

/** Whom a command acts as. */
export interface Actor {
  tenant: string;
  user: string;
}

const DEFAULT_ACTOR: Actor = { tenant: "default", user: "" };

/** Makes text one word of a shell's command. */
const quote = (text: string) => (/^[\w:./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Returns a URL of the bridge that acts in the actor's tenant and as its user, and refuses a token that cannot. */
export function addressFor({ tenant, user }: Actor, path = "", more: Record<string, string> = {}): string {
  const query = new URLSearchParams(more);
  if (tenant !== DEFAULT_ACTOR.tenant || user) query.set("tenant", tenant);
  if (user) query.set("as-user", user);
  return `${base}${path}${query.size ? `?${query}` : ""}`;
}

/** Returns the flags that either program needs, each after a space. */
export function bridgeFlags(actor = DEFAULT_ACTOR): string {
  const address = addressFor(actor);
  const bridge = address === DEFAULT_BRIDGE ? "" : ` --bridge ${quote(address)}`;
  return machine.data ? `${bridge} --data ${quote(machine.data)}` : bridge;
}
