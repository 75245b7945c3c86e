import { callTable } from "./calls.ts";
import { badge, clock, empty, facts, fill, h, list, plural, setText, type View } from "./dom.ts";
import { bridge, type Host, sameTool, type Tool } from "./feed.ts";
import { asText } from "./json.ts";
import { firstStep } from "./setup.ts";
import { toolPanel } from "./tool.ts";

/** More tools or event types of one host are reached by searching. */
const MAX_SHOWN = 100;

interface Row {
  name: string;
  event?: boolean;
  about: string;
  withheld?: string;
  chosen: boolean;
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

export function hostsView(): View & { search(): void } {
  const search = h("input", {
    type: "search",
    placeholder: "Search tools and hosts",
    ariaLabel: "Search tools and hosts",
  });
  const summary = h("p", { className: "muted summary", role: "status" });
  const cards = h("div", "stack");
  const detail = h(
    "div",
    "",
    h(
      "div",
      "card",
      empty("Choose a tool or an event type", "See its schema, and call or watch it as an agent would."),
    ),
  );
  const calls = callTable(6);
  const latest = h("header", "card-head", h("h2", "", "Latest calls"), h("a", { href: "#calls" }, "All calls"));
  const columns = h(
    "div",
    "columns",
    h("div", "side", h("h1", "unseen", "Hosts"), h("div", "search", search, h("kbd", "", "/")), summary, cards),
    h("div", "stack", detail, h("section", "card", latest, calls.element)),
  );
  const welcome = firstStep();
  let chosen: { key: string; tool: Tool; panel: ReturnType<typeof toolPanel> } | undefined;

  const choose = (host: Host, wanted: Tool) => {
    const tool = bridge.tools.get(host.key)?.find((tool) => sameTool(tool, wanted));
    if (tool && (chosen?.key !== host.key || !sameTool(chosen.tool, tool))) {
      chosen?.panel.close();
      chosen = { key: host.key, tool, panel: toolPanel(host, tool) };
      fill(detail, chosen.panel.element);
      update();
    }
    chosen?.panel.focus();
  };

  const row = (host: Host, { name, event, about, withheld, chosen }: Row) => {
    const label = [h("code", "", name), event && badge("event", "busy")];
    if (withheld) return h("li", "withheld", ...label, badge("withheld", "warn"), h("span", "", withheld));
    const id = `tool-${encodeURIComponent(JSON.stringify([host.key, name, event]))}`;
    const props = { id, ariaCurrent: chosen ? "true" : null, onclick: () => choose(host, { name, event }) };
    return h("li", "", h("button", props, ...label, h("span", "", about)));
  };

  const showCards = list<{ host: Host; rows: Row[]; more: number }>(
    cards,
    ({ host }) => host.key,
    ({ host, rows, more }) =>
      h(
        "section",
        { className: "card host", ariaLabel: `Host ${host.name}, instance ${host.instance}` },
        h(
          "header",
          "",
          h(
            "div",
            "title",
            h("h2", "", host.name),
            host.mounted && badge("mounted"),
            badge(host.state, tones[host.state]),
          ),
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
        ),
        h("ul", "tools", ...rows.map((each) => row(host, each))),
        (more > 0 || !rows.length) &&
          h("p", "muted more", more ? `Search to see ${more} more.` : "It offers no tools."),
      ),
  );

  function update() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (text: string) => words.every((word) => text.toLowerCase().includes(word));
    const offered: Tool[] = [];
    const found = bridge.hosts.flatMap((host) => {
      const own = `${host.name} ${host.title} ${host.location}`;
      const tools = (bridge.tools.get(host.key) ?? []).filter(({ name, shared = "", definition = {} }) =>
        fits(`${own} ${name} ${shared} ${asText(definition.title)} ${asText(definition.description)}`),
      );
      offered.push(...tools.filter((tool) => !tool.withheld));
      const first = (event?: true) => tools.filter((tool) => tool.event === event).slice(0, MAX_SHOWN);
      const rows = [...first(), ...first(true)].map(({ name, event, definition, withheld }) => ({
        name,
        event,
        withheld,
        about: asText(definition?.description).slice(0, 200),
        chosen: chosen?.key === host.key && sameTool(chosen.tool, { name, event }),
      }));
      return tools.length || fits(own) ? { host, rows, more: tools.length - rows.length } : [];
    });
    showCards(found);
    const cut =
      bridge.totalHosts > bridge.hosts.length ? `, among the first ${bridge.hosts.length} of ${bridge.totalHosts}` : "";
    const types = offered.filter((tool) => tool.event).length;
    const also = types ? ` and ${plural(types, "event type")}` : "";
    const counted = `${plural(offered.length - types, "tool")}${also} on ${plural(found.length, "host")}${cut}`;
    setText(summary, found.length || !words.length ? counted : `Nothing matches${cut}.`);
    columns.hidden = !bridge.hosts.length && !chosen;
    welcome.hidden = !columns.hidden;
    chosen?.panel.update();
    calls.update();
  }
  search.oninput = update;
  return { element: h("div", "", welcome, columns), update, search: () => search.focus() };
}
