// Tasks of MCP 2025-11-25, in both directions: a tool that must be called as one, and a question that a host asks as one.
import type { Json } from "../src/protocol.ts";
import { type Agent, type Answer, CANCELLED, type Listener, pause, type Reply } from "./agent.ts";
import { asObject, asText } from "./json.ts";

const POLL_MS = { least: 250, usual: 1000, most: 10_000 };
/** How many questions a host may ask as tasks during one call. */
const MAX_TASKS = 100;

const INVALID_PARAMS = -32602;

/** Calls a tool as a task, reports each status of that, and returns its result. Aborting cancels the task. */
export async function callAsTask(agent: Agent, params: Json, signal: AbortSignal, report: (task: Json) => void) {
  const created = await agent.request("tools/call", { ...params, task: {} }, signal);
  let task = asObject(asObject(created.result).task);
  const { taskId } = task;
  if (!taskId) return created;

  const cancel = () => void agent.request("tasks/cancel", { taskId });
  signal.addEventListener("abort", cancel);
  let reply: Reply | undefined;
  while (!reply) {
    report(task);
    // The host's questions come while the result is waited for. The bridge ends a long wait, but not the task.
    if (task.status !== "working") {
      const result = await agent.request("tasks/result", { taskId }, signal);
      const isStillRunning = task.status === "input_required" && asObject(result.error?.data).reason === "timeout";
      if (!isStillRunning) {
        reply = result;
        break;
      }
    }
    await pause(Math.min(Math.max(Number(task.pollInterval) || POLL_MS.usual, POLL_MS.least), POLL_MS.most), signal);
    const polled = await agent.request("tasks/get", { taskId }, signal);
    if (polled.error) reply = polled;
    task = asObject(polled.result);
  }
  signal.removeEventListener("abort", cancel);
  // A task that failed may have no result, and then only its status says why.
  const why = task.status !== "input_required" && task.status !== "completed" && asText(task.statusMessage);
  if (!reply.error || reply === CANCELLED || !why) return reply;
  return { ...reply, error: { ...reply.error, message: `${why} (${reply.error.message})` } };
}

type Ask = NonNullable<Listener["asked"]>;

interface Task {
  state: { taskId: string; status: string; createdAt: string; lastUpdatedAt: string; ttl: null; pollInterval: number };
  answer: Promise<Answer>;
  withdraw: AbortController;
}

/** Wraps ask, so that a question which is asked as a task is acknowledged at once, and its answer can be polled for. */
export function servingTasks(ask: Ask): Ask {
  const tasks = new Map<unknown, Task>();

  const end = ({ state }: Task, status: string) => {
    if (state.status === "input_required") Object.assign(state, { status, lastUpdatedAt: new Date().toISOString() });
  };
  const start = (method: string, params: Json): Answer => {
    if (tasks.size >= MAX_TASKS) return { error: { code: -32603, message: `A call may start ${MAX_TASKS} tasks.` } };
    const [now, withdraw] = [new Date().toISOString(), new AbortController()];
    const taskId = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const times = { createdAt: now, lastUpdatedAt: now, ttl: null, pollInterval: POLL_MS.usual };
    const state = { taskId, status: "input_required", ...times };
    const task = { state, withdraw, answer: ask(method, params, withdraw.signal) };
    tasks.set(taskId, task);
    void task.answer.then(({ error }) => end(task, error ? "failed" : "completed"));
    return { result: { task: state } };
  };

  return async (method, params, signal) => {
    if (!["tasks/get", "tasks/result", "tasks/cancel"].includes(method)) {
      return params.task ? start(method, params) : ask(method, params, signal);
    }
    const task = tasks.get(params.taskId);
    if (!task) return { error: { code: INVALID_PARAMS, message: "The console has no such task." } };
    if (method === "tasks/result") {
      const { result, error } = await task.answer;
      const _meta = { "io.modelcontextprotocol/related-task": { taskId: task.state.taskId } };
      return error ? { error } : { result: { ...asObject(result), _meta } };
    }
    if (method === "tasks/cancel") {
      if (task.state.status !== "input_required") return { error: { code: INVALID_PARAMS, message: "It has ended." } };
      end(task, "cancelled");
      task.withdraw.abort();
    }
    return { result: task.state };
  };
}
