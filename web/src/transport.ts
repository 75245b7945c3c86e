import type { Confirm } from "./confirm.ts";
import { Connection } from "./connection.ts";
import { BridgeError } from "./error.ts";
import type { Options } from "./options.ts";
import type { Message } from "./protocol.ts";

/** How long a cancelled call may still send messages. The SDK never answers such a call, so its end is not seen. */
const CANCEL_GRACE_MS = 30_000;
/** The methods that call a tool, get a prompt or read a resource. */
const CALL_METHODS = /call|get|read/;
/** The messages that the bridge gives to the only agent that is calling, if they name no call. */
const METHODS_FOR_ONE_AGENT = /sampling|elicitation\/create|roots|message/;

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
  /** Aborted when the server's tools change. The server does not say which did, so every open question ends. */
  #toolsChange = new AbortController();
  /** The titles of the tools in the server's lists, by name. */
  readonly #titles = new Map<unknown, string | undefined>();
  #cancelledAt = 0;
  /** Until this time a call of an earlier socket may send a message, which would pass for one of a later call. */
  #ambiguousUntil = 0;

  constructor(options: Options) {
    super(options);
    this.#confirm = options.confirm;
    this.addEventListener("statechange", () => {
      this.#ambiguousUntil = this.#cancelledAt + CANCEL_GRACE_MS;
      if (this.state !== "stopped") return;
      if (this.error) this.onerror?.(this.error);
      this.onclose?.();
    });
  }

  /** Starts to dial, and does not wait for the bridge. The SDK calls it. */
  async start(): Promise<void> {
    this.dialer.start();
  }

  async send(message: object, options?: { relatedRequestId?: string | number }): Promise<void> {
    const { id, method = "", result }: Message = message;
    if (method === "notifications/tools/list_changed") {
      this.#toolsChange.abort();
      this.#toolsChange = new AbortController();
    }
    const tools = (result as { tools?: { name: string; title?: string }[] } | undefined)?.tools;
    if (Array.isArray(tools)) {
      for (const tool of tools) this.#titles.set(tool?.name, tool?.title);
    }
    const related = options?.relatedRequestId;
    const isAmbiguous = !related && Date.now() <= this.#ambiguousUntil && METHODS_FOR_ONE_AGENT.test(method);
    if (!isAmbiguous) this.write(message, related);
    else if (id !== undefined) throw new BridgeError("ambiguous_caller", "This may be for a call that was lost.");
  }

  /** @internal */
  protected async receive(message: Message, signal?: AbortSignal): Promise<void> {
    const { id, method, params } = message;
    if (signal && CALL_METHODS.test(method as string)) {
      signal.onabort = () => {
        this.#cancelledAt = Date.now();
      };
    }
    if (signal && this.#confirm && method === "tools/call") {
      const refusal = await this.askConsent(message, signal, {
        confirm: this.#confirm,
        title: this.#titles.get(params?.name),
        args: params?.arguments ?? {},
        removed: this.#toolsChange.signal,
      });
      if (refusal || signal.aborted) return this.write({ id, result: refusal ?? { content: [] } });
    }
    this.onmessage?.({ jsonrpc: "2.0", ...message });
  }
}
