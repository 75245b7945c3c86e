import { messageOf } from "../src/error.ts";
import { agentOf } from "./agent.ts";
import { folded } from "./content.ts";
import { badge, button, fill, h, list, setText } from "./dom.ts";
import type { Host } from "./feed.ts";
import { type Fields, fieldsOf, jsonField, namesOf, type Suggest } from "./form.ts";
import type { Job, Offer } from "./job.ts";
import { asList, asObject, asText, pretty } from "./json.ts";
import { type Action, canSubscribe, kinds, subscription } from "./kinds.ts";
import { members, objectSource, Verbatim } from "./source.ts";

export interface Panel {
  element: HTMLElement;
  focus(): void;
  /** Whether a call of its tool is running, which clear would cancel. */
  isCalling(): boolean;
  /** Ends its job, and takes away the output. What is typed stays. */
  clear(): void;
  /** Takes the host and the offer as they are now, and what the user should know about them. */
  update(host: Host, offer: Offer, notice: string): void;
}

/** One tool, event type, resource, template or prompt, with a form to use it. What is typed outlives its host. */
export function toolPanel(host: Host, offer: Offer): Panel {
  const kind = kinds[offer.kind];
  const heading = h("h2", { tabIndex: -1, id: "tool-name" }, offer.name);
  const [about, slot, source] = [h("header"), h("div"), h("div")];
  const problem = h("p", { className: "problem", role: "alert" });
  const notice = h("p", { className: "notice warn", ariaLive: "polite" });
  const output = h("section", { className: "output", tabIndex: -1, ariaLabel: kind.output });
  const session = h("select", { id: "session" });
  const showSessions = list<string>(session, String, (id) => h("option", { value: id }, id));
  const asSession = h("div", "inline", h("label", { htmlFor: session.id }, "as session"), session);
  const submit = h("button", "primary", kind.action.verb);
  const subscribe = button(subscription.verb, () => start(subscription));
  const toggle = button("", () => attempt(flip), "quiet");
  let fields: Fields;
  let asJson = false;
  let running: Job | undefined;
  let shown = new AbortController();

  const attempt = (work: () => void) => {
    try {
      work();
      fill(problem);
    } catch (thrown) {
      fill(problem, messageOf(thrown));
    }
  };
  const suggest: Suggest = async (name, value) => {
    if (!offer.capabilities?.completions) return [];
    const others = [...members(fields.read())].filter(([other, json]) => other !== name && json !== '""');
    const context = { arguments: new Verbatim(objectSource(others)) };
    const params = { ref: kind.reference?.(offer), argument: { name, value }, context };
    const { result } = await agentOf(host, session.value).request("completion/complete", params);
    return asList(asObject(asObject(result).completion).values).map(asText);
  };
  const showFields = (json = "{}") => {
    fields = asJson ? jsonField("Arguments", json) : fieldsOf(kind.schema(offer), json, kind.reference && suggest);
    const none = h("p", "muted", `This ${kind.label.toLowerCase()} names no arguments.`);
    fill(slot, fields.element.childElementCount ? fields.element : none);
    fill(toggle, asJson ? "Edit as a form" : "Edit as JSON");
  };
  const flip = () => {
    const json = fields.read();
    asJson = !asJson;
    showFields(json);
  };
  /** Keeps what is typed through a change of the schema, unless its field is gone. */
  const reshape = (before: Offer) => {
    const [had, has] = [namesOf(kind.schema(before)), namesOf(kind.schema(offer))];
    const kept = [...members(fields.read())].filter(([name]) => asJson || has.includes(name) || !had.includes(name));
    showFields(objectSource(kept));
  };

  const describe = () => {
    const { name, title, description, annotations, execution, mimeType } = offer.definition ?? {};
    const hints = asObject(annotations);
    const badges = [
      hints.readOnlyHint === true && badge("read-only"),
      hints.destructiveHint === true && badge("destructive", "warn"),
      asObject(execution).taskSupport === "required" && badge("task"),
    ];
    const labels = [asText(title) || (name !== offer.name && asText(name)), asText(mimeType), kind.known ?? kind.label];
    fill(
      about,
      h("div", "title", heading, ...badges),
      h("p", "muted", labels.filter(Boolean).join(" · "), kind.known && h("code", "", offer.shared)),
      h("p", "prose", asText(description)),
    );
    fill(
      source,
      folded("Definition", () => pretty(offer.definition)),
    );
  };

  const setRunning = (job?: Job) => {
    running = job;
    submit.ariaDisabled = subscribe.ariaDisabled = job ? "true" : null;
  };
  const clear = () => {
    running?.control.abort();
    setRunning();
    shown.abort();
    shown = new AbortController();
    fill(output);
  };
  const start = (action: Action) =>
    attempt(() => {
      if (running) return;
      const json = fields.readChecked();
      clear();
      const control = new AbortController();
      const job = { host, session: session.value, offer, arguments: json, output, control, shown: shown.signal };
      const done = action.start(job);
      setRunning(job);
      void done.finally(() => running === job && setRunning());
    });

  const actions = h("div", "actions", submit, subscribe, asSession, toggle);
  const form = h("form", { ariaLabel: "Arguments" }, slot, problem, actions);
  form.onsubmit = (event) => {
    event.preventDefault();
    start(kind.action);
  };
  slot.hidden = toggle.hidden = offer.kind === "resource";
  describe();
  showFields();

  return {
    element: h("section", { className: "card tool", ariaLabel: kind.label }, about, notice, form, output, source),
    focus: () => heading.focus(),
    isCalling: () => !!running && offer.kind === "tool",
    clear,
    update(present, current, message) {
      const before = offer;
      [host, offer] = [present, current];
      setText(notice, message);
      showSessions(host.sessions ?? []);
      asSession.hidden = !host.sessions?.length;
      subscribe.hidden = !canSubscribe(offer);
      if (running && running.host.key !== host.key) {
        running.host = host;
        running.onMove?.();
      }
      if (before.definition === offer.definition) return;
      if (pretty(before.definition) !== pretty(offer.definition)) describe();
      if (pretty(kind.schema(before)) !== pretty(kind.schema(offer))) attempt(() => reshape(before));
    },
  };
}
