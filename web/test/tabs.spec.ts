import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { expect, reaches, test, visit } from "./fixtures.ts";

const options = (bridge: Bridge) => ({ name: "app", bridge: bridge.url, token: bridge.token });
const instanceOf = (page: Page) => page.evaluate(() => host.attached().then(() => host.instance));

/** Returns once the bridge has read all that a tab has sent, since the tab has answered a call. */
async function heardFrom(bridge: Bridge, page: Page): Promise<void> {
  const probe = await bridge.agent();
  await probe.text("bridge_use_host", { name: "app", instance: await instanceOf(page) });
  expect(await probe.text("app_which")).not.toContain("error");
}

async function turnTo(bridge: Bridge, page: Page): Promise<void> {
  await page.bringToFront();
  await page.evaluate(
    () => document.hidden && new Promise((shown) => document.addEventListener("visibilitychange", shown)),
  );
  await heardFrom(bridge, page);
}

test.beforeEach(({ bridge, site }) => bridge.start("--allow-origin", site));

test("the tab that was focused last gets the calls, unless one is pinned", async ({ bridge, site, newTab }) => {
  const first = await visit(await newTab(), site, options(bridge), "first");
  const second = await visit(await newTab(), site, options(bridge), "second");
  const [agent, pinned] = [await bridge.agent(), await bridge.agent()];
  await instanceOf(first);
  await pinned.text("bridge_use_host", { name: "app", instance: await instanceOf(second) });
  expect(await agent.text("app_which")).toBe("second");

  await turnTo(bridge, first);
  expect([await agent.text("app_which"), await pinned.text("app_which")]).toEqual(["first", "second"]);

  // Neither a reload in the background, nor the order in which tabs come back, takes the calls away.
  await second.reload();
  await second.getByText("Loaded").waitFor({ state: "attached" });
  await heardFrom(bridge, second);
  expect([await agent.text("app_which"), await pinned.text("app_which")]).toEqual(["first", "second"]);
  await bridge.stop();
  await Promise.all([reaches(first, "reconnecting"), reaches(second, "reconnecting")]);
  await second.evaluate(() => dispatchEvent(new Event("pagehide")));
  await bridge.start("--allow-origin", site);
  await instanceOf(first);
  await second.evaluate(() => dispatchEvent(new Event("pageshow")));
  await heardFrom(bridge, second);
  expect(await (await bridge.agent()).text("app_which")).toBe("first");

  await turnTo(bridge, second);
  expect(await (await bridge.agent()).text("app_which")).toBe("second");
});

test("a tab that connects again is the same host, and a duplicated tab is another", async ({
  bridge,
  site,
  page,
  context,
}) => {
  const original = await instanceOf(await visit(page, site, options(bridge)));
  const again = await page.evaluate((options) => {
    void host.close(); // as React does, which runs an effect twice
    globalThis.host = library.connect(options);
    host.tool({ name: "which" }, () => "again");
    return host.instance;
  }, options(bridge));
  expect([again, await instanceOf(page)]).toEqual([original, original]);
  const opened = context.waitForEvent("page");
  await page.evaluate(() => void open(location.href)); // which copies sessionStorage
  const copy = await opened;
  await copy.getByText("Loaded").waitFor();
  expect(await instanceOf(copy)).not.toBe(original);

  // Should two tabs have one instance all the same, the older takes a new one, and neither is dropped again.
  await visit(copy, site, { ...options(bridge), instance: original });
  await instanceOf(copy);
  await bridge.server.printed(/(host attached.*){5}/s);
  expect(await instanceOf(page)).not.toBe(original);
  await Promise.all([heardFrom(bridge, page), heardFrom(bridge, copy)]);
  expect(await instanceOf(copy)).toBe(original);
});

test("a page comes back from the back-forward cache as the same host", async ({ bridge, site, newTab }) => {
  const page = await visit(await newTab(), site, options(bridge));
  const instance = await instanceOf(page);
  await page.evaluate(() => void host.tool({ name: "kept" }, () => "in memory"));
  const agent = await bridge.agent();
  await agent.text("bridge_use_host", { name: "app", instance });
  await visit(page, site);
  await bridge.server.printed(/host left/);
  await page.evaluate(() => history.back());
  await bridge.server.printed(/host left.*host attached/s);
  expect(await agent.text("app_kept")).toBe("in memory");
});

test("a frozen tab's calls fail at once and say so, and it recovers", async ({ bridge, site, newTab }) => {
  const page = await visit(await newTab(), site, options(bridge));
  await instanceOf(page);
  await page.evaluate(() => void host.tool({ name: "hang" }, (_, { progress }) => new Promise(() => progress(0))));
  const [agent, devtools] = [await bridge.agent(), await page.context().newCDPSession(page)];
  await agent.listed("app_which", "app_hang");
  const onprogress = () => void devtools.send("Page.setWebLifecycleState", { state: "frozen" });
  await expect(agent.callTool({ name: "app_hang" }, { onprogress })).rejects.toThrow(
    /bring the tab forward.*outcome is unknown/,
  );
  expect(await agent.text("app_which")).toMatch(/^error: .*bring the tab forward$/);

  await devtools.send("Page.setWebLifecycleState", { state: "active" });
  await bridge.server.printed(/host left/);
  expect(await agent.text("app_which")).toBe("only");
});

test("a tab whose timers never fire stays attached", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site, "--keepalive", "200ms");
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  let pings = 0;
  const pinged = new Promise<void>((enough) =>
    page.on("websocket", (socket) =>
      socket.on("framereceived", ({ payload }) => payload.includes('"ping"') && ++pings === 6 && enough()),
    ),
  );
  await visit(page, site, options(bridge));
  await pinged;
  await page.clock.fastForward("10:00"); // each timer fires once, as after a sleep
  expect(await (await bridge.agent()).text("app_which")).toBe("only");
  expect(bridge.server.output).not.toContain("host left");
});

test("a socket that has died silently, as in a sleep, is replaced", async ({ bridge, site, page }) => {
  await page.clock.install();
  let sockets = 0;
  let dead = false;
  await page.routeWebSocket(/attach/, (socket) => {
    const [server, first] = [socket.connectToServer(), ++sockets === 1];
    server.onMessage((message) => (dead && first) || socket.send(message));
  });
  await instanceOf(await visit(page, site, options(bridge)));
  dead = true;
  await page.clock.runFor(61_000);
  await bridge.server.printed(/host attached.*host attached/s);
  expect([await (await bridge.agent()).text("app_which"), sockets]).toEqual(["only", 2]);
});

test("waits grow with jitter, and a socket that opens only to close does not reset them", async ({ site, page }) => {
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await visit(page, site);
  await page.evaluate(() => {
    const times: number[] = [];
    class Flapping extends EventTarget {
      onopen?: () => void;
      onclose?: (event: object) => void;
      constructor() {
        super();
        times.push(Date.now());
        sessionStorage.times = JSON.stringify(times);
        queueMicrotask(() => {
          this.onopen?.();
          this.onclose?.({ code: 1013, reason: "" });
        });
      }
      send() {}
      close() {}
    }
    library.connect({ name: "app", token: "t", WebSocket: Flapping as never });
  });
  await page.clock.runFor(300_000);
  const times: number[] = await page.evaluate(() => JSON.parse(sessionStorage.times));
  const waits = times.slice(1).map((time, i) => time - (times[i] as number));
  expect(waits.length).toBeGreaterThan(12);
  for (const [i, wait] of waits.entries()) expect(wait).toBeGreaterThanOrEqual(Math.min(250 * 2 ** i, 30_000) / 2 - 1);
  expect(Math.max(...waits)).toBeLessThanOrEqual(30_001);
  expect(new Set(waits.slice(7)).size).toBeGreaterThan(3);
});
