import { mixedContent } from "./diagnose.ts";
import type { Json, Message } from "./protocol.ts";

const PULSE_MS = 15_000;
const MAX_MISSED_PULSES = 3;
const PING_ID = "pulse";
/** Any close code but 1000 has the bridge hold calls for a moment, in case the host comes back. */
const WILL_RETURN = 4000;

export interface SocketObserver {
  /** Only a socket that speaks MCP has this. Such a socket is pinged, and is ended if it stays silent. */
  onOpen?(): void;
  onMessage(message: Json): void;
  /** Called once, with the close event if there was one. */
  onEnd(wasOpen: boolean, event?: CloseEvent): void;
}

/** One WebSocket to the bridge, which lasts until it fails or signal is aborted. */
export class Socket {
  readonly #socket: WebSocket;
  /** What to call as each ping is answered. The bridge answers in order. */
  readonly #pings: ((answered: boolean) => void)[] = [];

  constructor(open: () => WebSocket, signal: AbortSignal, observer: SocketObserver) {
    try {
      this.#socket = open();
    } catch (thrown) {
      throw (thrown as Error).name === "SecurityError" ? mixedContent() : thrown;
    }
    const socket = this.#socket;
    let wasOpen = false;

    // Silence is counted in pulses and not by the clock, so that slow timers cannot end a good socket.
    let missed = 0;
    const pulse = setInterval(() => {
      if (wasOpen && !observer.onOpen) return;
      missed++;
      if (missed > MAX_MISSED_PULSES) end();
      else if (missed > 1 && wasOpen) this.flush();
    }, PULSE_MS);

    const abort = () => end();
    const end = (event?: CloseEvent) => {
      clearInterval(pulse);
      signal.removeEventListener("abort", abort);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.onerror = () => {}; // The ws package throws an error that nobody listens for.
      socket.close(WILL_RETURN);
      observer.onEnd(wasOpen, event);
      for (const settle of this.#pings.splice(0)) settle(false);
    };
    signal.addEventListener("abort", abort);
    socket.onclose = end;
    socket.onerror = () => {
      if (!wasOpen) end(); // Not every platform goes on to close a socket that did not open.
    };
    socket.onopen = () => {
      wasOpen = true;
      observer.onOpen?.();
    };
    socket.onmessage = ({ data }) => {
      missed = 0;
      const message = JSON.parse(data);
      if (message.id === PING_ID) this.#pings.shift()?.(true);
      else observer.onMessage(message);
    };
  }

  send(message: Message): void {
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  /** Waits until the bridge has read all that was sent so far. The result is false if the socket ends first. */
  flush(): Promise<boolean> {
    this.send({ id: PING_ID, method: "ping" });
    return new Promise((resolve) => this.#pings.push(resolve));
  }

  /** Tells the bridge that the host has left, and need not be waited for. */
  leave(): void {
    this.#socket.close(1000);
  }
}
