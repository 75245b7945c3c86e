import { button, clock, empty, fill, h, list, setText, type View } from "./dom.ts";
import { bridge, command, type Pairing, type Request } from "./feed.ts";

const sentence = (error = "") => error && `${error.charAt(0).toUpperCase()}${error.slice(1)}.`;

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
  /** The code to look for, and then the one to fill in. */
  let wanted = "";
  let suggested = "";

  /** A user is shown a request only once they have given its code. */
  const find = async (code: string) => {
    fill(missing, sentence(await command({ do: "find", code })));
    suggested = code;
    update();
  };

  const update = () => {
    show(bridge.requests);
    for (const warning of element.querySelectorAll(".notice"))
      setText(warning, caution(cautions.get(warning) as Request));
    if (bridge.link !== "live") return;
    if (suggested) for (const input of element.querySelectorAll("input")) input.value = suggested;
    if (wanted) void find(wanted);
    wanted = suggested = "";
  };

  const card = (request: Request) => {
    const { id, origin, name, title, expires } = request;
    const props = { id: `code-${id}`, className: "code", placeholder: "XXX-XXX", maxLength: 16, spellcheck: false };
    const code = h("input", { ...props, required: true, autocomplete: "off", autocapitalize: "characters" });
    const problem = h("p", { className: "problem", role: "alert" });
    const warning = h("p", "notice warn");
    cautions.set(warning, request);
    const decide = async (verb: string) =>
      fill(problem, sentence(await command({ do: verb, target: id, code: code.value })));
    const form = h(
      "form",
      { className: "card request", ariaLabel: `Request to pair from ${origin} as ${name}` },
      h(
        "div",
        "",
        h("h2", "", h("code", "", origin), " asks to pair as ", h("code", "", name)),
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
        h(
          "div",
          "actions",
          code,
          h("button", "primary", "Approve"),
          button("Deny", () => decide("deny")),
        ),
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
    ({ id, origin, name, created, user }) => {
      const revoke = async () => fill(problem, sentence(await command({ do: "revoke", target: id })));
      const action = Object.assign(button("Revoke", revoke, "small danger"), {
        ariaLabel: `Revoke ${name} at ${origin}`,
      });
      const owner = user && user !== bridge.user && ` of ${user}`;
      const cells = [h("td", "what", h("code", "", origin)), h("td", "name", h("code", "", name), owner)];
      return h("tr", "", ...cells, h("td", "when", clock(created)), h("td", "outcome", action));
    },
  );
  const columns = { what: "Origin", name: "Name", when: "Paired", outcome: "Action" };
  const head = Object.entries(columns).map(([className, name]) => h("th", { className, scope: "col" }, name));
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
