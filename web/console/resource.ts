import { type Agent, aborted, agentOf, pause } from "./agent.ts";
import { contents, failure } from "./content.ts";
import { badge, button, clock, fill, h, plural } from "./dom.ts";
import type { Job } from "./job.ts";
import { asObject } from "./json.ts";
import { run } from "./run.ts";
import { expand } from "./uritemplate.ts";

/** A resource is read at most this often, however many updates its host announces. */
const REREAD_MS = 250;
const RETRY_MS = 1000;

const uriOf = ({ offer, arguments: values }: Job) =>
  offer.kind === "template" ? expand(offer.name, JSON.parse(values)) : offer.name;

export function readResource(job: Job): Promise<void> {
  const uri = uriOf(job);
  return run(job, (agent, _meta) => agent.request("resources/read", { uri, _meta }, job.control.signal), contents);
}

/** Subscribes to a resource, and shows it anew after each update. It resolves when the subscription is over. */
export async function followResource(job: Job): Promise<void> {
  const { output, control } = job;
  const uri = uriOf(job);
  const stop = button("Stop", () => control.abort(), "small");
  const [state, tally, body] = [h("span", { role: "status" }), h("span", "muted"), h("div", "result")];
  const say = (text: string, tone = "") => fill(state, badge(text, tone));
  let updates = 0;

  /** Shows the resource, and again after each update, until the signal is aborted. */
  const keepShown = async (agent: Agent, signal: AbortSignal) => {
    let updated = new AbortController();
    const notified = (method: string) => {
      if (method !== "notifications/resources/updated") return;
      fill(tally, `${plural(++updates, "update")}, the last at `, clock(new Date().toISOString()));
      updated.abort();
    };
    agent.listen({ notified }, signal);
    while (!signal.aborted) {
      updated = new AbortController();
      const reply = await agent.request("resources/read", { uri }, signal);
      if (!signal.aborted) fill(body, ...(reply.error ? failure(reply) : contents(reply)));
      await pause(REREAD_MS, signal);
      await aborted(AbortSignal.any([updated.signal, signal]));
    }
  };

  say("Subscribing", "busy");
  fill(tally, "No update yet");
  fill(output, h("div", "status", state, tally, stop), body);
  let hasWorked = false;
  while (!control.signal.aborted) {
    const moved = new AbortController();
    job.onMove = () => moved.abort();
    const agent = agentOf(job.host, job.session);
    const reply = await agent.request("resources/subscribe", { uri }, control.signal);
    const isAway = agent.ended.aborted || asObject(reply.error?.data).reason === "not_connected";
    if (reply.error && !control.signal.aborted && !(hasWorked && isAway)) {
      fill(body, ...failure(reply));
      break;
    }
    if (!reply.error) {
      hasWorked = true;
      say("Subscribed", "good");
      await keepShown(agent, AbortSignal.any([control.signal, agent.ended, moved.signal]));
    }
    void agent.request("resources/unsubscribe", { uri });
    say("Reconnecting", "busy");
    await pause(RETRY_MS, AbortSignal.any([control.signal, moved.signal]));
  }

  if (document.activeElement === stop) output.focus();
  stop.remove();
  if (control.signal.aborted) say("Stopped");
  else say("Failed", "bad");
}
