// What a row of Calls opens into: the error, who called, which instance got the call and why, and where the time went.
import { type Child, clock, duration, facts, h, plural, pre } from "./dom.ts";
import type { Call } from "./feed.ts";

/** The host name of the bridge's own tools. */
const OWN_NAME = "bridge";

const note = (text: Child) => text && h("span", "muted note", text);

/** Splits a call's time into its stages. The last stage of a running call has no length yet. */
function stagesOf(call: Call): { name: string; millis?: number }[] {
  const ends: [string, number][] = [];
  if (call.instance) ends.push(["Finding a host", call.routedMillis ?? 0]);
  if (call.sent) ends.push(["Checks in the bridge", call.sentMillis ?? 0]);
  const stages = ends.map(([name, end], i) => ({ name, millis: end - (ends[i - 1]?.[1] ?? 0) }));
  const running = call.outcome === "running";
  let name = running && call.host !== OWN_NAME ? "Finding a host" : "In the bridge";
  if (call.instance) name = call.sent ? "At the host, and on the way" : "Checks in the bridge";
  return [...stages, running ? { name } : { name, millis: call.millis - (ends.at(-1)?.[1] ?? 0) }];
}

function timing(call: Call): HTMLElement {
  const stages = stagesOf(call).map(({ name, millis }) => {
    const bar = h("span", "bar");
    bar.style.width = `${call.millis ? (100 * (millis ?? 0)) / call.millis : 0}%`;
    const length = millis === undefined ? "still running" : duration(millis);
    return h("li", "", h("span", "", name), h("span", "length", length), h("div", "", bar));
  });
  const asked = `The host put ${plural(call.questions ?? 0, "question")} to the agent, and the wait counts as its time.`;
  return h("div", "", h("ol", "stages", ...stages), !!call.questions && h("p", "muted", asked));
}

function instanceOf({ instance, host, outcome }: Call): Child {
  if (host === OWN_NAME) return "None: this tool is the bridge's own.";
  if (!instance) return outcome === "running" ? "None yet." : "None: the call reached no host.";
  const { id, title, location, node } = instance;
  const where = [title, location && `at ${location}`, node && `on node ${node}`].filter(Boolean).join(", ");
  return h("span", "", h("code", "", id), " ", note(where));
}

/** Hidden stands in the place of a host's error that is not shown. */
export function callDetail(call: Call, hidden: Child): HTMLElement {
  const said = call.message ?? call.hostError;
  const speaker = call.message ? "the bridge" : call.outcome === "tool_error" ? "the tool" : "the host";
  const source = `From ${speaker}${call.code ? `, with the code ${call.code}` : ""}`;
  return facts(
    ["Error", said ? h("div", "", pre(said), h("p", "hint", source)) : hidden],
    ["Arguments", call.arguments && pre(call.arguments)],
    ["Conversation", call.session && h("code", "", call.session)],
    ["Agent", call.agent],
    ["User", call.user],
    ["Arrived", h("span", "", clock(call.started), call.node && `, on node ${call.node}`)],
    ["Instance", instanceOf(call)],
    ["Why this host", call.why],
    ["Time", timing(call)],
  );
}
