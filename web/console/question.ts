import { messageOf } from "../src/error.ts";
import type { Json } from "../src/protocol.ts";
import { type Answer, aborted, UNANSWERED, WITHDRAWN } from "./agent.ts";
import { block, urlToVisit } from "./content.ts";
import { button, type Child, fill, h } from "./dom.ts";
import { type Fields, fieldsOf } from "./form.ts";
import { asList, asObject, asText } from "./json.ts";
import { Verbatim } from "./source.ts";

interface Question {
  title: string;
  body: Child[];
  fields?: Fields;
  /** Takes the text of the JSON object that the user has filled in. */
  accept(json: string | undefined): Answer;
  decline: Answer;
}

function elicitation(params: Json): Question {
  const url = asText(params.url);
  // Unlike a tool's, these defaults are for the client to fill in.
  const schema = asObject(params.requestedSchema);
  const defaults = Object.entries(asObject(schema.properties)).map(([name, field]) => [name, asObject(field).default]);
  return {
    title: "The tool asks you",
    body: [h("p", "prose", asText(params.message)), url && urlToVisit(url)],
    fields: params.mode === "url" ? undefined : fieldsOf(schema, JSON.stringify(Object.fromEntries(defaults))),
    accept: (json) => ({ result: { action: "accept", content: json && new Verbatim(json) } }),
    decline: { result: { action: "decline" } },
  };
}

function sampling(params: Json): Question {
  const messages = asList(params.messages).flatMap((message) => [asObject(message).content].flat());
  return {
    title: "The tool asks the agent's model. Answer in its place",
    body: [asText(params.systemPrompt) && h("p", "prose muted", asText(params.systemPrompt)), ...messages.map(block)],
    fields: fieldsOf({ properties: { reply: { type: "string", title: "Reply" } }, required: ["reply"] }),
    accept: (json = "{}") => ({
      result: { role: "assistant", model: "console", content: { type: "text", text: JSON.parse(json).reply } },
    }),
    decline: { error: { code: -1, message: "The user declined." } },
  };
}

/** Puts a host's question to the user, in parent, until it is answered or withdrawn. */
export function ask(parent: HTMLElement, method: string, params: Json, signal: AbortSignal): Promise<Answer> {
  return new Promise((resolve) => {
    const make = method === "elicitation/create" ? elicitation : method === "sampling/createMessage" && sampling;
    if (!make) return resolve(UNANSWERED);
    if (signal.aborted) return resolve(WITHDRAWN);
    const { title, body, fields, accept, decline } = make(params);
    const answer = (value: Answer) => {
      form.remove();
      parent.focus();
      resolve(value);
    };
    const problem = h("p", { className: "problem", role: "alert" });
    const actions = [h("button", "primary", "Answer"), button("Decline", () => answer(decline))];
    const form = h(
      "form",
      { className: "question", ariaLabel: title },
      h("h3", "", title),
      ...body,
      fields?.element,
      problem,
      h("div", "actions", ...actions),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      try {
        answer(accept(fields?.readChecked()));
      } catch (thrown) {
        fill(problem, messageOf(thrown));
      }
    };
    void aborted(signal).then(() => {
      form.remove();
      resolve(WITHDRAWN);
    });
    parent.append(form);
    form.querySelector<HTMLElement>("input, select, textarea, a, button")?.focus();
  });
}
