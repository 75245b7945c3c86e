// Pinning a conversation to one instance of a host, and undoing that.
import { badge, button, clock, h, setText } from "./dom.ts";
import { ask } from "./manage.ts";
import { confirmed } from "./slips.ts";

/** What names a conversation to the bridge. */
export interface ConversationId {
  session: string;
  user?: string;
  principal: string;
}

export interface Pin {
  host: string;
  instance: string;
  location?: string;
}

/** An instance that the conversation can use. */
interface Choice extends Pin {
  title?: string;
  since: string;
  serves: boolean;
  pinned: boolean;
}

function route({ session, user = "", principal }: ConversationId, pin?: Pin): string {
  const target = pin && { host: pin.host, instance: pin.instance, location: pin.location ?? "" };
  return `pins?${new URLSearchParams({ session, user, principal, ...target })}`;
}

function option(choice: Choice, choose: () => void): HTMLElement {
  const { title, instance, location, since, serves, pinned } = choice;
  const state = serves && badge(pinned ? "pinned" : "gets its calls now", "good");
  const where = [title && `${instance}, `, location && `at ${location}, `, "attached ", clock(since)];
  const text = h("span", "", title || instance, " ", state, h("span", "muted where", ...where));
  return h("label", "", h("input", { type: "radio", name: "instance", required: true, onchange: choose }), text);
}

/** Lets a person pin a conversation in a dialog, and returns the pin, if they have made one. It throws if it cannot begin. */
export async function choosePin(conversation: ConversationId): Promise<Pin | undefined> {
  const choices = await ask<Choice[]>("GET", route(conversation));
  if (choices.length === 0) throw new Error("No host that this conversation can use is attached.");
  let chosen: Choice | undefined;
  const instancesOf = (host: string) => choices.filter((choice) => choice.host === host);
  const hosts = [...new Set(choices.map(({ host }) => host))];
  hosts.sort((a, b) => instancesOf(b).length - instancesOf(a).length); // a pin matters most where there is a choice
  const groups = hosts.map((host) => {
    const options = instancesOf(host).map((choice) =>
      option(choice, () => {
        chosen = choice;
      }),
    );
    return h("fieldset", "", h("legend", "", host), ...options);
  });

  const question = `Pin ${conversation.session} to an instance`;
  const about =
    "Its calls for that host will go to this instance alone, and fail if the instance leaves. A pin holds for 7 days.";
  const dialog = h("dialog", { className: "card confirm pin-dialog", ariaLabel: question });
  const problem = h("p", { className: "notice bad", role: "alert" });
  const cancel = button("Cancel", () => dialog.close());
  const actions = h("div", "actions", cancel, h("button", "primary", "Pin"));
  const form = h("form", "stack", h("h2", "", question), h("p", "muted", about), ...groups, problem, actions);
  let made: Pin | undefined;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const pin = chosen;
    try {
      await ask("POST", route(conversation, pin));
      made = pin;
      dialog.close();
    } catch (error) {
      setText(problem, (error as Error).message);
    }
  };
  dialog.append(form);
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed));
  dialog.remove();
  return made;
}

/** Removes a pin if the person confirms that, and reports whether it did. */
export async function removePin(conversation: ConversationId, pin: Pin): Promise<boolean> {
  const sure = await confirmed({
    question: `Unpin ${conversation.session} from ${pin.instance}?`,
    consequence: `Its calls for ${pin.host} will be routed as usual, and may reach another instance.`,
    verb: "Unpin",
  });
  if (sure) await ask("DELETE", route(conversation, pin));
  return sure;
}
