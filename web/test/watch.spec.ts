import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { z } from "zod";
import { expect, test, visit } from "./fixtures.ts";

const output = (admin: Page) => admin.getByRole("region", { name: "Events" });
const lines = (admin: Page) => output(admin).getByRole("listitem");
const choose = (admin: Page, name: string) => admin.getByRole("button", { name: `${name} event` }).press("Enter");

async function start(admin: Page) {
  await admin.getByRole("button", { name: "Watch", exact: true }).press("Enter");
  await expect(output(admin).getByRole("status")).toHaveText("Watching");
}

test("the console shows events as text, with gaps and the end, in any theme and width", async ({ admin, attach }) => {
  const host = attach({ name: "files" });
  host.tool({ name: "saved", description: "A tool of the same name." }, () => "");
  host.event({ name: "broken", inputSchema: { $ref: "other.json" } });
  const saved = host.event({
    name: "saved",
    description: "A file was saved.",
    inputSchema: z.object({ dir: z.string().optional() }),
    payloadSchema: z.object({ dir: z.string(), path: z.string() }),
  });
  await expect(admin.locator(".withheld")).toContainText(/broken.*event.*withheld.*inputSchema/);
  await expect(admin.getByText("1 tool and 1 event type on 1 host")).toBeVisible();
  await choose(admin, "saved");
  await expect(admin.getByText("Agents subscribe to it as files.saved")).toBeVisible();
  await admin.getByLabel("dir").fill("src");
  await start(admin);

  saved.emit({ dir: "src", path: "<img src=x onerror=alert(1)>\u202egpj.exe" });
  saved.emit({ dir: "doc", path: "unwanted" });
  saved.emit({ dir: "src", path: 7 as never });
  saved.emit({ dir: "src", path: "x".repeat(9000) });
  await expect(lines(admin)).toHaveText([
    /x… and 7023 more characters$/,
    /Gap: event refused.*did not fit its schema. Events may be missing from [\d:]+ until [\d:]+\.$/,
    /"<img src=x onerror=alert\(1\)>\\u\{202e\}gpj.exe"/,
  ]);
  await expect(output(admin).locator("img")).toHaveCount(0);
  saved.remove();
  await expect(output(admin)).toContainText(/Ended2 events1 gap.*-32023/);

  await admin.setViewportSize({ width: 360, height: 700 });
  for (const colorScheme of ["light", "dark"] as const) {
    await admin.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page: admin }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
    expect(await admin.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  }
});

test("a watch outlives a restart, and a flood of events does not hide a gap", async ({ bridge, admin, attach }) => {
  const tick = attach({ name: "app", sessions: ["a"] }).event({ name: "tick", replay: 300 });
  await choose(admin, "tick");
  await start(admin);
  tick.emitTo("a", { n: 0 });
  await expect(lines(admin)).toHaveCount(1);
  await bridge.stop();
  await expect(output(admin).getByRole("status")).toHaveText("Reconnecting");
  for (let n = 1; n <= 400; n++) tick.emit({ n });
  await bridge.start();
  await expect(output(admin)).toContainText("301 events, the last 200 shown");
  await expect(lines(admin)).toHaveCount(201);
  await expect(lines(admin).first()).toContainText('{"n":400}');
  await expect(lines(admin).last()).toContainText("Gap: truncated");
  await admin.getByRole("button", { name: "Stop" }).press("Enter");
  await expect(output(admin).getByRole("status")).toHaveText("Stopped");
  await expect(output(admin)).toBeFocused();
});

test("a recoverable error is shown, and the watch goes on", async ({ bridge, site, page, admin }) => {
  await bridge.start("--allow-origin", site);
  await page.routeWebSocket(/attach/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((frame) => {
      const { params } = JSON.parse(String(frame));
      const error = { code: -32603, message: "the host's own words" };
      const failure = { jsonrpc: "2.0", method: "notifications/events/error", params: { error, _meta: params?._meta } };
      server.send(params?.data?.fail ? JSON.stringify(failure) : frame);
    });
  });
  await visit(page, site, { name: "app", bridge: bridge.url, token: bridge.token });
  const tick = await page.evaluateHandle(() => host.event({ name: "tick" }));
  await choose(admin, "tick");
  await start(admin);
  await tick.evaluate((tick) => tick.emit({ fail: true }));
  await expect(lines(admin)).toHaveText([/Error: the bridge tries again.*-32603/]);
  await tick.evaluate((tick) => tick.emit({ n: 1 }));
  await expect(lines(admin)).toHaveText([/"n":1/, /Error/]);
});

test("a watch is of the instance chosen, and goes on with a gap when that restarts", async ({ admin, attach }) => {
  const card = (instance: string) => admin.getByRole("region", { name: `Host app, instance ${instance}` });
  const older = attach({ name: "app", instance: "older" });
  const olderTick = older.event({ name: "tick" });
  await older.attached();
  const newerTick = attach({ name: "app", instance: "newer" }).event({ name: "tick" });
  await expect(card("newer")).toBeVisible();
  await card("older").getByRole("button", { name: "tick event" }).click();
  await start(admin);
  newerTick.emit({ from: "newer" });
  olderTick.emit({ from: "older" });
  await expect(lines(admin)).toHaveText([/"older"/]);

  await older.close();
  await expect(admin.getByText("This host has left.")).toBeVisible();
  newerTick.emit({ from: "newer" });
  const restartedTick = attach({ name: "app", instance: "restarted" }).event({ name: "tick" });
  await expect(lines(admin)).toHaveText([/Gap: rerouted/, /"older"/]);
  restartedTick.emit({ from: "restarted" });
  await expect(lines(admin)).toHaveText([/"restarted"/, /Gap/, /"older"/]);
});
