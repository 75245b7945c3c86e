import { button, fill, h } from "./dom.ts";

const MAX_SUGGESTIONS = 10;
const TYPING_MS = 150;

/** Returns a row of buttons that complete a text box. It is filled when the box gets the focus, and as the user types. */
export function suggestions(box: HTMLTextAreaElement, title: string, suggest: (typed: string) => Promise<string[]>) {
  const row = h("div", { className: "suggestions", role: "group", ariaLabel: `Suggestions for ${title}` });
  let timer: ReturnType<typeof setTimeout> | undefined;
  let latest = 0;

  const take = (value: string) => {
    box.value = value;
    box.focus();
  };
  const refresh = async () => {
    const turn = ++latest;
    const values = (await suggest(box.value)).filter((value) => value !== box.value).slice(0, MAX_SUGGESTIONS);
    if (turn !== latest || row.contains(document.activeElement)) return;
    // Once it has had buttons the row keeps its height, so that what is below does not move under the pointer.
    if (values.length) row.classList.add("used");
    fill(row, ...values.map((value) => button(value, () => take(value), "small")));
  };
  box.onfocus = refresh;
  box.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_MS);
  };
  return row;
}
