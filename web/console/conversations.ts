import { showCallsOf } from "./calls.ts";
import { badge, button, clock, empty, facts, h, list, plural, setText, type View } from "./dom.ts";
import { bridge } from "./feed.ts";
import { ask, whileShown } from "./manage.ts";
import { type ConversationId, choosePin, type Pin, removePin } from "./pins.ts";

interface Conversation extends ConversationId {
  /** Set if it stands for all those on a credential that nothing tells apart. */
  shared: boolean;
  agent?: string;
  directory?: string;
  lastSeen?: string;
  calls: number;
  lastCall?: string;
  lastTool?: string;
  pins: Pin[];
}

interface Listing {
  sessions: Conversation[];
  total: number;
  incomplete?: boolean;
}

/** A pin, with what the list of hosts says of its instance. */
interface ShownPin extends Pin {
  attached: boolean;
  title?: string | undefined;
}

type Card = Conversation & { shownPins: ShownPin[] };

const REFRESH_MS = 2000;

const SHARED = "This stands for all conversations on one credential that nothing tells apart, so a pin moves them all.";

const keyOf = ({ session, user, principal }: ConversationId) => JSON.stringify([session, user, principal]);

function shownPin(pin: Pin, { user }: Conversation): ShownPin {
  const host = bridge.hosts.find(
    (each) =>
      each.name === pin.host &&
      each.instance === pin.instance &&
      each.location === (pin.location ?? "") &&
      (!each.user || each.user === user),
  );
  const allListed = bridge.hosts.length === bridge.totalHosts;
  return { ...pin, attached: !!host || !allListed, title: host?.title };
}

function callsOf({ calls, lastCall, lastTool }: Conversation): HTMLElement {
  if (!lastCall) return h("span", "", "None yet");
  const tool = lastTool ? ["was ", h("code", "", lastTool), " "] : [];
  return h("span", "", `${plural(calls, "call")}; the last `, ...tool, "at ", clock(lastCall));
}

export function conversationsView(): View {
  const cards = h("div", "conversations");
  const search = h("input", { type: "search", ariaLabel: "Search conversations" });
  search.placeholder = "Search by agent, directory, ID or user";
  const loadProblem = h("p", { className: "notice bad", role: "alert" });
  const outcome = h("p", { role: "status" });
  const leftOut = h("p", "muted");
  const connect = h("a", { href: "#setup" }, "Connect an agent");
  const none = h("div", "card", empty("No conversations", "One is listed while its agent is connected. ", connect));
  const noMatch = h("div", "card", empty("No conversation matches", "Try a shorter search."));
  none.hidden = noMatch.hidden = true;
  let conversations: Conversation[] = [];
  let lastLoad = 0;

  /** A button with an ID, by which it keeps the focus when its card is drawn again. */
  const control = (id: string, label: string, ariaLabel: string, onclick: () => void) =>
    Object.assign(button(label, onclick, "small"), { id, ariaLabel });

  /** Makes a change, which returns what it has done, if anything. Its dialog may outlast the card that opened it. */
  async function act(conversation: Conversation, change: () => Promise<string | false | undefined>): Promise<void> {
    try {
      setText(outcome, (await change()) || "");
      outcome.className = "notice good";
    } catch (error) {
      setText(outcome, (error as Error).message);
      outcome.className = "notice bad";
    }
    await load();
    document.getElementById(`pin ${keyOf(conversation)}`)?.focus();
  }

  function pinItem(conversation: Conversation, pin: ShownPin): HTMLElement {
    const { session } = conversation;
    const unpin = async () => (await removePin(conversation, pin)) && `${session} is no longer pinned for ${pin.host}.`;
    const id = `unpin ${pin.host} ${keyOf(conversation)}`;
    return h(
      "li",
      "",
      h("span", "", h("code", "", `${pin.host} → ${pin.instance}`), " ", h("span", "muted", pin.title)),
      !pin.attached && badge("gone, so its calls fail", "bad"),
      control(id, "Unpin", `Unpin ${session} from ${pin.host}`, () => act(conversation, unpin)),
    );
  }

  function card(conversation: Card): HTMLElement {
    const { session, user, agent, directory, shared, lastSeen, shownPins } = conversation;
    const pin = async () => {
      const made = await choosePin(conversation);
      return made && `${session} is pinned to ${made.instance} of ${made.host}.`;
    };
    const seen = lastSeen && h("span", "muted end", "last seen ", clock(lastSeen));
    const pins = shownPins.map((each) => pinItem(conversation, each));
    const key = keyOf(conversation);
    return h(
      "article",
      { className: "card conversation", ariaLabel: user ? `${session} of ${user}` : session },
      h("div", "title", h("h2", "", agent || "Unnamed agent"), user && badge(user), seen),
      facts(
        ["ID", h("div", "", h("code", "", session), shared && h("p", "hint", SHARED))],
        ["Directory", directory && h("code", "", directory)],
        ["Calls", callsOf(conversation)],
        ["Pins", pins.length > 0 ? h("ul", "pins", ...pins) : "None"],
      ),
      h(
        "div",
        "actions",
        control(`pin ${key}`, "Pin", `Pin ${session}`, () => act(conversation, pin)),
        control(`calls ${key}`, "Show calls", `Show calls of ${session}`, () => showCallsOf(conversation)),
      ),
    );
  }

  const show = list<Card>(cards, keyOf, card);
  const draw = () => show(conversations.map((c) => ({ ...c, shownPins: c.pins.map((pin) => shownPin(pin, c)) })));

  /** The bridge lists the most recently active first. A card keeps its place here, or it would move from under a click. */
  function keepingPlaces(latest: Conversation[]): Conversation[] {
    const places = new Map(conversations.map((conversation, i) => [keyOf(conversation), i]));
    const placeOf = (conversation: Conversation) => places.get(keyOf(conversation)) ?? places.size;
    return [...latest].sort((a, b) => placeOf(a) - placeOf(b));
  }

  async function load(): Promise<void> {
    const thisLoad = ++lastLoad;
    const query = new URLSearchParams({ search: search.value.trim() });
    try {
      const { sessions, total, incomplete } = await ask<Listing>("GET", `conversations?${query}`);
      if (thisLoad !== lastLoad) return;
      conversations = keepingPlaces(sessions);
      draw();
      none.hidden = total > 0 || search.value !== "";
      noMatch.hidden = total > 0 || search.value === "";
      const more = `These are the ${sessions.length} most recently active of ${total}. Search finds the others.`;
      setText(leftOut, total > sessions.length ? more : "");
      setText(loadProblem, incomplete ? "A node did not answer, so some conversations may be missing." : "");
    } catch (error) {
      if (thisLoad === lastLoad) setText(loadProblem, (error as Error).message);
    }
  }
  search.oninput = load;
  addEventListener("hashchange", () => setText(outcome, ""));

  const about = "The agents' conversations that are going on. Pin one to send its calls to one tab or instance.";
  const head = h("header", "page-head", h("div", "", h("h1", "", "Conversations"), h("p", "muted", about)), search);
  const body = h("div", "stack", loadProblem, outcome, cards, leftOut, none, noMatch);
  const element = h("div", "", head, body);
  const keepLoading = whileShown(element, REFRESH_MS, load);
  return {
    element,
    update() {
      draw();
      keepLoading();
    },
  };
}
