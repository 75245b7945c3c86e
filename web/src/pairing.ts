import { button, element, showBox } from "./box.ts";

/** A request to pair, which waits for the user. */
export interface Pairing {
  /** What the user enters in the console. */
  code: string;
  /** The console, with the code filled in. */
  url: string;
  /** Aborted when the request is approved, denied or over. */
  signal: AbortSignal;
}

/** Shows a box in a corner of the page, until the user hides it or signal is aborted. */
function showInCorner(heading: string, children: Node[], signal: AbortSignal): void {
  const shown = new AbortController();
  const hide = () => shown.abort();
  signal.addEventListener("abort", hide);
  showBox(heading, "width:340px;inset:auto 16px 16px auto", [...children, button("Hide", hide)], shown.signal);
}

/** @internal Shows a pairing code, for as long as it is valid. */
export function showPairing({ code, url, signal }: Pairing): void {
  if (!globalThis.document) return;
  const link = element("a", "margin-right:16px", "Open the console");
  Object.assign(link, { href: url, target: "_blank" });
  const children = [
    element("div", "", "Approve this code in the console."),
    element("div", "font:600 28px/1.8 monospace", code),
    link,
  ];
  showInCorner("Connect this page to mcpbridge", children, signal);
}

/** @internal Says why the page has no pairing. Where the host cannot ask again, a reload of the page does. */
export function showUnpaired(why: string, askAgain: (() => void) | undefined, signal: AbortSignal): void {
  const again = askAgain ? button("Ask again", askAgain) : button("Reload", () => location.reload());
  showInCorner("Agents cannot use this page", [element("div", "", why), again], signal);
}
