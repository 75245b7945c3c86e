// What the views that call the bridge over HTTP share.
import { type Child, h } from "./dom.ts";
import { parse } from "./json.ts";
import { base, currentPass } from "./login.ts";

/** The error of a request whose pass the bridge does not accept. */
export class LoggedOut extends Error {}

/** Makes a sentence of a message from the bridge. One that begins with the path of a field stays as it is. */
export const sentence = (message = "") =>
  /^[a-z]+ /.test(message) ? `${message.charAt(0).toUpperCase()}${message.slice(1)}.` : message;

/** Calls a route under /api/console. It throws an error whose message is fit to show. */
export async function ask<Result>(method: string, path: string, body?: object): Promise<Result> {
  const response = await fetch(`${base}/api/console/${path}`, {
    method,
    headers: { Authorization: `Bearer ${currentPass() ?? ""}` },
    body: body ? JSON.stringify(body) : null,
  }).catch(() => Promise.reject(new Error("The bridge cannot be reached.")));
  const answer = response.text().then(parse);
  const result = (await answer.catch(() => undefined)) as (Result & { error?: { message?: string } }) | undefined;
  if (response.ok && result) return result;
  const message = sentence(result?.error?.message ?? `the bridge answered HTTP ${response.status}`);
  throw response.status === 401 ? new LoggedOut(message) : new Error(message);
}

/** Returns a function that starts load, and has it repeated for as long as a view is shown. */
export function whileShown(view: HTMLElement, everyMs: number, load: () => Promise<void>): () => void {
  let running = false;
  return async () => {
    if (running) return;
    running = true;
    while (!view.closest("[hidden]")) {
      if (!document.hidden) await load();
      await new Promise((next) => setTimeout(next, everyMs));
    }
    running = false;
  };
}

/** A card with a heading and a table, which scrolls sideways in a narrow window. */
export function tableCard(title: string, about: string, columns: string[], body: HTMLElement, ...after: Child[]) {
  const head = h("thead", "", h("tr", "", ...columns.map((name) => h("th", { scope: "col" }, name))));
  const table = h(
    "div",
    { className: "wide", tabIndex: 0, role: "group", ariaLabel: title },
    h("table", "", head, body),
  );
  const header = h("header", "", h("h2", "", title), h("p", "muted", about));
  return h("section", { className: "card managed", ariaLabel: title }, header, table, ...after);
}

export const row = (...cells: Child[]) => h("tr", "", ...cells.map((cell) => h("td", "", cell)));
