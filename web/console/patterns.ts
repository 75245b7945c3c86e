import { badge, button, type Child, clock, empty, facts, fill, h, list, pre, setText, type View } from "./dom.ts";
import { pretty } from "./json.ts";
import { ask } from "./manage.ts";
import { confirmed } from "./slips.ts";
import { type Outcome, outcomeItem, type Source, timeline } from "./timeline.ts";

type Counts = Record<"matched" | "inconclusive" | "budget_exceeded", number>;

interface Summary {
  id: string;
  owner: string;
  user?: string;
  name: string;
  description?: string;
  state: string;
  wakes?: string;
  location?: string;
  created: string;
  expires?: string;
  ended?: string;
  counts: Counts;
  ruledOut?: number;
  problem?: string;
  waitingFor?: string[];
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
  /** The latest attempts that were ruled out. */
  traced?: Outcome[];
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

const tones: Record<string, string> = { active: "busy", matched: "good", unreadable: "bad" };

const counted = ({ counts, ruledOut }: Pick<Summary, "counts" | "ruledOut">) =>
  [
    `${counts.matched} matched`,
    `${counts.inconclusive} inconclusive`,
    counts.budget_exceeded && `${counts.budget_exceeded} over budget`,
    ruledOut && `${ruledOut} ruled out`,
  ]
    .filter(Boolean)
    .join(", ");

/** A name is unique only within a session, and a session's ID only among those of one user. */
const ownerOf = ({ owner, user }: Summary) => `session ${owner}${user ? ` of ${user}` : ""}`;

/** The attempts that are over, with an outcome or without. The newest come first. */
const decided = ({ outcomes, traced = [] }: Detail) =>
  [...outcomes, ...traced].sort((a, b) => Date.parse(b.start) - Date.parse(a.start));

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
  const submit = <Answer>(options: object) => {
    const query = new URLSearchParams({ session: session.value.trim() });
    return ask<Answer>("POST", `patterns?${query}`, { text: text.value, ...options });
  };
  const dryRun = async () => {
    const answer = await submit<Findings & { warnings?: string[] }>({ dryRun: true });
    const warnings = (answer.warnings ?? []).map((warning) => h("p", "notice warn", warning));
    const found = outcomes([...answer.pending, ...answer.outcomes.reverse()]);
    fill(result, h("p", "", `In the last day: ${counted(answer)}.`), ...warnings, found);
  };
  const create = async () => {
    let answer = await submit<Summary & { wouldReplace?: string }>({ keepEnded: true });
    if (answer.wouldReplace) {
      const question = `Replace the pattern ${answer.wouldReplace}?`;
      const consequence = "This session has one of that name which has ended. It will no longer be shown.";
      if (!(await confirmed({ question, consequence, verb: "Replace" }))) return;
      answer = await submit<Summary>({});
    }
    fill(result);
    created(answer.id);
  };
  const complain = (thrown: Error) => fill(result, h("p", "notice bad", thrown.message));
  const actions = h(
    "div",
    "title",
    button("Create", () => create().catch(complain), "primary"),
    button("Dry run", () => dryRun().catch(complain)),
  );
  return h("section", "card pattern", h("h2", "", "New pattern"), text, session, actions, result);
}

function detailPanel(remove: (pattern: Summary) => void) {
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
      (detail) =>
        h(
          "header",
          "stack",
          h(
            "div",
            "title",
            h("h2", "", detail.name),
            badge(detail.state, tones[detail.state]),
            button("Delete", () => remove(detail), "quiet small end"),
          ),
          detail.description && h("p", "", detail.description),
          detail.problem && h("p", "notice bad", detail.problem),
          detail.waitingFor &&
            h("p", "notice warn", `No host or sender has offered ${detail.waitingFor.join(", ")} yet.`),
        ),
      ({ state, problem, waitingFor }) => [state, problem, waitingFor],
    ),
    steady(
      rest,
      (detail) =>
        h(
          "div",
          "stack",
          facts(
            ["Owner", ownerOf(detail)],
            ["Wakes", detail.wakes],
            ["Location", detail.location],
            ["Created", clock(detail.created)],
            detail.ended ? ["Ended", clock(detail.ended)] : ["Expires", detail.expires && clock(detail.expires)],
            ["Outcomes", `${counted(detail)}, ${detail.open} open`],
            ...detail.sources.map(sourceFact),
          ),
          outcomes([...detail.pending, ...decided(detail)]),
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
      const attempts = [...decided(detail).slice(0, MAX_LANES).reverse(), ...detail.pending.slice(0, MAX_LANES)];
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
  const notDeleted = h("p", { className: "notice bad", role: "alert" });
  const panel = detailPanel(async (pattern) => {
    const consequence = `It belongs to ${ownerOf(pattern)}, which is not told. It cannot be brought back.`;
    if (!(await confirmed({ question: `Delete the pattern ${pattern.name}?`, consequence, verb: "Delete" }))) return;
    setText(notDeleted, "");
    await ask("DELETE", `patterns/${pattern.id}`).then(refresh, ({ message }) => setText(notDeleted, message));
  });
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
    (pattern) =>
      h(
        "li",
        "",
        h(
          "button",
          { id: pattern.id, ariaCurrent: pattern.current ? "true" : null, onclick: () => choose(pattern.id) },
          h("code", "", pattern.name),
          badge(pattern.state, tones[pattern.state]),
          h("div", "muted pattern-line", `Of ${ownerOf(pattern)}, since `, clock(pattern.created)),
          h("div", "muted pattern-line", counted(pattern)),
        ),
      ),
  );
  const about = h("p", "muted", "What each session is waiting for, and whether the bridge saw enough to say.");
  const element = h(
    "div",
    "",
    h("header", "page-head", h("div", "", h("h1", "", "Patterns"), about)),
    problem,
    notDeleted,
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
      const all = (await ask<Summary[]>("GET", "patterns")).reverse();
      if (mine !== turn) return;
      const row = all.find(({ id }) => id === chosen) ?? all[0];
      chosen = row?.id ?? "";
      const detail = row && (await ask<Detail>("GET", `patterns/${row.id}`));
      if (mine !== turn) return;
      showRows(all.slice(0, MAX_LISTED).map((each) => ({ ...each, current: each.id === chosen })));
      setText(more, all.length > MAX_LISTED ? `These are the newest of ${all.length}.` : "");
      if (detail) panel.show({ ...detail, owner: row.owner, user: row.user }); // Only the list has them apart.
      panel.element.hidden = names.hidden = !detail;
      none.hidden = !!detail;
      setText(problem, "");
    } catch (thrown) {
      setText(problem, (thrown as Error).message);
    }
    if (mine === turn) timer = setTimeout(refresh, REFRESH_MS);
  }
  return { element, update: () => void (timer ?? refresh()) };
}
