import { button, element, showBox } from "./box.ts";

/** A call that waits for the user's consent. */
export interface ConfirmRequest<Args = Record<string, unknown>> {
  name: string;
  /** The tool's title, if it has one. */
  title?: string;
  arguments: Args;
  session: string;
  /** Names the credential that the agent used. */
  principal?: string;
  /** What the agent calls itself. Nothing checks this. */
  agent?: string;
  /** Aborted if the agent gives up first, or the tool is removed or replaced. */
  signal: AbortSignal;
}

/** `true` asks in a dialog. A function asks in its own way, and must return `true` for the tool to run. */
export type Confirm<Args = Record<string, unknown>> =
  boolean | ((request: ConfirmRequest<Args>) => boolean | Promise<boolean>);

/** How long a dialog ignores input after it appears. It is longer than a double click. */
const INPUT_DELAY_MS = 600;
const TITLE_MARK = "(Allow?) ";

/** What shows each call that waits, in order of arrival. Only the first is on the screen. */
const queue: (() => void)[] = [];
/** Says in the dialog how many calls wait behind it. */
let counter: HTMLElement | undefined;

/** Asks the page's user, in a dialog, whether a tool may run. It is what `confirm: true` does. */
export function askUser(request: ConfirmRequest): Promise<boolean> {
  return new Promise((resolve) => {
    if (request.signal.aborted) return resolve(false);
    if (!globalThis.document) throw new Error("There is no page to show a dialog in.");
    const answered = new AbortController();
    const { signal } = answered;
    const show = () => showDialog(request, answer, signal);
    const answer = (allowed: boolean) => {
      const place = queue.indexOf(show);
      queue.splice(place, 1);
      answered.abort();
      resolve(allowed);
      if (place === 0) queue[0]?.();
      showWaiting();
    };
    request.signal.addEventListener("abort", () => answer(false), { signal });
    if (!queue.length) show();
    queue.push(show);
    showWaiting();
  });
}

/** Brings the dialog's counter up to date, and marks the tab's title while a call waits out of sight. */
function showWaiting(): void {
  if (counter) counter.textContent = queue.length > 1 ? `${queue.length - 1} more waiting` : "";
  const title = (queue.length && document.hidden ? TITLE_MARK : "") + unmarkedTitle();
  if (title !== document.title) document.title = title;
}

/** @internal The title that the page gave itself. */
export const unmarkedTitle = () => document.title.replace(/^\(Allow\?\) ?/, "");

/** Characters that are invisible, or that reorder others, could disguise what is being allowed. */
const visible = (text: string) => text.replace(/\p{Cf}/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);

function showDialog(request: ConfirmRequest, answer: (allowed: boolean) => void, signal: AbortSignal): void {
  const { name, title, agent, principal, session } = request;
  const facts = Object.entries({ Tool: title && name, Agent: agent, Credential: principal, Session: session })
    .filter(([, value]) => value)
    .map((fact) => fact.join(": "));
  const args = visible(JSON.stringify(request.arguments, null, 2));
  const details = element("pre", "max-height:40vh;overflow:auto;white-space:pre-wrap;margin:8px 0 0", args);
  details.hidden = args === "{}";
  const deny = button("Deny", () => answer(false));
  const allow = button("Allow", () => answer(true));
  counter = element("span", "");

  let timer: ReturnType<typeof setTimeout> | undefined;
  const setDisabled = (disabled: boolean) => {
    deny.disabled = disabled;
    allow.disabled = disabled;
  };
  const delayInput = () => {
    setDisabled(true);
    clearTimeout(timer);
    timer = setTimeout(setDisabled, INPUT_DELAY_MS, false);
  };
  const onVisibilityChange = () => {
    delayInput();
    showWaiting();
  };
  document.addEventListener("visibilitychange", onVisibilityChange, { signal });

  const children = [
    element("div", "font-size:13px;opacity:.75", visible(facts.join(" · "))),
    details,
    element("div", "", deny, allow, counter),
  ];
  const heading = `An agent wants to run ${visible(title || name)}`;
  showBox(heading, "width:440px;inset:16px 0 auto;margin:auto", children, signal, (box) => {
    delayInput();
    box.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      deny.click();
    };
    // The dialog takes the focus only if nothing has it, and then gives it to no button.
    if (document.activeElement === document.body) box.focus();
  });
}
