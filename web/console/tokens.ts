import { bridgeFlags } from "./commands.ts";
import { button, clock, h, list, plural, setText, type View } from "./dom.ts";
import { bridge } from "./feed.ts";
import { ask, row, tableCard, whileShown } from "./manage.ts";
import { confirmed } from "./slips.ts";
import { tokenForm } from "./tokenform.ts";

type Lists = Record<string, string[] | null>;

interface Token {
  id: string;
  label: string;
  user?: string;
  oauth?: boolean;
  scope: { attach?: Lists; call?: Lists; send?: Lists; mint?: boolean; administer?: boolean };
  created: string;
  expires?: string;
}

interface User {
  name: string;
  tokens: string[];
  grants: string[];
}

const REFRESH_MS = 5000;
const MAX_LOADED = 10_000;
const MAX_SHOWN = 200;

/** Says in words what a scope allows. */
function describe({ attach, call, send, mint, administer }: Token["scope"]): string {
  if (administer) return "Everything in this tenant";
  const grant = (words: string, patterns?: string[] | null) => patterns?.length && `${words} ${patterns.join(", ")}`;
  const bound = (words: string, patterns?: string[] | null) => !patterns?.includes("*") && grant(words, patterns);
  const parts = [
    grant("calls", call?.tools),
    grant("gets the events", call?.events),
    bound("in the sessions", call?.sessions),
    grant("attaches as", attach?.names),
    bound("at", attach?.locations),
    bound("from", attach?.origins),
    bound("for the sessions", attach?.sessions),
    grant("sends events as", send?.names),
    mint && "makes tokens",
  ];
  return parts.filter(Boolean).join("; ");
}

/** A user is no record of its own: there is one for as long as a token or a grant has that name. */
function usersOf(tokens: Token[]): User[] {
  const users = new Map<string, User>();
  for (const { user: name, oauth, id } of tokens) {
    if (!name) continue;
    const user = users.get(name) ?? { name, tokens: [], grants: [] };
    (oauth ? user.grants : user.tokens).push(id);
    users.set(name, user);
  }
  return [...users.values()].sort((a, b) => a.name.localeCompare(b.name));
}

export function tokensView(): View {
  let all: Token[] = [];
  let complete = true;
  let loads = 0;
  const problem = h("p", { className: "problem", role: "alert" });
  const loadProblem = h("p", { className: "problem", role: "alert" });
  const note = h("p", { className: "muted", role: "status" });
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by label, user or ID",
    ariaLabel: "Filter by label, user or ID",
    oninput: draw,
  });
  const title = h("h1", { tabIndex: -1 }, "Tokens");

  const revokeButton = (what: string, ids: string[]) => {
    const revoke = async () => {
      const consequence =
        "This also ends the tokens that were made with it, and closes what they have open. It cannot be undone.";
      if (!(await confirmed({ question: `Revoke ${what}?`, consequence, verb: "Revoke" }))) return;
      const failures = new Map<string, string>();
      for (const id of ids) await ask("DELETE", `tokens/${id}`).catch(({ message }) => failures.set(id, message));
      await load();
      // One that is gone was ended together with the token that made it.
      const left = all.find(({ id }) => failures.has(id));
      setText(problem, (left && failures.get(left.id)) ?? "");
      title.focus({ preventScroll: true });
    };
    return Object.assign(button("Revoke", revoke, "small danger"), { ariaLabel: `Revoke ${what}` });
  };

  const tokenRow = ({ id, label, user, scope, created, expires }: Token) =>
    row(
      h("div", "", label, h("div", "muted mono", id)),
      user,
      describe(scope),
      clock(created),
      expires ? clock(expires) : "Never",
      revokeButton(label ? `${label} (${id})` : id, [id]),
    );
  const userRow = ({ name, tokens, grants }: User) =>
    row(
      name,
      String(tokens.length),
      String(grants.length),
      revokeButton(`all access of ${name}`, [...grants, ...tokens]),
    );

  const section = <Item>(
    name: string,
    about: string,
    columns: string[],
    keyOf: (item: Item) => string,
    draw: (item: Item) => HTMLElement,
  ) => {
    const [body, rest] = [h("tbody"), h("p", "muted")];
    const show = list(body, keyOf, draw);
    const element = tableCard(name, about, columns, body, rest);
    const update = (items: Item[]) => {
      show(items.slice(0, MAX_SHOWN));
      const more =
        items.length > MAX_SHOWN ? `${items.length - MAX_SHOWN} more are left out; the filter finds them.` : "";
      setText(rest, items.length ? more : "There are none.");
    };
    return { element, update };
  };
  const columns = ["User", "What it may do", "Made", "Expires", "Action"];
  const idOf = ({ id }: Token) => id;
  const tokens = section(
    "Issued tokens",
    "Newest first. The bridge's own token is not among them.",
    ["Label", ...columns],
    idOf,
    tokenRow,
  );
  const grants = section(
    "OAuth grants",
    "Agents that have logged in, under the names that they gave.",
    ["Agent", ...columns],
    idOf,
    tokenRow,
  );
  const users = section(
    "Users",
    "Those who have a token or a grant. To add one, make a token with a user.",
    ["User", "Tokens", "Grants", "Action"],
    ({ name }: User) => name,
    userRow,
  );

  function draw(): void {
    const wanted = filter.value.trim().toLowerCase();
    const matches = (...texts: (string | undefined)[]) => texts.some((text) => text?.toLowerCase().includes(wanted));
    const found = all.filter(({ id, label, user }) => matches(id, label, user));
    tokens.update(found.filter(({ oauth }) => !oauth));
    grants.update(found.filter(({ oauth }) => oauth));
    users.update(usersOf(all).filter(({ name }) => matches(name)));
    const listAll = `bridge-server token list${bridgeFlags(bridge)}`;
    setText(note, complete ? "" : `Only ${plural(all.length, "token")} were loaded. To see all, run: ${listAll}`);
  }

  async function load(): Promise<void> {
    const mine = ++loads;
    const loaded: Token[] = [];
    let after: string | undefined = "";
    try {
      while (after !== undefined && loaded.length < MAX_LOADED) {
        const page: { tokens: Token[]; next?: string } = await ask("GET", `tokens?after=${after}`);
        loaded.push(...page.tokens);
        after = page.next;
      }
    } catch (thrown) {
      setText(loadProblem, (thrown as Error).message);
      return;
    }
    if (mine !== loads) return; // A later load has begun, which knows of a later change.
    all = loaded.sort((a, b) => Date.parse(b.created) - Date.parse(a.created));
    complete = after === undefined;
    setText(loadProblem, "");
    draw();
  }

  const about = h("p", "muted", "Who can reach this tenant, and what each may do.");
  const head = h("header", "page-head", h("div", "", title, about), filter);
  const form = tokenForm(load);
  const body = h("div", "stack", problem, loadProblem, note, form, tokens.element, grants.element, users.element);
  const element = h("div");
  const follow = whileShown(element, REFRESH_MS, load);
  return {
    element,
    update() {
      if (!element.firstChild) element.append(head, body); // Most visits never open this view.
      form.hidden = !bridge.mints;
      follow();
    },
  };
}
