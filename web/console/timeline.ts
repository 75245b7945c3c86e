import { badge, type Child, clock, h } from "./dom.ts";
import { pretty } from "./json.ts";

interface Span {
  source: number;
  name: string;
  start: string;
  end: string;
}

export interface Outcome {
  attempt: string;
  outcome: "matched" | "inconclusive" | "budget_exceeded" | "pending" | "ruled_out";
  key?: unknown;
  start: string;
  end: string;
  events: { name: string; eventId: string; timestamp: string }[];
  windows?: Span[];
  doubts?: (Span & { cause: string; gapId?: string; detail?: string })[];
}

export interface Source {
  event: string;
  connected: boolean;
  problem?: string;
  coveredUntil?: string;
  completenessRevision: number;
  gaps: { id: string; cause: string; from?: string; to: string; repaired: boolean }[];
  timeline?: { eventId: string; timestamp: string }[];
}

const tones = { matched: "good", inconclusive: "warn", budget_exceeded: "bad", pending: "busy", ruled_out: "neutral" };

const words = (name: string) => name.replaceAll("_", " ");
const local = (iso: string) => new Date(iso).toLocaleString();

/** Says what an outcome rests on, and what holds it back. */
export const outcomeItem = ({ outcome, key, start, events, doubts = [] }: Outcome) =>
  h(
    "li",
    "",
    h(
      "div",
      "title",
      badge(words(outcome), tones[outcome]),
      clock(start),
      key !== undefined && h("code", "", pretty(key)),
      h("span", "muted", events.map(({ name, eventId }) => `${name} ${eventId}`).join(", ")),
    ),
    outcome === "ruled_out" && h("p", "muted", "This attempt can no longer match, so it wakes nobody."),
    ...doubts.map(({ name, cause, start, end, gapId, detail }) =>
      h(
        "p",
        "muted",
        h("code", "", name),
        `: ${words(cause)} from `,
        clock(start),
        " to ",
        clock(end),
        gapId && ` (gap ${gapId})`,
        detail && `: ${detail}`,
      ),
    ),
  );

/** Draws each source's events, coverage and gaps, and below them each attempt's windows, on one scale. */
export function timeline(sources: Source[], attempts: Outcome[], created: string, now: string): HTMLElement {
  const starts = attempts.flatMap(({ start, windows = [] }) => [start, ...windows.map((window) => window.start)]);
  const firsts = sources.flatMap(({ timeline = [] }) => timeline[0]?.timestamp ?? []);
  const last = Math.max(...[now, ...attempts.map(({ end }) => end)].map(Date.parse));
  const first = Math.min(last - 1000, ...(starts.length ? starts : firsts.length ? firsts : [created]).map(Date.parse));
  const margin = (last - first) / 30;
  const [from, to] = [first - margin, last + margin];
  const percent = (time: number) => (100 * (Math.min(Math.max(time, from), to) - from)) / (to - from);

  const mark = (className: string, title: string, start: string | undefined, end: string): Child => {
    const [left, right] = [start ? Date.parse(start) : from, Date.parse(end)];
    if (right < from || left > to) return false;
    const element = h("div", { className, title });
    element.style.left = `${percent(left)}%`;
    element.style.width = `${percent(right) - percent(left)}%`;
    return element;
  };
  const event = ({ eventId, timestamp }: { eventId: string; timestamp: string }) =>
    mark("event", `${eventId}, ${local(timestamp)}`, timestamp, timestamp);
  const lane = (label: Child, ...marks: Child[]) => [
    h("div", "label", label),
    h("div", "lane", ...marks, mark("now", "Now", now, now)),
  ];

  const lanes = [
    ...sources.map(({ event: name, coveredUntil, gaps, timeline = [] }) =>
      lane(
        h("code", "", name),
        coveredUntil && mark("covered", `Covered until ${local(coveredUntil)}`, undefined, coveredUntil),
        ...gaps.map(({ id, cause, from, to, repaired }) =>
          mark(
            repaired ? "gap repaired" : "gap",
            `${repaired ? "Repaired gap" : "Gap"} ${id}: ${words(cause)}`,
            from,
            to,
          ),
        ),
        ...timeline.map(event),
      ),
    ),
    ...attempts.map(({ outcome, start, end, events, windows = [] }) =>
      lane(
        badge(words(outcome), tones[outcome]),
        ...(windows.length ? windows : [{ name: "", start, end }]).map((window) =>
          mark(
            `window ${tones[outcome]}`,
            window.name ? `No ${window.name}` : words(outcome),
            window.start,
            window.end,
          ),
        ),
        ...events.map(event),
      ),
    ),
  ];
  const axis = [from, (from + to) / 2, to].map((time) => clock(new Date(time).toISOString()));
  const legend = {
    event: "event",
    covered: "covered",
    gap: "gap",
    "gap repaired": "repaired",
    "window busy": "window",
  };
  return h(
    "figure",
    { className: "chart", ariaLabel: "Timeline" },
    ...lanes.flat(),
    h("div", "axis muted", ...axis),
    h("figcaption", "muted", ...Object.entries(legend).map(([kind, name]) => h("span", "", h("i", kind), name))),
  );
}
