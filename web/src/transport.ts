import { type Confirm, Connection, type Options } from "./connection.ts";
import { BridgeError } from "./error.ts";
import type { Message } from "./protocol.ts";

/** How long a cancelled call may still speak. The SDK never answers one, so its end is not seen. */
const LINGER = 30_000;
/** Of a tool, a prompt or a resource. */
const CALLS = /call|get|read/;
/** What the bridge gives to the only agent that is calling, if it names no call. */
const FOR_ONE_AGENT = /sampling|elicitation\/create|roots|message/;

/**
 * A `Transport` for the official TypeScript SDK: `await server.connect(new BridgeTransport({ name }))`.
 * It reconnects by itself. The server sees one connection, on which a dropped socket cancels the calls.
 */
export class BridgeTransport extends Connection {
  // biome-ignore lint/suspicious/noExplicitAny: each version of the SDK has its own type of message
  onmessage?: (message: any) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  readonly #confirm: Confirm | undefined;
  #cancelledAt = 0;
  /** Until then a call of an earlier socket may speak, and the bridge would take that for a call of this one. */
  #doubtUntil = 0;

  constructor(options: Options) {
    super(options);
    this.#confirm = options.confirm;
    this.addEventListener("statechange", () => {
      this.#doubtUntil = this.#cancelledAt + LINGER;
      if (this.state !== "stopped") return;
      if (this.error) this.onerror?.(this.error);
      this.onclose?.();
    });
  }

  /** Starts to dial, and does not wait for the bridge. The SDK calls it. */
  async start(): Promise<void> {
    this.dial();
  }

  async send(message: object, options?: { relatedRequestId?: string | number }): Promise<void> {
    const { id, method = "" }: Message = message;
    const related = options?.relatedRequestId;
    if (related || Date.now() > this.#doubtUntil || !FOR_ONE_AGENT.test(method)) this.write(message, related);
    else if (id !== undefined) throw new BridgeError("ambiguous_caller", "This may be for a call that was lost.");
  }

  /** @internal */
  protected async receive(message: Message, signal?: AbortSignal): Promise<void> {
    if (signal && CALLS.test(message.method as string)) {
      signal.onabort = () => {
        this.#cancelledAt = Date.now();
      };
    }
    if (signal && this.#confirm && message.method === "tools/call") {
      const result = await this.refusal(this.#confirm, message, message.params?.arguments ?? {}, signal);
      if (result || signal.aborted) return this.write({ id: message.id, result: result ?? { content: [] } });
    }
    this.onmessage?.({ jsonrpc: "2.0", ...message });
  }
}
