import { badge, button, type Child, clock, empty, facts, fill, h, list, pre, setText, type View } from "./dom.ts";
import { parse, pretty } from "./json.ts";
import { base, currentPass } from "./login.ts";
import { type Outcome, outcomeItem, type Source, timeline } from "./timeline.ts";

type Counts = Record<"matched" | "inconclusive" | "budget_exceeded", number>;

interface Summary {
  id: string;
  owner: string;
  name: string;
  description?: string;
  state: string;
  wakes?: string;
  location?: string;
  created: string;
  expires?: string;
  counts: Counts;
  problem?: string;
}

interface Findings {
  counts: Counts;
  outcomes: Outcome[];
  open: number;
  pending: Outcome[];
}

interface Detail extends Summary, Findings {
  document: unknown;
  now: string;
  sources: Source[];
}

const REFRESH_MS = 1000;
/** How many of the outcomes, and of the pending attempts, get a lane. */
const MAX_LANES = 6;
const MAX_LISTED = 200;

const EXAMPLE = `name: deploy-unhealthy
by: event.data.service
notFollowedBy:
  first: ci.deploy.started
  then: probe.health.ok
  within: 5m`;

/** Throws an error whose message is fit to show. */
async function request<Result>(method: string, path = "", body?: object): Promise<Result> {
  const response = await fetch(`${base}/api/console/patterns${path}`, {
    method,
    headers: { Authorization: `Bearer ${currentPass() ?? ""}` },
    body: body ? JSON.stringify(body) : null,
  }).catch(() => Promise.reject(new Error("The bridge cannot be reached.")));
  const result = parse(await response.text()) as Result & { error: { message: string } };
  if (!response.ok) throw new Error(result.error.message);
  return result;
}

const counted = ({ matched, inconclusive, budget_exceeded }: Counts) =>
  `${matched} matched, ${inconclusive} inconclusive${budget_exceeded ? `, ${budget_exceeded} over budget` : ""}`;

const outcomes = (all: Outcome[]) => h("ol", "outcomes", ...all.map(outcomeItem));

const sourceFact = ({ event, connected, coveredUntil, completenessRevision, problem }: Source): [string, Child] => [
  event,
  h(
    "span",
    "",
    connected ? "connected" : "not connected",
    coveredUntil && h("span", "", ", covered until ", clock(coveredUntil)),
    `, revision ${completenessRevision}`,
    problem && `: ${problem}`,
  ),
];

function editor(created: (id: string) => void): HTMLElement {
  const text = h("textarea", { rows: 8, spellcheck: false, placeholder: EXAMPLE, ariaLabel: "Pattern, in YAML" });
  const session = h("input", { placeholder: "Session (optional)", ariaLabel: "Session" });
  const result = h("div", { role: "status" });
  const submit = async (dryRun: boolean) => {
    try {
      const query = `?${new URLSearchParams({ session: session.value.trim() })}`;
      const answer = await request<Summary & Findings & { warnings?: string[] }>("POST", query, {
        text: text.value,
        dryRun,
      });
      if (dryRun) {
        const warnings = (answer.warnings ?? []).map((warning) => h("p", "notice warn", warning));
        const found = outcomes([...answer.pending, ...answer.outcomes.reverse()]);
        fill(result, h("p", "", `In the last day: ${counted(answer.counts)}.`), ...warnings, found);
      } else {
        fill(result);
        created(answer.id);
      }
    } catch (thrown) {
      fill(result, h("p", "notice bad", (thrown as Error).message));
    }
  };
  const actions = h(
    "div",
    "title",
    button("Create", () => submit(false), "primary"),
    button("Dry run", () => submit(true)),
  );
  return h("section", "card pattern", h("h2", "", "New pattern"), text, session, actions, result);
}

function detailPanel(remove: (id: string) => void) {
  const [head, chart, rest, source] = [h("div"), h("div"), h("div"), h("div")];
  // Only the chart follows the clock. The rest is left alone until it changes, so that a selection in it lasts.
  const steady = (parent: HTMLElement, draw: (detail: Detail) => HTMLElement, look: (detail: Detail) => unknown) => {
    let last = "";
    return (detail: Detail) => {
      const now = JSON.stringify([detail.id, look(detail)]);
      if (now !== last) fill(parent, draw(detail));
      last = now;
    };
  };
  const parts = [
    steady(
      head,
      ({ id, name, state, description, problem }) =>
        h(
          "header",
          "stack",
          h(
            "div",
            "title",
            h("h2", "", name),
            badge(state, state === "active" ? "good" : ""),
            button("Delete", () => remove(id), "quiet small end"),
          ),
          description && h("p", "", description),
          problem && h("p", "notice bad", problem),
        ),
      ({ state, problem }) => [state, problem],
    ),
    steady(
      rest,
      (detail) =>
        h(
          "div",
          "stack",
          facts(
            ["Owner", detail.owner],
            ["Wakes", detail.wakes],
            ["Location", detail.location],
            ["Expires", detail.expires && clock(detail.expires)],
            ["Outcomes", `${counted(detail.counts)}, ${detail.open} open`],
            ...detail.sources.map(sourceFact),
          ),
          outcomes([...detail.pending, ...detail.outcomes]),
        ),
      (detail) => ({ ...detail, now: "" }),
    ),
    steady(
      source,
      ({ document }) => h("details", "", h("summary", "", "Document"), pre(pretty(document))),
      () => null,
    ),
  ];
  return {
    element: h("section", { className: "card pattern", ariaLabel: "Pattern" }, head, chart, rest, source),
    show(detail: Detail) {
      for (const part of parts) part(detail);
      const attempts = [...detail.outcomes.slice(0, MAX_LANES).reverse(), ...detail.pending.slice(0, MAX_LANES)];
      if (!chart.matches(":hover")) fill(chart, timeline(detail.sources, attempts, detail.created, detail.now));
    },
  };
}

export function patternsView(): View {
  let chosen = "";
  let timer: ReturnType<typeof setTimeout> | undefined;
  let turn = 0;
  const choose = (id: string) => {
    chosen = id;
    void refresh();
  };
  const problem = h("p", { className: "notice bad", role: "alert" });
  const complain = (thrown: unknown) => setText(problem, (thrown as Error).message);
  const panel = detailPanel((id) => request("DELETE", `/${id}`).then(refresh, complain));
  const none = h(
    "div",
    "card",
    empty("No patterns yet", "Write one here, or have an agent call bridge_create_pattern."),
  );
  const rows = h("ul", "tools");
  const more = h("p", "muted more");
  const names = h("section", { className: "card patterns", ariaLabel: "Patterns" }, rows, more);
  const showRows = list<Summary & { current: boolean }>(
    rows,
    ({ id }) => id,
    ({ id, name, state, counts, current }) =>
      h(
        "li",
        "",
        h(
          "button",
          { id, ariaCurrent: current ? "true" : null, onclick: () => choose(id) },
          h("code", "", name),
          h("span", "", `${state}; ${counted(counts)}`),
        ),
      ),
  );
  const about = h("p", "muted", "What each session is waiting for, and whether the bridge saw enough to say.");
  const element = h(
    "div",
    "",
    h("header", "page-head", h("div", "", h("h1", "", "Patterns"), about)),
    problem,
    h("div", "columns", h("div", "stack", names, editor(choose)), h("div", "", panel.element, none)),
  );
  panel.element.hidden = none.hidden = names.hidden = true;

  async function refresh(): Promise<void> {
    clearTimeout(timer);
    const mine = ++turn;
    timer = undefined;
    if (!element.checkVisibility()) return;
    timer = setTimeout(() => {}); // so that update starts no second round
    try {
      const all = (await request<Summary[]>("GET")).reverse();
      if (mine !== turn) return;
      if (!all.some(({ id }) => id === chosen)) chosen = all[0]?.id ?? "";
      const detail = chosen && (await request<Detail>("GET", `/${chosen}`));
      if (mine !== turn) return;
      showRows(all.slice(0, MAX_LISTED).map((each) => ({ ...each, current: each.id === chosen })));
      setText(more, all.length > MAX_LISTED ? `These are the newest of ${all.length}.` : "");
      if (detail) panel.show(detail);
      panel.element.hidden = names.hidden = !detail;
      none.hidden = !!detail;
      setText(problem, "");
    } catch (thrown) {
      complain(thrown);
    }
    if (mine === turn) timer = setTimeout(refresh, REFRESH_MS);
  }
  return { element, update: () => void (timer ?? refresh()) };
}
