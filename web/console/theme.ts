import { load, store } from "../src/storage.ts";
import { button } from "./dom.ts";

const KEY = "mcpbridge theme";
const themes = ["auto", "light", "dark"];

/** Applies the chosen theme, and returns the button that goes through them. */
export function themeButton(): HTMLElement {
  let index = Math.max(0, themes.indexOf(load("localStorage", KEY) ?? ""));
  const apply = () => {
    document.documentElement.dataset.theme = themes[index];
    control.title = control.ariaLabel = `Theme: ${themes[index]}`;
  };
  const next = () => {
    index = (index + 1) % themes.length;
    store("localStorage", KEY, themes[index]);
    apply();
  };
  const control = button("", next, "quiet small repeats theme");
  apply();
  return control;
}
