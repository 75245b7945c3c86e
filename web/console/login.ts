// The browser's pass: getting one, keeping it, and seeing that one which is given up ends on the bridge too.
import { load, store } from "../src/storage.ts";

/** The bridge's base URL, with no final slash. */
export const base = new URL(".", location.href).href.slice(0, -1);

export const PASS_KEY = `mcpbridge console ${base}`;
/** The IDs of the passes that this browser has forgotten, and the bridge has not ended yet. An ID lets nobody in. */
const RETIRED_KEY = `mcpbridge retired ${base}`;
const RETRY_MS = 1000;

/** What a browser that has no storage remembers. */
const unstored = new Map<string, string | undefined>();

const recall = (key: string) => unstored.get(key) ?? load("localStorage", key);

function remember(key: string, value?: string): void {
  store("localStorage", key, value);
  unstored.set(key, load("localStorage", key) === value ? undefined : value);
}

export const currentPass = () => recall(PASS_KEY);

const retired = () => recall(RETIRED_KEY)?.split(" ") ?? [];
const setRetired = (ids: string[]) => remember(RETIRED_KEY, ids.join(" ") || undefined);

/** Puts another pass, or none, in the place of this browser's. The caller must then call endRetiredPasses. */
export function replacePass(pass?: string): void {
  const id = currentPass()?.split("_")[1];
  if (id) setRetired([...retired(), id]);
  remember(PASS_KEY, pass);
}

/** Returns once the bridge has ended each pass that was replaced. It calls delayed whenever it must try again. */
export async function endRetiredPasses(delayed = () => {}): Promise<void> {
  for (let [id] = retired(); id; [id] = retired()) {
    const request = { method: "DELETE", signal: AbortSignal.timeout(3000) };
    const response = await fetch(`${base}/api/console/passes/${id}`, request).catch(() => undefined);
    if (response?.ok) {
      setRetired(retired().filter((other) => other !== id));
    } else {
      delayed();
      await new Promise((next) => setTimeout(next, RETRY_MS));
    }
  }
}

/** Opens a socket to one of the console's routes. */
export function openSocket(route: string): WebSocket {
  const pass = currentPass();
  return new WebSocket(`${base.replace("http", "ws")}/api/${route}`, pass ? ["mcp", `bearer.${pass}`] : ["mcp"]);
}

/** Exchanges a link's code for a pass, which replaces any earlier one. It returns why that failed, if it did. */
export async function logIn(code: string): Promise<string | undefined> {
  try {
    const response = await fetch(`${base}/api/login`, { method: "POST", body: JSON.stringify({ code }) });
    const { pass, error } = await response.json();
    if (!pass) return error.data.reason === "bad_login" ? "That link was used already, or is too old." : error.message;
    replacePass(pass);
    return undefined;
  } catch {
    return "That link could not be used, since the bridge cannot be reached. Open it again later.";
  }
}
