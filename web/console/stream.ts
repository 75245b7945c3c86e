import type { Json, Message } from "../src/protocol.ts";
import { agentSocket } from "./agent.ts";
import type { Job } from "./job.ts";
import { asObject, asText, parse } from "./json.ts";
import { encode, Verbatim } from "./source.ts";

const PREFIX = "notifications/events/";
const STATELESS = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
  "io.modelcontextprotocol/clientInfo": { name: "console", version: "1" },
};

export interface Subscriber {
  /** Gets each notification of the stream: `active`, `event`, `heartbeat` or `error`, with its text. */
  notified(kind: string, params: Json, source: string): void;
  /** The socket has ended. Another one will go on from where it was. */
  interrupted(): void;
}

/** Follows one event type of one host as an agent would. It returns the error that ends that, or nothing if aborted. */
export function subscribe(job: Job, subscriber: Subscriber) {
  const params = { name: job.offer.name, arguments: new Verbatim(job.arguments) };
  let socket: WebSocket;
  let retry: ReturnType<typeof setTimeout> | undefined;
  let cursor: unknown = null;

  return new Promise<Json | undefined>((resolve) => {
    const hangUp = () => {
      clearTimeout(retry);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close(1000);
    };
    const finish = (error?: Json) => {
      hangUp();
      resolve(error);
    };
    const again = () => {
      hangUp();
      subscriber.interrupted();
      retry = setTimeout(dial, 500 + Math.random() * 1000);
    };
    const dial = () => {
      socket = agentSocket(job.host, job.session);
      socket.onclose = ({ code, reason }) => (code >= 4400 ? finish({ message: reason }) : again());
      socket.onopen = () => {
        const request = { id: 1, method: "events/stream", params: { ...params, cursor, _meta: STATELESS } };
        socket.send(encode({ jsonrpc: "2.0", ...request }) ?? "");
      };
      socket.onmessage = ({ data }) => {
        const message = parse(data) as Message;
        const body = asObject(message.params);
        if (message.error) return finish(asObject(message.error));
        if (!message.method) return again(); // a bridge that stops ends its streams with a result
        if (message.method === `${PREFIX}terminated`) return finish(asObject(body.error));
        if (!message.method.startsWith(PREFIX)) return;
        cursor = asText(body.cursor) || cursor;
        subscriber.notified(message.method.slice(PREFIX.length), body, data);
      };
    };
    // The new instance gets the old one's cursor, for which the bridge reports a gap.
    job.onMove = () => {
      hangUp();
      subscriber.interrupted();
      dial();
    };
    job.control.signal.onabort = () => finish();
    dial();
  });
}
