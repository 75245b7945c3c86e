export type Child = Node | string | false | null | undefined;

type Props<Element> = Partial<Omit<Element, "style" | "innerHTML" | "outerHTML">>;

/** Spells out the characters that are invisible or reorder others, with which a host could disguise a name. */
export const visible = (text: string) =>
  text.replace(
    /(?![\n\r\t])[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu,
    (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`,
  );

const nodes = (children: Child[]) =>
  children.flatMap((child) => (!child ? [] : child instanceof Node ? child : visible(String(child))));

/** Makes an element. A string is always text, and so is whatever else a host has put in a string's place. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  props: string | Props<HTMLElementTagNameMap[Tag]> = "",
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (props) Object.assign(element, typeof props === "string" ? { className: props } : props);
  element.append(...nodes(children));
  return element;
}

export const fill = (parent: Element, ...children: Child[]) => parent.replaceChildren(...nodes(children));

/** Leaves equal text alone, so that a selection in it lasts and a live region is not read out again. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== visible(text)) fill(element, text);
}

export const button = (label: string, onclick: () => void, className = "") =>
  h("button", { type: "button", className, onclick }, label);

export const badge = (text: string, tone = "") => h("span", `badge ${tone}`, text);

export const empty = (title: string, ...text: Child[]) => h("div", "empty", h("h2", "", title), h("p", "", ...text));

/** A block of text that scrolls, and so must take the focus. */
export const pre = (text: string) => h("pre", { tabIndex: 0 }, text);

export function copyable(text: string): HTMLElement {
  const block = pre(text);
  const copy = button(
    "Copy",
    async () => {
      try {
        await navigator.clipboard.writeText(text);
        copy.textContent = "Copied";
      } catch {
        getSelection()?.selectAllChildren(block); // there is no clipboard on plain HTTP
        copy.textContent = "Selected";
      }
      setTimeout(() => fill(copy, "Copy"), 1500);
    },
    "small",
  );
  return h("div", "copyable", block, copy);
}

export const facts = (...pairs: [string, Child][]) =>
  h("dl", "facts", ...pairs.flatMap(([name, value]) => (value ? [h("dt", "", name), h("dd", "", value)] : [])));

export function clock(iso: string): HTMLElement {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const time = date.toLocaleTimeString([], { hourCycle: "h23" });
  const text = today ? time : `${date.toLocaleDateString()} ${time}`;
  return h("time", { dateTime: iso, title: date.toLocaleString() }, text);
}

export const duration = (ms: number) =>
  ms < 10 ? `${ms.toFixed(1)} ms` : ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;

export const plural = (n: number, noun: string) => `${n} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Returns a function that shows a list in parent. An item is drawn again only when it has changed,
 * and the focus stays where it was, so that live updates do not disturb the user.
 */
export function list<Item>(parent: HTMLElement, keyOf: (item: Item) => string, draw: (item: Item) => HTMLElement) {
  let shown = new Map<string, { look: string; element: HTMLElement }>();
  return (items: Item[]) => {
    const focused = document.activeElement as HTMLElement | null;
    const inside = parent.contains(focused);
    const before = shown;
    shown = new Map();
    for (const item of items) {
      const [key, look] = [keyOf(item), JSON.stringify(item)];
      const old = before.get(key);
      shown.set(key, old?.look === look ? old : { look, element: draw(item) });
    }
    const wanted = new Set<Element>(Array.from(shown.values(), ({ element }) => element));
    for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
    let next = parent.firstElementChild;
    for (const element of wanted) {
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
    if (inside && focused !== document.activeElement) {
      const twin = focused?.id ? document.getElementById(focused.id) : focused;
      twin?.focus({ preventScroll: true });
    }
  };
}

/** A part of the page that follows the bridge. */
export interface View {
  element: HTMLElement;
  update(): void;
}
