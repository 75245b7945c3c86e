// The filters above the list of calls.
import { button, h, list } from "./dom.ts";
import type { Call } from "./feed.ts";

/** A conversation is known by its user and its ID, since two users may choose the same ID. */
export interface Conversation {
  session: string;
  user?: string;
}

interface Choice {
  value: string;
  label: string;
}

const NO_FAILURES = ["ok", "running", "input_required"];

/** No outcome has a space, so none is mistaken for this. */
const ANY_FAILURE: Choice = { value: "any failure", label: "Any failure" };

export const outcomeName = (outcome: string) => outcome.replaceAll("_", " ");

const hostChoice = ({ host }: Call): Choice => ({ value: host, label: host });

const outcomeChoice = ({ outcome }: Call): Choice => ({ value: outcome, label: outcomeName(outcome) });

const conversationChoice = ({ session, user }: Conversation): Choice => ({
  value: session && JSON.stringify([user ?? "", session]),
  label: user ? `${session} of ${user}` : session,
});

/** A menu of the values that the calls have. The one that is chosen stays, even when no call has it any more. */
function menu(name: string, choiceOf: (call: Call) => Choice, changed: () => void, ...fixed: Choice[]) {
  const all = { value: "", label: "All" };
  const select = h("select", { id: `calls-by-${name.toLowerCase()}` });
  const show = list<Choice>(
    select,
    ({ value }) => value,
    ({ value, label }) => h("option", { value }, label),
  );
  let choices: Choice[] = [];
  let chosen = all;
  select.onchange = () => {
    chosen = choices[select.selectedIndex] ?? all;
    changed();
  };
  return {
    element: h("div", "", h("label", { htmlFor: select.id }, name), select),
    focus: () => select.focus(),
    chosen: () => chosen.value,
    choose(choice = all) {
      chosen = choice;
    },
    allows: (call: Call) => !chosen.value || choiceOf(call).value === chosen.value,
    update(calls: Call[]) {
      const seen = [chosen, ...calls.map(choiceOf)].sort((a, b) => a.label.localeCompare(b.label));
      const unique = new Map([...fixed, ...seen].map((choice) => [choice.value, choice]));
      unique.delete("");
      choices = [all, ...unique.values()];
      show(choices);
      if (select.value !== chosen.value) select.value = chosen.value;
    },
  };
}

/** Calls changed when a person has changed a filter. */
export function callFilter(changed: () => void) {
  const host = menu("Host", hostChoice, changed);
  const conversation = menu("Conversation", conversationChoice, changed);
  const outcome = menu("Outcome", outcomeChoice, changed, ANY_FAILURE);
  const menus = [host, conversation, outcome];
  const clear = () => {
    for (const each of menus) each.choose();
  };
  const onClear = () => {
    clear();
    changed();
    host.focus(); // the button is hidden now
  };
  const clearButton = button("Clear filters", onClear, "quiet");
  const allowsOutcome = (call: Call) =>
    outcome.chosen() === ANY_FAILURE.value ? !NO_FAILURES.includes(call.outcome) : outcome.allows(call);
  const fields = menus.map(({ element }) => element);
  return {
    element: h("div", "call-filters", ...fields, clearButton),
    clear,
    only(wanted: Conversation) {
      clear();
      conversation.choose(conversationChoice(wanted));
    },
    allows: (call: Call) => host.allows(call) && conversation.allows(call) && allowsOutcome(call),
    update(calls: Call[]) {
      for (const each of menus) each.update(calls);
      clearButton.hidden = !menus.some((each) => each.chosen());
    },
  };
}
