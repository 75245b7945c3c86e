import { EventEmitter, on } from "node:events";
import { McpServer } from "@modelcontextprotocol/server";
import { EventsExtension } from "@modelcontextprotocol/server/ext/events";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Page, WebSocketRoute } from "@playwright/test";
import type { Emitter } from "mcpbridge";
import { z } from "zod";
import { BridgeTransport } from "../dist/mcpbridge.js";
import type { Bridge } from "./bridge.ts";
import { expect, reaches, test, visit } from "./fixtures.ts";
import { type Loose, SESSION, subscribe } from "./subscriber.ts";

declare global {
  var tick: Emitter;
}

const SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId";
const numbered = (...numbers: number[]) => numbers.map((n) => ({ n }));
const emit = (page: Page, ...all: Loose[]) => page.evaluate((all) => all.forEach(tick.emit), all);

/** Has a loaded page attach as app, with the event type tick. */
const declare = (page: Page, bridge: Pick<Bridge, "url" | "token">, replay?: number) =>
  page.evaluate(
    ([bridge, token, replay]) => {
      globalThis.host = library.connect({ name: "app", bridge, token });
      globalThis.tick = host.event({ name: "tick", replay });
      return host.attached();
    },
    [bridge.url, bridge.token, replay] as const,
  );

/** Plays the bridge to a page whose clock stands still, for what a real one never asks or does not show. */
async function byHand(page: Page, site: string, replay?: number) {
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  const inbox = new EventEmitter();
  const messages = on(inbox, "message");
  let socket: WebSocketRoute;
  let held: object[] | undefined;
  const send = (message: object) => socket.send(JSON.stringify(message));
  await page.routeWebSocket(/attach/, (route) => {
    socket = route;
    route.onMessage((frame) => {
      const message = JSON.parse(String(frame));
      if (message.method === "ping") held?.push({ id: message.id, result: {} }) ?? send({ id: message.id, result: {} });
      else if (message.method?.endsWith("/claim")) send({ method: "notifications/mcpbridge/attached" });
      else inbox.emit("message", message);
    });
  });
  await declare(await visit(page, site), { url: site, token: "t" }, replay);
  const next = async (): Promise<Loose> => (await messages.next()).value[0];
  const ask = (method: string, params: Loose = {}, id = 1) => {
    send({ id, method, params: { name: "tick", ...params } });
    return next();
  };
  const stall = () => {
    const answers: object[] = [];
    held = answers;
    return () => {
      held = undefined;
      answers.forEach(send);
    };
  };
  return { send, next, ask, stall };
}

test("a page's events reach the agents whose arguments and session they fit", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site);
  await declare(await visit(page, site), bridge);
  const all = await subscribe(bridge, { name: "app.tick" }, "a");
  const some = await subscribe(bridge, { name: "app.tick", arguments: { at: { x: 1, y: 2 } } }, "b");
  const at = { y: 2, x: 1 };
  await page.evaluate((at) => {
    const data = { n: 1 };
    tick.emit(data);
    data.n = 0;
    tick.emitTo("a", { n: 2, at });
    tick.emitTo("b", { n: 3, at });
    tick.emit({ n: 4, at });
  }, at);
  expect(await all.take(3)).toEqual([{ n: 1 }, { n: 2, at }, { n: 4, at }]);
  expect(await some.take(2)).toEqual([3, 4].map((n) => ({ n, at })));
  await page.evaluate(() => tick.remove());
  expect(await all.take(1)).toEqual([-32023]);
});

test("a type may come late, with typed schemas and a match of its own", async ({ bridge, attach }) => {
  const host = attach({ name: "app", sessions: ["a", "b"] });
  await host.attached();
  const sized = host.event({
    name: "sized",
    inputSchema: z.object({ least: z.number().default(10) }),
    payloadSchema: z.object({ n: z.number() }),
    match({ least }, { n }) {
      if (n === 13) throw new Error("Unlucky.");
      return n >= least;
    },
  });
  await host.attached();
  await expect(subscribe(bridge, { name: "app.sized", arguments: { least: "x" } }, "a")).rejects.toThrow("-32602");
  const stream = await subscribe(bridge, { name: "app.sized" }, "a");
  sized.emit({ n: 9 });
  sized.emitTo("b", { n: 10 });
  sized.emitTo("a", { n: 11 });
  // @ts-expect-error: the schema gives the data its type
  sized.emit({ n: "12" });
  expect(await stream.take(2)).toEqual([{ n: 11 }, "event_refused"]);
  numbered(12, 13, 14).forEach(sized.emit);
  expect(await stream.take(3)).toEqual([{ n: 12 }, "truncated", { n: 14 }]);
});

test("what is emitted just before the host closes arrives", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  const tick = host.event({ name: "tick" });
  await host.attached();
  const stream = await subscribe(bridge, { name: "app.tick" });
  const all = Array.from({ length: 2500 }, (_, n) => ({ n }));
  all.forEach(tick.emit);
  await host.close();
  expect(await stream.take(all.length)).toEqual(all);
});

test("what cannot be emitted throws, and says why", async ({ attach }) => {
  const host = attach({ name: "app" });
  expect(() => host.event({ name: "" })).toThrow("needs a name");
  expect(() => host.event({ name: "a", replay: 0 })).toThrow("replay must be at least 1");
  expect(() => host.event({ name: "a", payloadSchema: { type: "string" } })).toThrow("must describe an object");
  const first = host.event({ name: "a" });
  for (const data of [undefined, null, [], new Date(), { text: "é".repeat(255 << 9) }]) {
    expect(() => first.emit(data as never)).toThrow("a JSON object of at most 255 KiB");
  }
  for (const session of ["", "a\n", undefined])
    expect(() => first.emitTo(session as never, {})).toThrow("A session is");
  const second = host.event({ name: "a" });
  first.remove();
  expect(() => first.emit({})).toThrow("was removed");
  expect(() => second.emit({})).not.toThrow();
});

test("a restarted bridge gets what it missed, or a gap for what has left the buffer", async ({
  bridge,
  site,
  page,
}) => {
  await bridge.start("--allow-origin", site);
  await declare(await visit(page, site), bridge, 3);
  let stream = await subscribe(bridge, { name: "app.tick" });
  await emit(page, { n: 1 });
  await stream.take(1);
  const meanwhile = async (...numbers: number[]) => {
    await bridge.stop();
    await reaches(page, "reconnecting");
    await emit(page, ...numbered(...numbers));
    await bridge.start("--allow-origin", site);
    await reaches(page, "attached");
    stream = await subscribe(bridge, { name: "app.tick", cursor: stream.last().cursor });
  };
  await meanwhile(2, 3, 4);
  expect(await stream.take(3)).toEqual(numbered(2, 3, 4));
  await meanwhile(5, 6, 7, 8);
  expect(await stream.take(4)).toEqual(["truncated", ...numbered(6, 7, 8)]);
});

test("a reload leaves a gap, and its events are not taken for duplicates", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site);
  await declare(await visit(page, site), bridge);
  const stream = await subscribe(bridge, { name: "app.tick" });
  await emit(page, { n: 1 });
  expect(await stream.take(1)).toEqual([{ n: 1 }]);
  await page.reload();
  await page.getByText("Loaded").waitFor();
  await declare(page, bridge);
  await emit(page, ...numbered(2, 3));
  expect(await stream.take(3)).toEqual(["truncated", ...numbered(2, 3)]);
});

test("a poll pages through the buffer, and says when it has skipped", async ({ site, page }) => {
  const { ask } = await byHand(page, site, 5);
  const poll = async (params: Loose) => {
    const { events, truncated, hasMore, cursor } = (await ask("events/poll", params)).result;
    return { cursor, got: [events.map((event: Loose) => event.data.n), truncated, hasMore] };
  };
  await emit(page, { n: 0 });
  const { cursor, got } = await poll({});
  expect(got).toEqual([[], false, false]);
  await emit(page, ...numbered(1, 2, 3));
  const first = await poll({ cursor, maxEvents: 2 });
  expect(first.got).toEqual([[1, 2], false, true]);
  expect((await poll({ cursor: first.cursor, maxEvents: 2 })).got).toEqual([[3], false, false]);

  await page.clock.runFor(5000);
  await page.evaluate(() => tick.emitTo("a", { n: 4 }));
  await emit(page, { n: 5 });
  expect((await poll({ cursor, maxAgeMs: 1000 })).got).toEqual([[4, 5], true, false]);
  expect((await poll({ cursor, _meta: { [SESSION]: "b" } })).got).toEqual([[1, 2, 3, 5], false, false]);
  await emit(page, { n: 6 });
  for (const stale of [cursor, "", "other.3", `${cursor}00`, `${cursor}.5`]) {
    expect((await poll({ cursor: stale })).got).toEqual([[2, 3, 4, 5, 6], true, false]);
  }
  expect((await ask("events/poll", { cursor: 7 })).error.code).toBe(-32602);
  expect((await ask("events/poll", { name: "tock" })).error).toMatchObject({ code: -32023, data: { kind: "event" } });
});

test("a buffer holds 64 MiB, and a page about 1 MiB", async ({ site, page }) => {
  const { ask } = await byHand(page, site);
  const { cursor } = (await ask("events/poll")).result;
  await page.evaluate(() => {
    for (let n = 100; n < 400; n++) tick.emit({ n, text: "x".repeat((255 << 10) - '{"n":100,"text":""}'.length) });
  });
  const { events, truncated, hasMore } = (await ask("events/poll", { cursor })).result;
  expect([events.map((event: Loose) => event.data.n), truncated, hasMore]).toEqual([
    [143, 144, 145, 146, 147],
    true,
    true,
  ]);
});

test("a stream beats by its timer, and by the bridge's pings while timers stand still", async ({ site, page }) => {
  const { ask, next, send } = await byHand(page, site);
  const _meta = { [SUBSCRIPTION]: 7 };
  const active = await ask("events/stream", { heartbeatMs: 1, arguments: { n: 1 } }, 7);
  expect(active.params).toEqual({ cursor: expect.any(String), truncated: false, heartbeatMs: 1000, _meta });
  await emit(page, { n: 2 });
  expect(await ask("ping")).toMatchObject({ id: 1, result: {} });
  const beat = await next();
  expect(beat).toMatchObject({ method: "notifications/events/heartbeat", params: { _meta } });
  expect(beat.params.cursor).not.toBe(active.params.cursor);
  await page.clock.runFor(1000);
  expect(await next()).toEqual(beat);
  send({ method: "notifications/cancelled", params: { requestId: 7 } });
  expect(await next()).toMatchObject({ id: 7, result: { _meta } });
  await emit(page, { n: 1 });
  await page.clock.runFor(2000);
  expect(await ask("ping")).toMatchObject({ id: 1 });
});

test("a bridge that stops reading is sent no more, and then gets a gap", async ({ site, page }) => {
  const { ask, next, stall } = await byHand(page, site, 2);
  await ask("events/stream");
  const resume = stall();
  await emit(page, { n: 1 });
  expect((await next()).params.data).toEqual({ n: 1 });
  for (const n of [2, 3, 4]) await emit(page, { n });
  expect(await ask("ping", {}, 2)).toMatchObject({ id: 2 });
  resume();
  expect([await next(), await next(), await next()].map(({ params }) => params.data ?? params.truncated)).toEqual([
    true,
    ...numbered(3, 4),
  ]);
});

test("the events of an SDK server pass through the transport, across a restart", async ({ bridge }) => {
  const events = new EventsExtension();
  const said = events.registerEvent("said", { emitOnly: true, payloadSchema: z.object({ n: z.number() }) });
  const make = () => new McpServer({ name: "sdk", version: "1" }, { extensions: [events] });
  const transport = new BridgeTransport({ name: "sdk", bridge: bridge.url, token: bridge.token });
  const server = serveStdio(make, { transport, legacy: "reject" });
  try {
    await transport.attached();
    const stream = await subscribe(bridge, { name: "sdk.said" });
    await said.emit({ data: { n: 1 } });
    expect(await stream.take(1)).toEqual([{ n: 1 }]);

    await bridge.start();
    await transport.attached();
    const again = await subscribe(bridge, { name: "sdk.said", cursor: stream.last().cursor });
    await said.emit({ data: { n: 2 } });
    expect(await again.take(1)).toEqual([{ n: 2 }]);
  } finally {
    await server.close();
  }
});
