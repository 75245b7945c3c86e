import { BridgeError } from "./error.ts";
import { CANCELLED, callerOf, type Id, type Json, type Message, PROGRESS } from "./protocol.ts";

/** What a handler knows of its call. All that it sends through this reaches the agent that called. */
export interface Context {
  /** The agent's conversation. If the agent names none, the bridge derives one. */
  session: string;
  /** The agent's workspace, if it has one. */
  location?: string;
  /** Names the credential that the agent used. */
  principal: string;
  /** Whom that credential belongs to, if anyone. */
  user?: string;
  /** What the agent calls itself. Nothing checks this. */
  agent?: string;
  /** Aborted when the agent cancels, the call times out or the socket drops. */
  signal: AbortSignal;
  /** Reports progress, which also restarts the call's timeout. */
  progress(progress: number, total?: number, message?: string): void;
  log(
    level: "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency",
    data: unknown,
  ): void;
  /** Asks the agent's user, with the params of `elicitation/create`. */
  elicit(params: { message: string; [key: string]: unknown }): Promise<{
    action: "accept" | "decline" | "cancel";
    content?: Record<string, unknown>;
  }>;
  /** Asks the agent's model, with the params of `sampling/createMessage`. */
  sample(params: { messages: readonly unknown[]; maxTokens: number; [key: string]: unknown }): Promise<{
    role: string;
    model: string;
    content: { type: string; text?: string; [key: string]: unknown };
  }>;
}

/** @internal Makes the contexts of a host's calls, and keeps track of the questions that they put to agents. */
export class Contexts {
  readonly #write: (message: Message, related?: Id) => void;
  /** What takes the answer to each open question, by the question's id. */
  readonly #questions = new Map<Id, (response: Message) => void>();
  #lastId = 0;

  constructor(write: (message: Message, related?: Id) => void) {
    this.#write = write;
  }

  create(request: Message, signal: AbortSignal): Context {
    const call = request.id;
    return {
      ...callerOf(request),
      signal,
      progress: (progress, total, message) =>
        this.#write({ method: PROGRESS, params: { progressToken: call, progress, total, message } }),
      log: (level, data) => this.#write({ method: "notifications/message", params: { level, data } }, call),
      elicit: (params) => this.#ask("elicitation/create", params, call, signal),
      sample: (params) => this.#ask("sampling/createMessage", params, call, signal),
    };
  }

  /** Takes an agent's answer to a question. */
  onAnswer(response: Message): void {
    this.#questions.get(response.id as Id)?.(response);
  }

  #ask<Answer>(method: string, params: Json, call: Id | undefined, signal: AbortSignal): Promise<Answer> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const id = ++this.#lastId;
      const withdraw = () => {
        this.#questions.delete(id);
        this.#write({ method: CANCELLED, params: { requestId: id } }, call);
        reject(signal.reason);
      };
      this.#write({ id, method, params }, call);
      signal.addEventListener("abort", withdraw);
      this.#questions.set(id, ({ result, error }) => {
        this.#questions.delete(id);
        signal.removeEventListener("abort", withdraw);
        if (error) reject(new BridgeError(error.data?.reason ?? "agent_error", error.message));
        else resolve(result as Answer);
      });
    });
  }
}
