// What the views Tokens and Status share.
import { type Child, h } from "./dom.ts";
import { base, currentPass } from "./login.ts";

/** Calls a route under /api/console. It throws an error whose message is fit to show. */
export async function ask<Result>(method: string, path: string, body?: object): Promise<Result> {
  const response = await fetch(`${base}/api/console/${path}`, {
    method,
    headers: { Authorization: `Bearer ${currentPass() ?? ""}` },
    body: body ? JSON.stringify(body) : null,
  }).catch(() => Promise.reject(new Error("The bridge cannot be reached.")));
  const result = await response.json().catch(() => undefined);
  if (response.ok && result) return result;
  const message: string = result?.error?.message ?? `the bridge answered HTTP ${response.status}`;
  throw new Error(`${message.charAt(0).toUpperCase()}${message.slice(1)}.`);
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
