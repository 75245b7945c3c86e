import { keepAgents } from "./agent.ts";
import { callTable } from "./calls.ts";
import { Choice } from "./choice.ts";
import { empty, fill, h, list, plural, setText, type View } from "./dom.ts";
import { bridge, type Host } from "./feed.ts";
import { type Card, hostCard, type Row, type Rows } from "./hostcard.ts";
import { type Offer, sameOffer } from "./job.ts";
import { asText } from "./json.ts";
import { Listing } from "./listing.ts";
import { firstStep } from "./setup.ts";
import { confirmed } from "./slips.ts";

/** More of one kind, of one host, are reached by searching. */
const MAX_SHOWN = 100;

const KINDS = ["tool", "event", "resource", "template", "prompt"];

const isInFeed = ({ kind }: Offer) => kind === "tool" || kind === "event";

const toolsOf = (host: Host): Offer[] =>
  (bridge.tools.get(host.key) ?? []).map((tool) => ({ ...tool, kind: tool.event ? "event" : "tool" }));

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
      empty(
        "Choose a tool, an event type, a resource or a prompt",
        "See how it is defined, and use it as an agent would.",
      ),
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
  /** The resources and prompts of the hosts whose lists are open, by the host's key. */
  const listings = new Map<string, Listing>();
  let chosen: Choice | undefined;

  const offersOf = (host: Host, like: Offer) => (isInFeed(like) ? toolsOf(host) : listings.get(host.key)?.offers);

  const choose = async (host: Host, row: Row) => {
    if (chosen?.panel.isCalling() && (chosen.host.key !== host.key || !sameOffer(chosen.offer, row))) {
      const question = `Leave the call of ${chosen.offer.name}?`;
      const consequence = "It is still running. Choosing something else cancels it, and its result is lost.";
      if (!(await confirmed({ question, consequence, verb: "Leave" }))) return;
    }
    const offer = offersOf(host, row)?.find((each) => sameOffer(each, row));
    if (offer && !chosen?.switchTo(host, offer)) {
      chosen?.panel.clear();
      chosen = new Choice(host, offer);
      fill(detail, chosen.panel.element);
    }
    update();
    chosen?.panel.focus();
  };
  const toggle = ({ key }: Host) => {
    listings.get(key)?.close();
    if (!listings.delete(key)) listings.set(key, new Listing(update));
    update();
  };
  const showCards = list<Card>(
    cards,
    ({ host }) => host.key,
    (card) => hostCard(card, { choose, toggle }),
  );

  /** Keeps the choice, the open lists and the sessions in step with the hosts that there are. */
  function followHosts() {
    const before = chosen?.host.key;
    chosen?.followRestart();
    if (chosen && chosen.host.key !== before && !isInFeed(chosen.offer) && !listings.has(chosen.host.key)) {
      listings.set(chosen.host.key, new Listing(update));
    }
    for (const [key, listing] of listings) {
      const host = bridge.hosts.find((each) => each.key === key);
      if (host) listing.update(host);
      else listing.close();
      if (!host && key !== chosen?.host.key) listings.delete(key);
    }
    chosen?.update(offersOf(chosen.host, chosen.offer));
    keepAgents([...listings.keys(), chosen?.host.key ?? ""]);
  }

  function rowsOf(host: Host, offers: Offer[]): Rows {
    const shown = KINDS.flatMap((kind) => offers.filter((offer) => offer.kind === kind).slice(0, MAX_SHOWN));
    const rows = shown.map((offer) => ({
      kind: offer.kind,
      name: offer.name,
      withheld: offer.withheld,
      about: asText(offer.definition?.description).slice(0, 200),
      chosen: chosen?.host.key === host.key && sameOffer(chosen.offer, offer),
    }));
    return { rows, more: offers.length - rows.length };
  }

  function update() {
    followHosts();
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (text: string) => words.every((word) => text.toLowerCase().includes(word));
    const offered: Offer[] = [];
    const found = bridge.hosts.flatMap((host): Card | [] => {
      const own = `${host.name} ${host.title} ${host.location}`;
      const matches = ({ name, shared, definition = {} }: Offer) =>
        fits([own, name, shared, definition.name, definition.title, definition.description].map(asText).join(" "));
      const listing = listings.get(host.key);
      const [tools, listed] = [toolsOf(host).filter(matches), listing?.offers?.filter(matches) ?? []];
      offered.push(...tools.filter((tool) => !tool.withheld));
      if (!tools.length && !listed.length && !fits(own)) return [];
      const note = !listing?.offers ? "Asking the host…" : listing.offers.length ? "None matches." : "It lists none.";
      const opened = listing && { ...rowsOf(host, listed), note, problems: listing.problems };
      return { host, tools: rowsOf(host, tools), opened };
    });
    showCards(found);
    const cut =
      bridge.totalHosts > bridge.hosts.length ? `, among the first ${bridge.hosts.length} of ${bridge.totalHosts}` : "";
    const types = offered.filter(({ kind }) => kind === "event").length;
    const also = types ? ` and ${plural(types, "event type")}` : "";
    const counted = `${plural(offered.length - types, "tool")}${also} on ${plural(found.length, "host")}${cut}`;
    setText(summary, found.length || !words.length ? counted : `Nothing matches${cut}.`);
    columns.hidden = !bridge.hosts.length && !chosen;
    welcome.hidden = !columns.hidden;
    calls.update();
  }
  search.oninput = update;
  return { element: h("div", "", welcome, columns), update, search: () => search.focus() };
}
