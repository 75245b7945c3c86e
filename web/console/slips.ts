// No single slip may destroy anything. A page calls ignoreRepeats once, and whatever cannot be undone waits for confirmed.
import { button, h } from "./dom.ts";

/** How long a dialog's button stays disabled. A double tap, which not every browser counts as one, is over by then. */
const ARMING_MS = 500;

const CONTROLS = "button, a, summary, label, input[type=checkbox], input[type=radio]";

/**
 * Makes a double click, or Enter held down, count as one press. The repeat would otherwise do the same again, or hit
 * whatever the first press has moved to that place. A button of the class "repeats" may be pressed in quick succession.
 */
export function ignoreRepeats(): void {
  const ignore = (event: Event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  let first: Element | null = null;
  const onClick = (event: MouseEvent) => {
    const control = (event.target as Element).closest(CONTROLS);
    if (event.detail < 2) first = control;
    else if (control && (control !== first || control.matches("button:not(.repeats)"))) ignore(event);
  };
  const onKey = (event: KeyboardEvent) => {
    const presses = event.key === "Enter" && !event.shiftKey && (event.target as Element).closest(`form, ${CONTROLS}`);
    if (event.repeat && presses) ignore(event);
  };
  // A label passes its click on to its input, and that is no press of its own.
  const isPassedOn = ({ target }: Event) => first instanceof HTMLLabelElement && first.control === target;
  addEventListener("click", (event) => isPassedOn(event) || onClick(event), { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}

/** What a person is asked before something that cannot be undone. */
export interface Confirmation {
  /** Names the very thing, as in "Delete the pattern deploy?". */
  question: string;
  /** Says what will be lost. */
  consequence: string;
  /** The label of the button that goes ahead. */
  verb: string;
}

/** Asks in a dialog, whose focus begins on Cancel, and reports whether the person wants to go ahead. */
export function confirmed({ question, consequence, verb }: Confirmation): Promise<boolean> {
  const dialog = h("dialog", { className: "card confirm", ariaLabel: question });
  const cancel = button("Cancel", () => dialog.close());
  const proceed = button(verb, () => dialog.close("yes"), "danger");
  proceed.disabled = true;
  setTimeout(() => proceed.removeAttribute("disabled"), ARMING_MS);
  const actions = h("div", "actions", cancel, proceed);
  dialog.append(h("div", "stack", h("h2", "", question), h("p", "", consequence), actions));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
