// What the console does with each kind of thing that a host offers.
import type { Json } from "../src/protocol.ts";
import type { Job, Kind, Offer } from "./job.ts";
import { asList, asObject, asText } from "./json.ts";
import { followResource, readResource } from "./resource.ts";
import { callTool, getPrompt } from "./run.ts";
import { variablesOf } from "./uritemplate.ts";
import { watch } from "./watch.ts";

export interface Action {
  verb: string;
  /** Resolves when the job is over. */
  start(job: Job): Promise<void>;
}

interface Handling {
  label: string;
  /** Comes before its name on /mcp. */
  known?: string;
  /** Names the region that shows what comes back. */
  output: string;
  action: Action;
  /** Returns the schema of its arguments. */
  schema(offer: Offer): Json;
  /** Returns how completion/complete refers to it. */
  reference?(offer: Offer): Json;
}

/** The arguments of a prompt and the variables of a template are all text. */
function schemaOfTexts(all: Json[]): Json {
  const properties = all.map(({ name, title, description }) => [asText(name), { type: "string", title, description }]);
  const required = all.filter((each) => each.required === true).map(({ name }) => name);
  return { properties: Object.fromEntries(properties), required };
}

const inputSchema = ({ definition }: Offer) => asObject(definition?.inputSchema);
const read = { verb: "Read", start: readResource };

export const kinds: Record<Kind, Handling> = {
  tool: {
    label: "Tool",
    known: "Agents call it as ",
    output: "Result",
    action: { verb: "Call tool", start: callTool },
    schema: inputSchema,
  },
  event: {
    label: "Event type",
    known: "Agents subscribe to it as ",
    output: "Events",
    action: { verb: "Watch", start: watch },
    schema: inputSchema,
  },
  resource: { label: "Resource", output: "Contents", action: read, schema: () => ({}) },
  template: {
    label: "Resource template",
    output: "Contents",
    action: read,
    schema: ({ name }) => schemaOfTexts(variablesOf(name)),
    reference: ({ name }) => ({ type: "ref/resource", uri: name }),
  },
  prompt: {
    label: "Prompt",
    output: "Messages",
    action: { verb: "Get prompt", start: getPrompt },
    schema: ({ definition }) => schemaOfTexts(asList(definition?.arguments).map(asObject)),
    reference: ({ name }) => ({ type: "ref/prompt", name }),
  },
};

export const subscription: Action = { verb: "Subscribe", start: followResource };

export const canSubscribe = ({ kind, capabilities }: Offer) =>
  kinds[kind].action === read && asObject(capabilities?.resources).subscribe === true;
