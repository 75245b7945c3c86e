import { load, store } from "../src/storage.ts";
import { copyable, h } from "./dom.ts";

/** The bridge's base URL, with no final slash. */
export const base = new URL(".", location.href).href.slice(0, -1);

export const PASS_KEY = `mcpbridge console ${base}`;
let unstored: string | undefined; // for a browser that has no storage

export const currentPass = () => load("localStorage", PASS_KEY) ?? unstored;

/** Opens a socket to one of the console's routes. */
export function openSocket(route: string): WebSocket {
  const pass = currentPass();
  return new WebSocket(`${base.replace("http", "ws")}/api/${route}`, pass ? ["mcp", `bearer.${pass}`] : ["mcp"]);
}

/** Exchanges a link's code for a pass. It returns why that failed, if it did. */
export async function logIn(code: string): Promise<string | undefined> {
  try {
    const response = await fetch(`${base}/api/login`, { method: "POST", body: JSON.stringify({ code }) });
    const { pass, error } = await response.json();
    if (!pass) return error.data.reason === "bad_login" ? "That link was used already, or is too old." : error.message;
    unstored = pass;
    store("localStorage", PASS_KEY, pass);
    return undefined;
  } catch {
    return "The bridge cannot be reached.";
  }
}

export async function logOut(): Promise<void> {
  const headers = { Authorization: `Bearer ${currentPass()}` };
  // If the bridge cannot end the pass, this browser still forgets it.
  await fetch(`${base}/api/login`, { method: "DELETE", headers, signal: AbortSignal.timeout(3000) }).catch(() => {});
  store("localStorage", PASS_KEY);
  location.reload();
}

/** The flag with which a command reaches this bridge. */
export const bridgeFlag = base === "http://127.0.0.1:7777" ? "" : ` --bridge ${base}`;

export const loginPage = (problem: string | undefined) =>
  h(
    "section",
    "card login",
    h("h1", "", "Log in to the console"),
    problem && h("p", { className: "notice bad", role: "alert" }, problem),
    h("p", "", "Open the link that bridge-server printed when it started. Each link works once; this prints another:"),
    copyable(`bridge-server login${bridgeFlag}`),
    h("p", "muted", "The console never asks for the bridge's token."),
  );
