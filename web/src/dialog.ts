import type { ConfirmRequest } from "./connection.ts";
import type { Pairing } from "./pairing.ts";

// Styles are set through the DOM, which a page's Content-Security-Policy lets pass.
function element<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, style: string, ...children: (Node | string)[]) {
  const made = document.createElement(tag);
  made.style.cssText = style;
  made.append(...children);
  return made;
}

function button(label: string, onclick: () => void) {
  const style =
    "font:inherit;padding:6px 14px;margin:12px 8px 0 0;cursor:pointer;background:none;border:1px solid #888;border-radius:8px";
  return Object.assign(element("button", style, label), { onclick });
}

/** Shows a box, out of reach of the page's style sheets, and returns what removes it. */
function show(label: string, modal: boolean, children: Node[], onclose?: () => void): () => void {
  const box = element(
    "dialog",
    "color-scheme:light dark;font:14px/1.5 system-ui,sans-serif;position:fixed;z-index:2147483647;padding:16px 20px;" +
      "box-sizing:border-box;border:1px solid #8886;border-radius:12px;box-shadow:0 8px 32px #0004;" +
      `overflow-wrap:anywhere;width:min(${modal ? "440px,90vw)" : "320px,90vw);inset:auto 16px 16px auto"}`,
    element("strong", "font-size:15px", label),
    ...children,
  );
  box.ariaLabel = label;
  box.onclose = onclose ?? null;
  const holder = element("div", "all:initial");
  holder.attachShadow({ mode: "open" }).append(box);
  document.documentElement.append(holder);
  if (modal) box.showModal();
  else box.open = true;
  return () => {
    box.close(); // which gives the focus back
    holder.remove();
  };
}

/** Shows a pairing code in a corner of the page, for as long as it is good. */
export function showPairing({ code, url, signal }: Pairing): void {
  if (!globalThis.document) return;
  const link = element("a", "margin-right:16px", "Open the console");
  Object.assign(link, { href: url, target: "_blank" });
  const remove = show("Connect this page to mcpbridge", false, [
    element("div", "", "Approve this code in the console."),
    element("div", "font:600 28px/1.8 monospace", code),
    link,
    button("Hide", () => remove()),
  ]);
  signal.onabort = remove;
}

/** Asks the page's user, in a dialog, whether a tool may run. It is what `confirm: true` does. */
export function askUser({ name, arguments: args, signal }: ConfirmRequest): Promise<boolean> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve(false);
    const answer = (yes: boolean) => () => {
      resolve(yes);
      remove();
    };
    // Characters that are invisible, or reorder others, could disguise what is being allowed.
    const shown = JSON.stringify(args, null, 2).replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
    const details = element("pre", "max-height:40vh;overflow:auto;white-space:pre-wrap;margin:8px 0 0", shown);
    details.hidden = shown === "{}";
    const deny = button("Deny", answer(false));
    const children = [details, element("div", "", deny, button("Allow", answer(true)))];
    const remove = show(`An agent wants to run ${name}`, true, children, answer(false));
    deny.focus();
    signal.addEventListener("abort", answer(false));
  });
}
