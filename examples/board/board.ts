import { connect } from "mcpbridge";
import { add, COLORS, COLUMNS, cards, change, MAX_TEXT, onEdit, remove } from "./cards.ts";
import "./view.ts";

// With ?session=ID the tab serves only that conversation. Without, the tab that you used last serves them all.
const sessions = new URLSearchParams(location.search).getAll("session");
const host = connect({
  name: "board",
  bridge: await (await fetch("bridge-url")).text(),
  sessions: sessions.length ? sessions : undefined,
  instructions: "A board of cards that the user is looking at. Keep each card to one short task.",
});

const id = { type: "integer", description: "From list_cards." } as const;
const text = { type: "string", minLength: 1, maxLength: MAX_TEXT, description: "What the card says." } as const;
const column = { type: "string", enum: COLUMNS } as const;
const color = { type: "string", enum: COLORS } as const;

host.tool(
  { name: "list_cards", description: "List the cards on the board.", annotations: { readOnlyHint: true } },
  () => ({ cards: cards() }),
);

host.tool(
  {
    name: "add_card",
    description: "Add a card to the board.",
    inputSchema: {
      properties: { text, column: { ...column, default: "todo" }, color: { ...color, default: "yellow" } },
      required: ["text"],
      additionalProperties: false,
    },
  },
  ({ text, column = "todo", color = "yellow" }) => add("agent", { text, column, color }),
);

host.tool(
  {
    name: "update_card",
    description: "Move, reword or recolor a card.",
    inputSchema: { properties: { id, text, column, color }, required: ["id"], additionalProperties: false },
  },
  ({ id, ...edits }) => change("agent", id, edits),
);

host.tool(
  { name: "remove_card", description: "Remove a card.", inputSchema: { properties: { id }, required: ["id"] } },
  ({ id }) => `Removed ${remove("agent", [id])} cards.`,
);

host.tool(
  {
    name: "clear_board",
    title: "Clear the board",
    description: "Remove every card, if the user agrees.",
    annotations: { destructiveHint: true },
    confirm: true,
  },
  () => {
    const ids = cards().map((card) => card.id);
    return `Removed ${remove("agent", ids)} cards.`;
  },
);

const action = { type: "string", enum: ["added", "changed", "removed"] } as const;
const by = { type: "string", enum: ["user", "agent"], description: "Who made the edit." } as const;
const card = { type: "object", properties: { id, text, column, color } } as const;

const edited = host.event({
  name: "card.edited",
  description: "A card was added, changed or removed.",
  inputSchema: { properties: { action, by }, additionalProperties: false },
  payloadSchema: { properties: { action, by, card }, required: ["action", "by", "card"] },
});
onEdit(edited.emit);

const status = document.querySelector("#state") as HTMLElement;
const words = {
  connecting: "Connecting…",
  pairing: "Waiting for your approval in the console",
  attached: "Agents can use this board",
  reconnecting: "Reconnecting…",
  stopped: "Detached",
};
host.addEventListener("statechange", () => {
  status.className = host.state;
  status.textContent = host.error?.message ?? words[host.state];
});
