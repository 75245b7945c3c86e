import { callDetail } from "./calldetail.ts";
import { type Conversation, callFilter, outcomeName } from "./callfilter.ts";
import { badge, button, type Child, clock, duration, empty, h, list, type View } from "./dom.ts";
import { bridge, type Call, command, showErrors } from "./feed.ts";
import { confirmed } from "./slips.ts";

const tones = new Map([
  ["ok", "good"],
  ["running", "busy"],
  ["input_required", "busy"],
  ["cancelled", ""],
  ["tool_error", "warn"],
]);

const columns = { when: "Time", what: "Tool", who: "Agent", took: "Duration", outcome: "Outcome" };

/** The calls whose detail is open. They stay on the page when newer calls have pushed them out of the bridge's list. */
const opened = new Map<string, Call>();
const filter = callFilter(() => redraw());
let redraw = () => {};

/** A bridge that has restarted numbers its calls anew, so the ID alone is not enough. */
const keyOf = (call: Call) => `call-${call.id}-${Date.parse(call.started)}`;

/** Goes to the view Calls, with only those of one conversation. */
export function showCallsOf(conversation: Conversation): void {
  filter.only(conversation);
  location.hash = "#calls";
}

/** One line of a table: the row of a call, or the detail below it. */
interface Line {
  call: Call;
  kind: "brief" | "closed" | "open" | "detail";
  errorsHidden: boolean;
}

/** Leaves out at once what has been switched off, without waiting for the bridge. */
function lineOf(call: Call, kind: Line["kind"]): Line {
  const shown = { ...call };
  if (!bridge.showErrors) delete shown.hostError;
  if (!bridge.showArguments) delete shown.arguments;
  return { call: shown, kind, errorsHidden: !bridge.showErrors };
}

/** Says how to turn errors on, for a call whose error is hidden. */
function hiddenError({ call, errorsHidden }: Line): Child {
  if (!errorsHidden || !["tool_error", "error"].includes(call.outcome)) return undefined;
  const turnOn = ({ currentTarget }: Event) => {
    const table = (currentTarget as Element).closest("table");
    void showErrors(true);
    table?.querySelector<HTMLElement>(`[id$="${keyOf(call)}"]`)?.focus(); // this button is about to go
  };
  const control = h("button", { type: "button", className: "small", onclick: turnOn }, "Show errors");
  return h("p", "hidden-error", "The message is hidden, since it may be private. ", control);
}

function toggle(call: Call): void {
  if (!opened.delete(keyOf(call))) opened.set(keyOf(call), call);
  redraw();
}

/** The name of a call opens its detail. In a brief table it leads to that detail in the view Calls. */
function opener({ call, kind }: Line): HTMLElement {
  const name = h("code", "", h("span", "muted", call.host && `${call.host} / `), call.tool || "(no name)");
  if (kind === "brief") {
    const onclick = () => {
      filter.clear();
      opened.set(keyOf(call), call);
    };
    return h("a", { id: `latest-${keyOf(call)}`, className: "opener", href: "#calls", onclick }, name);
  }
  const control = button("", () => toggle(call), "opener");
  control.append(name);
  return Object.assign(control, { id: keyOf(call), ariaExpanded: String(kind === "open") });
}

function row(line: Line): HTMLElement {
  const { call, kind } = line;
  if (kind === "detail") {
    return h(
      "tr",
      "call-detail",
      h("td", { colSpan: Object.keys(columns).length }, callDetail(call, hiddenError(line))),
    );
  }
  const said = call.message ?? call.hostError;
  const summary = [
    call.arguments && h("code", "arguments", call.arguments),
    said ? h("p", "said", said) : hiddenError(line),
  ];
  const control = opener(line);
  const element = h(
    "tr",
    `call ${kind}`,
    h("td", "when", clock(call.started)),
    h("td", "what", control, ...(kind === "open" ? [] : summary)),
    h("td", "who", call.agent || "—", h("span", "muted session", call.session)),
    h("td", "took", call.outcome !== "running" && duration(call.millis)),
    h("td", "outcome", badge(outcomeName(call.outcome), tones.get(call.outcome) ?? "bad")),
  );
  element.onclick = ({ target, detail }) => {
    const selecting = detail > 1 || !getSelection()?.isCollapsed;
    if (!selecting && !(target as Element).closest("a, button")) control.click();
  };
  return element;
}

/** A table, which gives way to a hint until there is a call. */
function lineTable(className: string) {
  const body = h("tbody");
  const head = Object.entries(columns).map(([className, name]) => h("th", { className, scope: "col" }, name));
  const table = h("table", className, h("thead", "", h("tr", "", ...head)), body);
  const connect = h("a", { href: "#setup" }, "Connect an agent");
  const none = empty("No calls yet", "They appear as agents make them. ", connect);
  const show = list<Line>(body, ({ call, kind }) => `${keyOf(call)} ${kind === "detail"}`, row);
  return {
    element: h("div", "", table, none),
    show(lines: Line[]) {
      show(lines);
      table.hidden = lines.length === 0;
      none.hidden = lines.length + bridge.calls.length > 0;
    },
  };
}

/** The newest calls, up to a limit. */
export function callTable(limit: number): View {
  const { element, show } = lineTable("calls brief");
  return { element, update: () => show(bridge.calls.slice(0, limit).map((call) => lineOf(call, "brief"))) };
}

/** A switch that is busy until the bridge has heard of a change. If it has not, it is told on the next socket. */
function switchFor(change: (on: boolean) => Promise<unknown>): HTMLInputElement {
  const input = h("input", { type: "checkbox", role: "switch" });
  input.onchange = async () => {
    input.ariaBusy = "true";
    await change(input.checked);
    input.ariaBusy = "false";
  };
  return input;
}

/** Returns the bridge's calls, and after them those that it has dropped while they were open. */
function callsToShow(): Call[] {
  const calls = new Map(bridge.calls.map((call) => [keyOf(call), call]));
  for (const [key, old] of opened) {
    const latest = calls.get(key) ?? old;
    opened.set(key, latest);
    calls.set(key, latest);
  }
  return [...calls.values()];
}

export function callsView(): View {
  const table = lineTable("calls");
  const noMatch = empty("No call matches", "None of the last 200 calls passes these filters.");
  const errors = switchFor(showErrors);
  const args = switchFor(async (on) => {
    const question = "Stop showing arguments?";
    const consequence = "Those that were recorded are erased, unless another console shows them too.";
    const erases = !on && bridge.calls.some((call) => call.arguments);
    if (erases && !(await confirmed({ question, consequence, verb: "Erase" }))) args.checked = true;
    bridge.showArguments = args.checked;
    await command({ do: "arguments", on: args.checked });
  });
  const about =
    "The last 200 calls of tools. Open one to see why it went as it did. Arguments are recorded only while you have them on.";
  const title = h("div", "", h("h1", "", "Calls"), h("p", "muted", about));
  const switches = [h("label", "inline", errors, "Show errors"), h("label", "inline", args, "Show arguments")];
  const head = h("header", "page-head", title, h("div", "call-switches", ...switches));
  redraw = () => {
    const all = callsToShow();
    const shown = all.filter(filter.allows);
    const linesOf = (call: Call) =>
      opened.has(keyOf(call)) ? [lineOf(call, "open"), lineOf(call, "detail")] : [lineOf(call, "closed")];
    errors.checked = bridge.showErrors;
    filter.update(all);
    table.show(shown.flatMap(linesOf));
    noMatch.hidden = shown.length > 0 || bridge.calls.length === 0;
  };
  return { element: h("div", "", head, filter.element, h("div", "card", table.element, noMatch)), update: redraw };
}
