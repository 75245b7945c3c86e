import { messageOf } from "../src/error.ts";
import { isObject } from "../src/protocol.ts";
import { folded } from "./content.ts";
import { badge, button, fill, h, list, setText, type View } from "./dom.ts";
import { bridge, type Host, sameTool, type Tool } from "./feed.ts";
import { fieldsOf, jsonField, namesOf } from "./form.ts";
import { asObject, asText, pretty } from "./json.ts";
import { run } from "./run.ts";
import { watch } from "./watch.ts";

const kinds = {
  tool: { label: "Tool", verb: "Call tool", known: "Agents call it as ", output: "Result", start: run },
  event: { label: "Event type", verb: "Watch", known: "Agents subscribe to it as ", output: "Events", start: watch },
};

/** One tool or event type, with a form to call or watch it. What the user has typed outlives a reload of the host. */
export function toolPanel(host: Host, tool: Tool): View & { focus(): void; close(): void } {
  const kind = kinds[tool.event ? "event" : "tool"];
  const noun = kind.label.toLowerCase();
  const schema = () => asObject(tool.definition?.inputSchema);
  const heading = h("h2", { tabIndex: -1, id: "tool-name" }, tool.name);
  const [about, slot, source] = [h("header"), h("div"), h("div")];
  const problem = h("p", { className: "problem", role: "alert" });
  const gone = h("p", "notice warn");
  const output = h("section", { className: "output", tabIndex: -1, ariaLabel: kind.output });
  const session = h("select", { id: "session" });
  const showSessions = list<string>(session, String, (id) => h("option", { value: id }, id));
  const asSession = h("div", "inline", h("label", { htmlFor: session.id }, "as session"), session);
  const submit = h("button", "primary", kind.verb);
  let fields = fieldsOf(schema());
  let asJson = false;
  let call: AbortController | undefined;

  const attempt = (work: (value: object) => void) => {
    try {
      const value = fields.read() ?? {};
      if (!isObject(value)) throw new Error("The arguments must be a JSON object.");
      fill(problem);
      work(value);
    } catch (thrown) {
      fill(problem, messageOf(thrown));
    }
  };
  const showFields = (value?: object) => {
    fields = asJson ? jsonField("Arguments", value ?? {}) : fieldsOf(schema(), value);
    fill(slot, fields.element.childElementCount ? fields.element : h("p", "muted", `This ${noun} names no arguments.`));
    fill(toggle, asJson ? "Edit as a form" : "Edit as JSON");
  };
  /** A value whose field is gone would be sent unseen. */
  const reshape = (value: object, before: unknown) => {
    const [had, has] = [namesOf(asObject(before)), namesOf(schema())];
    const kept = ([name]: [string, unknown]) => asJson || has.includes(name) || !had.includes(name);
    showFields(Object.fromEntries(Object.entries(value).filter(kept)));
  };
  const flip = (value: object) => {
    asJson = !asJson;
    showFields(value);
  };
  const toggle = button("", () => attempt(flip), "quiet");

  const describe = () => {
    const { title, description, annotations } = tool.definition ?? {};
    const hints = asObject(annotations);
    const badges = [
      hints.readOnlyHint === true && badge("read-only"),
      hints.destructiveHint === true && badge("destructive", "warn"),
    ];
    fill(
      about,
      h("div", "title", heading, ...badges),
      h("p", "muted", asText(title) && `${title} · `, kind.known, h("code", "", tool.shared)),
      h("p", "prose", asText(description)),
    );
    fill(source, folded("Definition", tool.definition));
  };

  const form = h("form", { ariaLabel: "Arguments" }, slot, problem, h("div", "actions", submit, asSession, toggle));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (call) return;
    attempt(async (value) => {
      call = new AbortController();
      submit.ariaDisabled = "true";
      await kind.start(output, host, session.value, { name: tool.name, arguments: value }, call);
      call = undefined;
      submit.ariaDisabled = null;
    });
  };
  describe();
  showFields();

  return {
    element: h("section", { className: "card tool", ariaLabel: kind.label }, about, gone, form, output, source),
    focus: () => heading.focus(),
    close: () => call?.abort(),
    update() {
      const present = bridge.hosts.find(({ key }) => key === host.key);
      const current = bridge.tools.get(host.key)?.find((each) => sameTool(each, tool) && !each.withheld);
      setText(gone, current ? "" : present ? `The host no longer offers this ${noun}.` : "This host has left.");
      host = present ?? host;
      showSessions(host.sessions ?? []);
      asSession.hidden = !host.sessions?.length;
      if (!current || current === tool) return;
      const before = tool.definition;
      tool = current;
      if (pretty(before) !== pretty(tool.definition)) describe();
      if (pretty(before?.inputSchema) !== pretty(schema())) attempt((value) => reshape(value, before?.inputSchema));
    },
  };
}
