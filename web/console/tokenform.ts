import { button, copyable, fill, h } from "./dom.ts";
import { ask } from "./manage.ts";
import { confirmed } from "./slips.ts";

const LIFETIMES = {
  "30 days": "720h",
  "1 hour": "1h",
  "1 day": "24h",
  "1 year": "8760h",
  "As long as it can": "",
};

function field<Control extends HTMLElement>(name: string, label: string, hint: string, control: Control) {
  control.id = `token-${name}`;
  control.setAttribute("aria-describedby", `${control.id}-hint`);
  const head = h("div", "field-head", h("label", { htmlFor: control.id }, label));
  return {
    control,
    element: h("div", "", head, control, h("p", { className: "hint", id: `${control.id}-hint` }, hint)),
  };
}

const text = (name: string, label: string, hint: string) =>
  field(name, label, hint, h("input", { autocomplete: "off", spellcheck: false, autocapitalize: "off" }));

/** The items of a list with commas, or undefined if it has none, which leaves it out of the request. */
function items({ control }: { control: HTMLInputElement }): string[] | undefined {
  const all = control.value.split(",").map((item) => item.trim());
  return all.some(Boolean) ? all.filter(Boolean) : undefined;
}

/** Shows a new token, and calls done when it may go. If it has not been copied, the person is asked first. */
function secretBox(token: string, done: () => void): HTMLElement {
  let copied = false;
  const secret = copyable(token);
  secret.addEventListener("copy", () => (copied = true));
  // The button of a browser that has no clipboard only selects the text.
  secret.querySelector("button")?.addEventListener("click", () => (copied ||= !!navigator.clipboard));
  const hide = async () => {
    const consequence = "It was not copied from this page, and it cannot be shown again.";
    if (copied || (await confirmed({ question: "Hide the token?", consequence, verb: "Hide" }))) done();
  };
  const notice = h("p", "notice good", "Copy the token now. It cannot be shown again.");
  return h("div", "stack", notice, secret, h("div", "actions", button("I have copied it", hide)));
}

/** The form that makes a token. It calls made after each. */
export function tokenForm(made: () => void): HTMLElement {
  const label = text("label", "Label", "What it is for.");
  const user = text("user", "User", "Its hosts are then personal. With no scope, it can attach and call as that user.");
  const options = Object.entries(LIFETIMES).map(([name, value]) => h("option", { value }, name));
  const life = field(
    "life",
    "Lifetime",
    "It also ends with the credential that you logged in with.",
    h("select", "", ...options),
  );
  const tools = text("tools", "Tools", "Those that it may call, such as github_*. Separate several with commas.");
  const events = text("events", "Events", "Those that it may get, such as ci.*");
  const names = text("names", "Host names", "Those that it may attach under.");
  const senders = text("senders", "Sender names", "Those that it may send events under, such as ci.");
  const sessions = text("sessions", "Sessions", "It is held to these. If empty, any will do.");
  const locations = text("locations", "Locations", "Its hosts must attach at these.");
  const origins = text("origins", "Origins", "Its hosts must be pages of these.");
  const [mint, administer] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const submit = h("button", "primary", "Make the token");
  const result = h("div", { className: "stack", role: "status" });

  const readOrder = () => {
    const attach = items(names) && {
      names: items(names),
      locations: items(locations),
      origins: items(origins),
      sessions: items(sessions),
    };
    const call = (items(tools) || items(events)) && {
      tools: items(tools),
      events: items(events),
      sessions: items(sessions),
    };
    const send = items(senders) && { names: items(senders) };
    const owner = user.control.value.trim() || undefined;
    // A bound that has nothing to bind would be dropped, and the token would allow more than was meant.
    if (!attach && (items(locations) || items(origins))) throw new Error("Locations and origins need host names.");
    if (!attach && !call && items(sessions)) throw new Error("Sessions need tools, events or host names.");
    if (!attach && !call && !send && !administer.checked && !owner)
      throw new Error("Say what the token may do: give tools, events, host names, sender names or a user.");
    const scope = { attach, call, send, mint: mint.checked || undefined, administer: administer.checked || undefined };
    return { label: label.control.value.trim(), user: owner, ttl: life.control.value || undefined, scope };
  };

  const fields = [label, user, life, tools, events, names, senders, sessions, locations, origins];
  const form = h(
    "form",
    { className: "stack", ariaLabel: "New token" },
    h("div", "fields", ...fields.map(({ element }) => element)),
    h(
      "div",
      "choices",
      h("label", "", mint, "It may make tokens within its own scope"),
      h("label", "", administer, "It may do everything in this tenant"),
    ),
    h("div", "actions", submit),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    try {
      const { token } = await ask<{ token: string }>("POST", "tokens", readOrder());
      form.reset();
      const secret = secretBox(token, () => {
        fill(result);
        form.hidden = false;
        label.control.focus();
      });
      fill(result, secret);
      form.hidden = true; // Another submission would replace the secret before it was copied.
      secret.querySelector("button")?.focus();
      made();
    } catch (thrown) {
      fill(result, h("p", "notice bad", (thrown as Error).message));
    }
    submit.ariaDisabled = null;
  };
  return h("details", "card new-token", h("summary", "", "New token"), h("div", "stack", form, result));
}
