import { badge, clock, facts, h } from "./dom.ts";
import type { Host } from "./feed.ts";
import type { Kind } from "./job.ts";

export interface Row {
  kind: Kind;
  name: string;
  about: string;
  withheld?: string;
  chosen: boolean;
}

/** The rows of one list that are shown, and how many more there are. */
export interface Rows {
  rows: Row[];
  more: number;
}

export interface Card {
  host: Host;
  /** Its tools and event types. */
  tools: Rows;
  /** Its resources, templates and prompts, if the user has opened them. */
  opened?: Rows & { note: string; problems: string[] };
}

export interface CardActions {
  choose(host: Host, row: Row): void;
  /** Opens or closes the host's resources and prompts. */
  toggle(host: Host): void;
}

const tones = { ready: "good", reloading: "busy", unresponsive: "bad" };
const advice = {
  ready: "",
  reloading: "Its socket has dropped. Calls wait a few seconds for it to come back.",
  unresponsive: "It is connected but does not answer. If it is a browser tab, bring the tab forward.",
};

function sessionsOf({ sessions }: Host): string {
  if (!sessions) return "all";
  return sessions.slice(0, 5).join(", ") + (sessions.length > 5 ? ` and ${sessions.length - 5} more` : "") || "none";
}

function costOf({ cost }: Host): string {
  return `${cost.bytes.toLocaleString("en")} bytes, about ${cost.tokens.toLocaleString("en")} tokens`;
}

/** An element that has an ID keeps the focus when its card is drawn again. */
const idOf = (...parts: string[]) => `host-${encodeURIComponent(JSON.stringify(parts))}`;

function listOf(host: Host, { rows, more }: Rows, note: string, actions: CardActions): HTMLElement {
  const draw = (row: Row) => {
    const { kind, name, about, withheld, chosen } = row;
    const label = [h("code", "", name), kind !== "tool" && badge(kind, kind === "event" ? "busy" : "")];
    if (withheld) return h("li", "withheld", ...label, badge("withheld", "warn"), h("span", "", withheld));
    const id = idOf(host.key, kind, name);
    const props = { id, ariaCurrent: chosen ? "true" : null, onclick: () => actions.choose(host, row) };
    return h("li", "", h("button", props, ...label, h("span", "", about)));
  };
  const below = more ? `Search to see ${more} more.` : !rows.length && note;
  return h("div", "", h("ul", "tools", ...rows.map(draw)), h("p", "muted more", below));
}

export function hostCard({ host, tools, opened }: Card, actions: CardActions): HTMLElement {
  const state = badge(host.state, tones[host.state]);
  const header = h(
    "header",
    "",
    h("div", "title", h("h2", "", host.name), host.mounted && badge("mounted"), state),
    host.title && h("p", "", host.title),
    advice[host.state] && h("p", "notice warn", advice[host.state]),
    facts(
      ["User", host.user],
      ["Location", host.location || "any"],
      ["Sessions", sessionsOf(host)],
      ["Cost", costOf(host)],
      ["Revision", host.protocol],
      ["Instance", h("span", "", `${host.instance}, since `, clock(host.since))],
    ),
  );
  const opener = { id: idOf(host.key), className: "lists-toggle", ariaExpanded: String(!!opened) };
  return h(
    "section",
    { className: "card host", ariaLabel: `Host ${host.name}, instance ${host.instance}` },
    header,
    listOf(host, tools, opened?.rows.length ? "" : "It offers no tools.", actions),
    host.browsable && h("button", { ...opener, onclick: () => actions.toggle(host) }, "Resources and prompts"),
    opened && listOf(host, opened, opened.note, actions),
    ...(opened?.problems ?? []).map((problem) => h("p", "problem more", problem)),
  );
}
