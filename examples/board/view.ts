// Draws the board, and lets its user edit it.

import { add, type Card, COLUMNS, type Column, cards, change, MAX_TEXT, onEdit, remove } from "./cards.ts";

const TITLES = { todo: "To do", doing: "Doing", done: "Done" };
const DRAG_TYPE = "application/x-card";

function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  props: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
) {
  const element = document.createElement(tag);
  Object.assign(element, props);
  element.append(...children);
  return element;
}

function drawColumn(column: Column): HTMLElement {
  const input = make("input", {
    placeholder: "Add a card",
    ariaLabel: `Add a card to ${TITLES[column]}`,
    maxLength: MAX_TEXT,
  });
  const problem = make("p", { className: "problem", role: "alert" });
  const form = make("form", {}, input, problem);
  form.oninput = () => problem.replaceChildren();
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      add("user", { text: input.value, column, color: "yellow" });
      form.reset();
      problem.replaceChildren();
    } catch (error) {
      problem.textContent = (error as Error).message;
    }
  };
  const list = make("div", { className: "cards", id: column });
  const section = make("section", { ariaLabel: TITLES[column] }, make("h2", {}, TITLES[column]), list, form);
  section.ondragover = (event) => event.preventDefault();
  section.ondrop = (event) => {
    const id = event.dataTransfer?.getData(DRAG_TYPE);
    if (id) change("user", Number(id), { column });
  };
  return section;
}

function drawButton(symbol: string, label: string, act: () => void): HTMLElement {
  // The second click of a double click would land on the card that has moved up into this one's place.
  const onclick = (event: MouseEvent) => event.detail <= 1 && act();
  return make("button", { ariaLabel: label, onclick }, symbol);
}

function drawCard(card: Card): HTMLElement {
  const next = COLUMNS[(COLUMNS.indexOf(card.column) + 1) % COLUMNS.length] as Column;
  return make(
    "article",
    {
      id: `card-${card.id}`,
      className: card.color,
      draggable: true,
      ondragstart: (event) => event.dataTransfer?.setData(DRAG_TYPE, String(card.id)),
    },
    make("p", {}, card.text),
    drawButton("→", `Move to ${TITLES[next]}`, () => change("user", card.id, { column: next })),
    drawButton("×", "Remove", () => remove("user", [card.id])),
  );
}

/** Puts a card in its column, in the order of the IDs. */
function insertCard(card: Card): HTMLElement {
  const drawn = drawCard(card);
  const following = cards().find((other) => other.column === card.column && other.id > card.id);
  const before = following && document.getElementById(`card-${following.id}`);
  document.getElementById(card.column)?.insertBefore(drawn, before ?? null);
  return drawn;
}

document.querySelector("main")?.append(...COLUMNS.map(drawColumn));
cards().forEach(insertCard);

// Only the edited card is drawn again. If it had the focus, that goes with it, or else to what comes after it.
onEdit(({ action, card }) => {
  const old = document.getElementById(`card-${card.id}`);
  const focused = [...(old?.children ?? [])].indexOf(document.activeElement as Element);
  const input = old?.closest("section")?.querySelector("input");
  let successor = old?.nextElementSibling;
  old?.remove();
  if (action !== "removed") {
    successor = insertCard(card);
    successor.classList.add("changed");
  }
  if (focused >= 0) ((successor?.children[focused] ?? input) as HTMLElement).focus();
});
