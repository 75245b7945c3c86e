import type { Json } from "../src/protocol.ts";
import { type Agent, agentOf, type Reply } from "./agent.ts";
import { failure, messages, rawResponse, toolResult } from "./content.ts";
import { badge, button, type Child, duration, fill, h, setText } from "./dom.ts";
import type { Job } from "./job.ts";
import { asObject, asText } from "./json.ts";
import { ask } from "./question.ts";
import { compact, sourceAt, Verbatim } from "./source.ts";
import { callAsTask, servingTasks } from "./tasks.ts";

const MAX_LOGS = 200;
const MAX_LOG_TEXT = 2000;

let lastProgressToken = 0;

/** Sends one request with this _meta. It may report the states of a task. */
type Send = (agent: Agent, _meta: Json, reportTask: (task: Json) => void) => Promise<Reply>;

export function callTool(job: Job): Promise<void> {
  const { name, definition } = job.offer;
  const send: Send = (agent, _meta, reportTask) => {
    const params = { name, arguments: new Verbatim(job.arguments), _meta };
    return asObject(definition?.execution).taskSupport === "required"
      ? callAsTask(agent, params, job.control.signal, reportTask)
      : agent.request("tools/call", params, job.control.signal);
  };
  return run(job, send, toolResult);
}

export function getPrompt(job: Job): Promise<void> {
  const params = { name: job.offer.name, arguments: new Verbatim(job.arguments) };
  return run(job, (agent, _meta) => agent.request("prompts/get", { ...params, _meta }, job.control.signal), messages);
}

/** Makes a request, and shows in the job's output how it goes. It resolves when the request is over. */
export async function run(job: Job, send: Send, draw: (reply: Reply) => Child[]): Promise<void> {
  const { output, control } = job;
  const cancel = button("Cancel", () => control.abort(), "small");
  const status = h("div", { className: "status", role: "status" }, badge("Running", "busy"), cancel);
  const [bar, count, step] = [h("progress", { ariaLabel: "Progress" }), h("span", "done"), h("span", "muted")];
  const progress = h("div", "progress", bar, count, step);
  const logs = h("ol", { className: "logs", tabIndex: 0, ariaLabel: "Logs" });
  fill(output, status, progress, logs);

  const progressToken = ++lastProgressToken;
  const showProgress = ({ progress, total, message }: Json) => {
    if (typeof progress !== "number") return;
    const hasTotal = typeof total === "number" && total > 0;
    if (hasTotal) bar.value = progress / total;
    else bar.removeAttribute("value");
    setText(count, hasTotal ? `${progress} of ${total}` : String(progress));
    setText(step, asText(message));
  };
  const showTask = ({ status, statusMessage }: Json) =>
    setText(step, [`Task ${asText(status).replace("_", " ")}`, asText(statusMessage)].filter(Boolean).join(": "));
  const showLog = ({ level, data }: Json, source: string) => {
    const text = asText(data) || compact(sourceAt(source, "params", "data") ?? "");
    logs.append(h("li", "", h("span", "muted", `${asText(level)} `), text.slice(0, MAX_LOG_TEXT)));
    if (logs.childElementCount > MAX_LOGS) logs.firstElementChild?.remove();
  };
  const notified = (method: string, params: Json, source: string) => {
    if (method === "notifications/progress" && params.progressToken === progressToken) showProgress(params);
    if (method === "notifications/tasks/status") showTask(params);
    if (method === "notifications/message") showLog(params, source);
  };
  const over = new AbortController();
  const asked = servingTasks((method, params, withdrawn) =>
    ask(output, method, params, AbortSignal.any([withdrawn, over.signal])),
  );

  const agent = agentOf(job.host, job.session);
  agent.listen({ notified, asked }, job.shown); // A host may go on logging after its answer.
  let started = performance.now();
  void agent.opened.then(() => {
    started = performance.now();
  });
  const reply = await send(agent, { progressToken }, showTask);
  over.abort();

  if (document.activeElement === cancel) output.focus();
  progress.remove();
  const failed = reply.error ? "Failed" : asObject(reply.result).isError === true && "Tool error";
  const took = duration(performance.now() - started);
  fill(status, badge(failed || "Done", failed ? "bad" : "good"), h("span", "muted", took));
  logs.after(h("div", "result", ...(reply.error ? failure(reply) : draw(reply))), rawResponse(reply));
}
