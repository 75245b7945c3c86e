import { badge, clock, empty, facts, h, list, type View } from "./dom.ts";
import { bridge, type Refusal } from "./feed.ts";

const card = ({ who, reason, message, cure, count, last, user }: Refusal) =>
  h(
    "article",
    "card refusal",
    h(
      "div",
      "title",
      h("h2", "", who),
      user && badge(user),
      badge(reason.replaceAll("_", " "), "bad"),
      h("span", "muted end", count > 1 && `${count} times, last at `, clock(last)),
    ),
    facts(["Reason", message], ["Cure", cure]),
  );

export function refusalsView(): View {
  const cards = h("div", "stack");
  const show = list<Refusal>(cards, ({ who, message, user }) => JSON.stringify([who, message, user]), card);
  const hint = "If a page still cannot attach, its browser may be blocking it: the page's developer console says why.";
  const none = h("div", "card", empty("Nobody was turned away", hint));
  const about = h(
    "p",
    "muted",
    "Hosts and requests that the bridge has turned away or cut off, and what to do about each.",
  );
  return {
    element: h("div", "", h("header", "page-head", h("div", "", h("h1", "", "Refusals"), about)), cards, none),
    update() {
      show(bridge.refusals);
      none.hidden = bridge.refusals.length > 0;
    },
  };
}
