import { badge, button, clock, empty, fill, h, list, setText, type View } from "./dom.ts";
import { bridge, command, type Pairing, type Request } from "./feed.ts";
import { sentence } from "./manage.ts";
import { confirmed } from "./slips.ts";

const browserOf = ({ browser }: Request | Pairing) => browser || "an unknown browser";

/** What the user should know before granting a name, since agents give their permissions by name. */
function caution({ origin, name }: Request): string {
  const other = bridge.pairings.find((pairing) => pairing.name === name && pairing.origin !== origin);
  const own = bridge.pairings.some((pairing) => pairing.name === name && pairing.origin === origin);
  const takeover = "This page would get calls that are meant for it.";
  if (other) return `The name ${name} is paired with ${other.origin} already. ${takeover}`;
  if (!own && bridge.hosts.some((host) => host.name === name))
    return `A host named ${name} is attached already. ${takeover}`;
  return origin === "file://" ? "Any desktop app or local file can have this origin. Check the code." : "";
}

/** The requests that wait. They are shown above every view. */
export function requestsView(): View & { suggest(code: string): void } {
  const element = h("div", "stack requests");
  const cautions = new WeakMap<Element, Request>();
  const missing = h("p", { className: "problem", role: "alert" });
  /** A code to look for as soon as the bridge can be asked. */
  let wanted = "";

  /** A user is shown a request only once they have given its code. The bridge says which request that is. */
  const find = async (code: string) => fill(missing, sentence(await command({ do: "find", code })));

  const update = () => {
    show([...bridge.requests].sort((a, b) => Number(!a.foundBy) - Number(!b.foundBy)));
    for (const warning of element.querySelectorAll(".notice"))
      setText(warning, caution(cautions.get(warning) as Request));
    if (bridge.link !== "live") return;
    if (wanted) void find(wanted);
    wanted = "";
  };

  const card = (request: Request) => {
    const { id, origin, name, title, expires, codeStart, foundBy } = request;
    const props = { id: `code-${id}`, className: "code", placeholder: "XXX-XXX", maxLength: 16, spellcheck: false };
    const code = h("input", { ...props, required: true, autocomplete: "off", autocapitalize: "characters" });
    code.value = foundBy ?? "";
    const which = `in ${browserOf(request)}${codeStart ? `, whose code starts with ${codeStart}` : ""}`;
    const problem = h("p", { className: "problem", role: "alert" });
    const warning = h("p", "notice warn");
    cautions.set(warning, request);
    const decide = async (verb: string) =>
      fill(problem, sentence(await command({ do: verb, target: id, code: code.value })));
    const deny = async () => {
      const consequence = `It is the page ${which}. It stops, and must ask again.`;
      if (await confirmed({ question: `Deny ${origin} as ${name}?`, consequence, verb: "Deny" })) await decide("deny");
    };
    const form = h(
      "form",
      { className: "card request", ariaLabel: `Request to pair from ${origin} as ${name}, ${which}` },
      h(
        "div",
        "",
        h("h2", "", h("code", "", origin), " asks to pair as ", h("code", "", name)),
        h("p", "", `It is the page ${which}. `, foundBy && badge("Has the code that you gave", "good")),
        h(
          "p",
          "muted",
          title && `“${title}”. `,
          "It can then offer tools under that name, but call none. Expires at ",
          clock(expires),
          ".",
        ),
        warning,
      ),
      h(
        "div",
        "",
        h("label", { htmlFor: code.id }, "Code that the page shows"),
        h("div", "actions", code, h("button", "primary", "Approve"), button("Deny", deny)),
        problem,
      ),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      void decide("approve");
    };
    return form;
  };
  const show = list<Request>(element, ({ id }) => id, card);

  return {
    element: h("div", "", missing, element),
    suggest(code) {
      wanted = code.slice(0, 16);
      update();
    },
    update,
  };
}

function findForm(find: (code: string) => void): HTMLElement {
  const props = { className: "code", placeholder: "XXX-XXX", maxLength: 16, spellcheck: false, required: true };
  const code = h("input", { ...props, ariaLabel: "Find a page by its code", autocomplete: "off" });
  const form = h("form", "actions", code, h("button", "", "Find page"));
  form.onsubmit = (event) => {
    event.preventDefault();
    find(code.value);
    form.reset();
  };
  return form;
}

export function pairingsView(find: (code: string) => void): View {
  const body = h("tbody");
  const problem = h("p", { className: "problem", role: "alert" });
  const show = list<Pairing>(
    body,
    ({ id }) => id,
    (pairing) => {
      const { id, origin, name, created, user } = pairing;
      const owner = user && user !== bridge.user ? ` of ${user}` : "";
      const revoke = async () => {
        const consequence =
          `It is the pairing ${id}, made in ${browserOf(pairing)} on ${new Date(created).toLocaleString()}. ` +
          "Its sockets close at once, and the page must pair again.";
        if (!(await confirmed({ question: `Revoke ${name}${owner} at ${origin}?`, consequence, verb: "Revoke" })))
          return;
        fill(problem, sentence(await command({ do: "revoke", target: id })));
      };
      const action = button("Revoke", revoke, "small danger");
      action.ariaLabel = `Revoke ${name} at ${origin} (${id})`;
      return h(
        "tr",
        "",
        h("td", "", h("code", "", name), owner, " at ", h("code", "", origin), h("div", "muted mono", id)),
        h("td", "", clock(created), h("div", "muted", `in ${browserOf(pairing)}`)),
        h("td", "outcome", action),
      );
    },
  );
  const head = ["Page", "Paired", "Action"].map((name) => h("th", { scope: "col" }, name));
  const table = h("table", "", h("thead", "", h("tr", "", ...head)), body);
  const none = empty(
    "No page is paired",
    "A page that connects with no token shows a code. Enter that here to find its request.",
  );
  const about = h(
    "p",
    "muted",
    "Each token is good for one origin and one name. Revoking it closes its sockets at once.",
  );
  const title = h("header", "page-head", h("div", "", h("h1", "", "Pairing"), about), findForm(find));
  return {
    element: h("div", "", title, problem, h("div", "card", table, none)),
    update() {
      show(bridge.pairings);
      table.hidden = !bridge.pairings.length;
      none.hidden = !table.hidden;
    },
  };
}
