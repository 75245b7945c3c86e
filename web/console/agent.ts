import type { Id, Json, Message } from "../src/protocol.ts";
import type { Host } from "./feed.ts";
import { asObject, parse } from "./json.ts";
import { openSocket } from "./login.ts";
import { encode } from "./source.ts";

export type Answer = Pick<Message, "result" | "error">;

/** The answer to a request, with the text of its message unless the console has made it up. */
export type Reply = Answer & { source?: string };

export interface Listener {
  notified(method: string, params: Json, source: string): void;
  /** Returns the user's answer. The signal is aborted if the question is withdrawn. */
  asked?(method: string, params: Json, signal: AbortSignal): Promise<Answer>;
}

const HELLO = {
  protocolVersion: "2025-11-25",
  clientInfo: { name: "console", version: "1" },
  capabilities: {
    elicitation: { form: {}, url: {} },
    sampling: {},
    tasks: { cancel: {}, requests: { elicitation: { create: {} }, sampling: { createMessage: {} } } },
  },
};

export const WITHDRAWN: Answer = { error: { code: -32603, message: "The question was withdrawn." } };
export const UNANSWERED: Answer = { error: { code: -32601, message: "The console does not answer this method." } };
export const CANCELLED: Reply = { error: { code: 0, message: "You cancelled the request. It may have run." } };

/** Opens a socket on which the console is an agent of one instance of one host. */
export const agentSocket = ({ name, location, instance }: Host, session: string) =>
  openSocket(`console/agent?${new URLSearchParams({ name, location, instance, session })}`);

/** An MCP session of the console's with one instance of one host. */
export class Agent {
  /** Resolves with the answer to initialize. */
  readonly opened: Promise<Reply>;
  /** Is aborted when the session is over. The reason is the reply that its requests then get. */
  readonly ended: AbortSignal;
  readonly #end = new AbortController();
  readonly #socket: WebSocket;
  readonly #listeners = new Set<Listener>();
  readonly #requests = new Map<Id, (reply: Reply) => void>();
  readonly #questions = new Map<Id, AbortController>();
  #lastId = 0;
  #isOpen = false;
  #isLeaving = false;

  constructor(host: Host, session: string) {
    this.ended = this.#end.signal;
    this.#socket = agentSocket(host, session);
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = ({ reason }) =>
      this.#close(reason || "The connection to the bridge was lost. The request may have run.");
    this.opened = this.#open();
  }

  /** Sends a request once the session is open. Aborting the signal cancels it. */
  async request(method: string, params: Json, signal?: AbortSignal): Promise<Reply> {
    if (!this.#isOpen) await Promise.race(signal ? [this.opened, aborted(signal)] : [this.opened]);
    return this.#exchange(method, params, signal);
  }

  /** Passes on what the host sends of its own accord, until the signal is aborted. */
  listen(listener: Listener, until: AbortSignal): void {
    this.#listeners.add(listener);
    void aborted(until).then(() => this.#listeners.delete(listener));
  }

  /** Ends the session once its requests are answered. The last of them may be one that cancels a task. */
  leave(): void {
    this.#isLeaving = true;
    if (!this.#requests.size) this.#close("The console has left this host.");
  }

  #close(why: string): void {
    this.#end.abort({ error: { code: 0, message: why } });
    for (const question of this.#questions.values()) question.abort();
    for (const settle of this.#requests.values()) settle(this.ended.reason);
    this.#socket.close(1000);
  }

  async #open(): Promise<Reply> {
    await Promise.race([new Promise((open) => this.#socket.addEventListener("open", open)), aborted(this.ended)]);
    const reply = await this.#exchange("initialize", HELLO);
    if (reply.error) {
      this.#close(reply.error.message);
      return reply;
    }
    this.#send({ method: "notifications/initialized" });
    await this.#exchange("logging/setLevel", { level: "debug" });
    this.#isOpen = true;
    return reply;
  }

  #exchange(method: string, params: Json, signal?: AbortSignal): Promise<Reply> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve(CANCELLED);
      if (this.ended.aborted) return resolve(this.ended.reason);
      const id = ++this.#lastId;
      const settle = (reply: Reply) => {
        this.#requests.delete(id);
        signal?.removeEventListener("abort", cancel);
        resolve(reply);
        if (this.#isLeaving && !this.ended.aborted) this.leave();
      };
      const cancel = () => {
        this.#send({ method: "notifications/cancelled", params: { requestId: id } });
        settle(CANCELLED);
      };
      this.#requests.set(id, settle);
      signal?.addEventListener("abort", cancel);
      this.#send({ id, method, params });
    });
  }

  #send(message: Message): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(encode({ jsonrpc: "2.0", ...message }) ?? "");
  }

  #receive(source: string): void {
    const { id, method, params, result, error } = parse(source) as Message;
    const body = asObject(params);
    if (!method) {
      this.#requests.get(id as Id)?.({ result, error, source });
    } else if (id !== undefined) {
      void this.#answer(id, method, body);
    } else if (method === "notifications/cancelled") {
      this.#questions.get(body.requestId as Id)?.abort();
    } else {
      for (const listener of [...this.#listeners]) listener.notified(method, body, source);
    }
  }

  async #answer(id: Id, method: string, params: Json): Promise<void> {
    const question = new AbortController();
    this.#questions.set(id, question);
    question.signal.onabort = () => this.#questions.delete(id);
    const listener = [...this.#listeners].findLast(({ asked }) => asked);
    const answer = await listener?.asked?.(method, params, question.signal);
    if (this.#questions.delete(id)) this.#send({ id, ...(answer ?? UNANSWERED) });
  }
}

export const aborted = (signal: AbortSignal) =>
  new Promise<void>((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });

/** Resolves after a time, or sooner if the signal is aborted. */
export const pause = (ms: number, signal: AbortSignal) =>
  new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });

/** The open sessions, by the key of their host and then by the session that they act as. */
const agents = new Map<string, Map<string, Agent>>();

/** All requests to a host share one session, so that what one of them leaves there, such as a resource, is found by the next. */
export function agentOf(host: Host, session: string): Agent {
  const ofHost = agents.get(host.key) ?? new Map<string, Agent>();
  const known = ofHost.get(session);
  const agent = known && !known.ended.aborted ? known : new Agent(host, session);
  agents.set(host.key, ofHost.set(session, agent));
  return agent;
}

/** Ends the sessions with all hosts but those of the given keys. */
export function keepAgents(keys: string[]): void {
  for (const [key, ofHost] of agents) {
    if (keys.includes(key)) continue;
    for (const agent of ofHost.values()) agent.leave();
    agents.delete(key);
  }
}
