import { button, copyable, fill, h } from "./dom.ts";
import { ask } from "./manage.ts";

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
    const owner = user.control.value.trim() || undefined;
    // A bound that has nothing to bind would be dropped, and the token would allow more than was meant.
    if (!attach && (items(locations) || items(origins))) throw new Error("Locations and origins need host names.");
    if (!attach && !call && items(sessions)) throw new Error("Sessions need tools, events or host names.");
    if (!attach && !call && !administer.checked && !owner)
      throw new Error("Say what the token may do: give tools, events, host names or a user.");
    const scope = { attach, call, mint: mint.checked || undefined, administer: administer.checked || undefined };
    return { label: label.control.value.trim(), user: owner, ttl: life.control.value || undefined, scope };
  };

  const fields = [label, user, life, tools, events, names, sessions, locations, origins];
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
      const hide = button("I have copied it", () => {
        fill(result);
        form.hidden = false;
        label.control.focus();
      });
      const secret = copyable(token);
      fill(
        result,
        h("p", "notice good", "Copy the token now. It cannot be shown again."),
        secret,
        h("div", "actions", hide),
      );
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
