// The board's cards, and the rules for editing them. This knows nothing of the bridge or of the screen.
// Each tab keeps its own cards.

export const COLUMNS = ["todo", "doing", "done"] as const;
export const COLORS = ["yellow", "green", "blue", "pink"] as const;
export const MAX_TEXT = 200;
const MAX_CARDS = 500;

export type Column = (typeof COLUMNS)[number];
export type Card = { id: number; text: string; column: Column; color: (typeof COLORS)[number] };
export type Editor = "user" | "agent";
type Edit = { action: "added" | "changed" | "removed"; by: Editor; card: Card };

const board: { lastId: number; cards: Card[] } = JSON.parse(sessionStorage.board ?? '{"lastId":0,"cards":[]}');
const listeners: ((edit: Edit) => void)[] = [];

export const cards = () => board.cards;

export const onEdit = (listener: (edit: Edit) => void) => listeners.push(listener);

function save(action: Edit["action"], by: Editor, edited: Card[]): void {
  sessionStorage.board = JSON.stringify(board);
  for (const card of edited) {
    for (const listener of listeners) listener({ action, by, card });
  }
}

function find(id: number): Card {
  const card = board.cards.find((card) => card.id === id);
  if (!card) throw new Error(`There is no card ${id}.`);
  return card;
}

function checkText(text: string): string {
  if (/^[\s\p{Cf}]*$/u.test(text)) throw new Error("A card needs some text.");
  return text.trim();
}

export function add(by: Editor, fields: Omit<Card, "id">): Card {
  if (board.cards.length >= MAX_CARDS) throw new Error(`The board is full: it holds ${MAX_CARDS} cards.`);
  const text = checkText(fields.text);
  const card = { id: ++board.lastId, ...fields, text };
  board.cards.push(card);
  save("added", by, [card]);
  return card;
}

export function change(by: Editor, id: number, edits: Partial<Card>): Card {
  const card = find(id);
  const before = JSON.stringify(card);
  Object.assign(card, edits, { text: checkText(edits.text ?? card.text) });
  if (JSON.stringify(card) !== before) save("changed", by, [card]);
  return card;
}

export function remove(by: Editor, ids: number[]): number {
  const removed = ids.map(find);
  board.cards = board.cards.filter((card) => !removed.includes(card));
  save("removed", by, removed);
  return removed.length;
}
