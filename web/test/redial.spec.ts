import { createServer } from "node:http";
import { createRequire } from "node:module";
import type { Options } from "mcpbridge";
import { expect, listen, test } from "./fixtures.ts";

/** Returns a WebSocket whose nth socket is attached or not, and then closed with a code. After those, 4401. */
function scripted(...script: [attached: boolean, code: number][]) {
  const tokens: string[] = [];
  class Socket {
    onopen?: () => void;
    onmessage?: (event: object) => void;
    onclose?: (event: object) => void;
    constructor(_: URL, protocols: string[]) {
      const [attached, code] = script[tokens.length] ?? [false, 4401];
      tokens.push(String(protocols[1]).replace("bearer.", ""));
      queueMicrotask(() => {
        this.onopen?.();
        if (attached) this.onmessage?.({ data: '{"method":"notifications/mcpbridge/attached"}' });
        this.onclose?.({ code, reason: "as scripted" });
      });
    }
    send() {}
    close() {}
  }
  return { tokens, WebSocket: Socket as never };
}

test("a token that expires in use is replaced, and one that is refused is final", async ({ attach }) => {
  const dials = async (fresh: boolean, ...script: [boolean, number][]) => {
    const { tokens, WebSocket } = scripted(...script);
    const token: Options["token"] = fresh ? async () => `t${tokens.length + 1}` : "fixed";
    const host = attach({ name: "app", token, WebSocket });
    const reasons: unknown[] = [];
    host.addEventListener("statechange", () => host.error && reasons.push(host.error.reason));
    await host.attached().catch(() => {});
    return `${tokens} ${reasons}`;
  };
  expect(await dials(true, [true, 4401], [false, 1013], [true, 4401])).toBe(
    "t1,t2,t3,t4 dropped,busy,dropped,unauthorized",
  );
  expect(await dials(true, [true, 4403])).toBe("t1 refused");
  expect(await dials(false, [true, 4401])).toBe("fixed unauthorized");
});

test("a bridge that answers 429 or 503 is tried again later", async ({ attach }) => {
  let status = 429;
  const server = createServer((_, response) => response.writeHead(status).end('{"error":{"message":"not now"}}'));
  const host = attach({ name: "app", bridge: `http://127.0.0.1:${await listen(server)}` });
  for (status of [429, 503]) {
    while (!host.error?.message.includes(`HTTP ${status}`) && host.state !== "stopped") {
      await new Promise((next) => host.addEventListener("statechange", next, { once: true }));
    }
    expect([host.state, host.error?.reason]).toEqual(["reconnecting", "busy"]);
  }
  await host.close();
  server.close().closeAllConnections();
});

test("a host with the WebSocket of the ws package can be closed while it dials", async ({ attach }) => {
  const { ws } = createRequire(import.meta.url)("playwright-core/lib/utilsBundle");
  const closed = Promise.withResolvers<number>();
  class Socket extends ws {
    constructor(url: URL, protocols: string[]) {
      super(url, protocols);
      this.on("close", closed.resolve);
      queueMicrotask(() => host.close());
    }
  }
  const host = attach({ name: "app", WebSocket: Socket as never });
  expect(await closed.promise).toBe(1006);
});
