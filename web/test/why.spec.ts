// The views that say why something failed: Calls, Conversations and Refusals.
import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import type { Host } from "../dist/mcpbridge.js";
import type { Bridge } from "./bridge.ts";
import { expect, test } from "./fixtures.ts";

const DENIED = "Access denied: <b>/etc/passwd</b> is outside the allowed directories";

const go = (admin: Page, view: string) => admin.getByRole("navigation").getByRole("link", { name: view }).click();
const rows = (admin: Page) => admin.locator("tr.call:visible");
const fact = (admin: Page, name: string) => admin.locator(`.call-detail dt:text-is("${name}") + dd`);

/** Gives a host a tool that fails for one path, and otherwise says which host it is. */
async function serveFiles(host: Host, mark = "files"): Promise<Host> {
  host.tool({ name: "read" }, ({ path }) => (path === "/etc/passwd" ? Promise.reject(new Error(DENIED)) : mark));
  await host.attached();
  return host;
}

/** Checks the page with axe, light on a desktop and dark on a phone, and leaves it as it was. */
async function expectAccessible(admin: Page): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 360],
    ["light", 1280],
  ] as const) {
    await admin.emulateMedia({ colorScheme });
    await admin.setViewportSize({ width, height: 720 });
    const { violations } = await new AxeBuilder({ page: admin }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
    expect(await admin.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  }
}

async function api(bridge: Bridge, method: string, path: string, body?: object) {
  const headers = { Authorization: `Bearer ${bridge.token}` };
  const response = await fetch(`${bridge.url}/api/${path}`, { method, headers, body: body && JSON.stringify(body) });
  expect(response.status).toBe(200);
  return (await response.json()) as { id: string; token: string; path: string };
}

test("a failed call shows the tool's message, and opens into its detail", async ({ bridge, admin, attach }) => {
  await serveFiles(attach({ name: "fs", instance: "old" }));
  await serveFiles(attach({ name: "fs", instance: "new", title: "Second tab" }));
  const agent = await bridge.agent("?session=chat-1");
  await agent.text("gone_tool");
  await agent.text("fs_read", { path: "/etc/passwd" });
  await expect(rows(admin).first()).toContainText(DENIED);

  await admin.getByRole("link", { name: "fs / read" }).click();
  await expect(fact(admin, "Error")).toHaveText(`${DENIED}From the tool`);
  await expect(fact(admin, "Conversation")).toHaveText("chat-1");
  await expect(fact(admin, "Instance")).toHaveText("new Second tab");
  await expect(fact(admin, "Why this host")).toContainText("the last to attach");
  await expect(fact(admin, "Time").getByRole("listitem")).toHaveText([
    /^Finding a host[\d.]+ m?s$/,
    /^Checks in the bridge[\d.]+ m?s$/,
    /^At the host, and on the way[\d.]+ m?s$/,
  ]);
  await expectAccessible(admin);

  await admin.getByRole("button", { name: "fs / read" }).press("Enter");
  await expect(admin.getByRole("button", { name: "fs / read", expanded: false })).toBeFocused();
  await admin.keyboard.press("Tab");
  await admin.keyboard.press("Enter");
  await expect(fact(admin, "Error")).toContainText('host "gone" is not connectedFrom the bridge');
  await expect(fact(admin, "Instance")).toContainText("reached no host");

  await admin.getByRole("switch", { name: "Show errors" }).uncheck();
  await admin.reload();
  await expect(rows(admin).first()).toContainText("The message is hidden");
});

test("an open call is followed to its end, and stays when newer calls push it out", async ({
  bridge,
  admin,
  attach,
}) => {
  const host = await serveFiles(attach({ name: "fs", instance: "tab" }));
  const release = Promise.withResolvers<string>();
  host.tool({ name: "wait" }, () => release.promise);
  const agent = await bridge.agent();
  await agent.listed("fs_read", "fs_wait");
  const waiting = agent.text("fs_wait");
  await go(admin, "Calls");
  await rows(admin).getByText("running").click();
  await expect(fact(admin, "Time")).toContainText("At the host, and on the waystill running");
  release.resolve("done");
  await waiting;
  await expect(rows(admin)).toHaveText([/ok$/]);

  await Promise.all(Array.from({ length: 200 }, () => agent.text("fs_read")));
  await expect(rows(admin)).toHaveCount(201);
  await expect(fact(admin, "Instance")).toContainText("tab");
});

test("off a laptop the row says how to show errors, and that choice outlives a reload", async ({
  bridge,
  admin,
  attach,
}) => {
  await bridge.start("--public-url", "https://bridge.example");
  await admin.reload();
  await serveFiles(attach({ name: "fs" }));
  await (await bridge.agent()).text("fs_read", { path: "/etc/passwd" });
  await go(admin, "Calls");
  await expect(rows(admin)).toContainText("The message is hidden");
  expect(await admin.content()).not.toContain("Access denied");
  await expectAccessible(admin);

  await rows(admin).getByRole("button", { name: "Show errors" }).press("Enter");
  await expect(rows(admin)).toContainText(DENIED);
  await expect(admin.getByRole("button", { name: "fs / read" })).toBeFocused();
  await admin.reload();
  await expect(rows(admin)).toContainText(DENIED);
  await expect(admin.getByRole("switch", { name: "Show errors" })).toBeChecked();
});

test("calls are filtered by host, conversation and outcome", async ({ bridge, admin, attach }) => {
  await Promise.all([serveFiles(attach({ name: "fs" })), serveFiles(attach({ name: "wiki" }))]);
  const [one, two] = [await bridge.agent("?session=one"), await bridge.agent("?session=two")];
  await one.text("fs_read", { path: "/etc/passwd" });
  await one.text("wiki_read");
  await two.text("fs_read");
  await two.text("fs_missing");
  await go(admin, "Calls");
  const choose = (name: string, label: string) => admin.getByRole("combobox", { name }).selectOption({ label });
  await choose("Outcome", "Any failure");
  await expect(rows(admin)).toHaveText([/two.*unknown tool$/, /one.*tool error$/]);
  await choose("Outcome", "ok");
  await choose("Host", "fs");
  await expect(rows(admin)).toHaveText([/fs \/ read.*two.*ok$/]);
  await choose("Conversation", "one");
  await expect(admin.getByRole("heading", { name: "No call matches" })).toBeVisible();
  await one.text("fs_read");
  await expect(rows(admin)).toHaveText([/fs \/ read.*one.*ok$/]);
  await admin.getByRole("button", { name: "Clear filters" }).click();
  await expect(rows(admin)).toHaveCount(5);
});

test("a conversation is pinned to a tab, and unpinned", async ({ bridge, admin, attach }) => {
  const first = await serveFiles(attach({ name: "board", instance: "tab-1", title: "Roadmap" }), "first");
  await serveFiles(attach({ name: "board", instance: "tab-2", title: "Bugs" }), "second");
  const [agent, other] = [
    await bridge.agent("?session=chat-1&directory=/src/shop"),
    await bridge.agent("?session=chat-2"),
  ];
  expect(await agent.text("board_read")).toBe("second");
  await go(admin, "Conversations");
  const card = admin.getByRole("article", { name: "chat-1" });
  await expect(card).toContainText(/sdk-agent.*\/src\/shop.*1 call; the last was board_read.*PinsNone/);
  await expect(admin.getByRole("article", { name: "chat-2" })).toContainText(/sdk-agent.*CallsNone yet/);

  await card.getByRole("button", { name: "Pin chat-1" }).press("Enter");
  const dialog = admin.getByRole("dialog");
  await expect(dialog.locator("label")).toHaveText([/^Bugs gets its calls now/, /^Roadmap tab-1/]);
  await expectAccessible(admin);
  await dialog.getByRole("radio", { name: "Roadmap" }).press("Space");
  await admin.keyboard.press("Enter");
  await expect(card).toContainText("board → tab-1 Roadmap");
  await expect(card.getByRole("button", { name: "Pin chat-1", exact: true })).toBeFocused();
  expect([await agent.text("board_read"), await other.text("board_read")]).toEqual(["first", "second"]);

  await first.close();
  await expect(card).toContainText("gone, so its calls fail");
  await expectAccessible(admin);
  await card.getByRole("button", { name: "Unpin" }).click();
  await dialog.getByRole("button", { name: "Unpin" }).click();
  await expect(card).toContainText("PinsNone");
  expect(await agent.text("board_read")).toBe("second");

  await admin.getByRole("searchbox", { name: "Search conversations" }).fill("SHOP");
  await expect(admin.getByRole("article")).toHaveCount(1);
  await card.getByRole("button", { name: "Show calls" }).click();
  await expect(rows(admin)).toHaveText([/chat-1/, /chat-1/, /chat-1/]);
  await rows(admin).nth(1).getByRole("button").click();
  await expect(fact(admin, "Why this host")).toHaveText("The conversation is pinned to it.");
});

test("a revoked host is shown to its own tenant, and not to the default one", async ({
  bridge,
  admin,
  page,
  attach,
}) => {
  const order = { label: "ci", scope: { attach: { names: ["payroll"] } } };
  const { id, token } = await api(bridge, "POST", "tokens?tenant=acme", order);
  await page.goto(bridge.url + (await api(bridge, "POST", "login-link?tenant=acme")).path);
  await attach({ name: "payroll", token }).attached();
  await api(bridge, "DELETE", `tokens/${id}?tenant=acme`);
  await go(page, "Refusals");
  const cut = /Host "payroll".*it was cut off: its token "ci" was revoked/;
  await expect(page.getByRole("article")).toHaveText([cut]);
  await expect(attach({ name: "payroll", token }).attached()).rejects.toThrow();
  await expect(page.getByRole("article")).toHaveText([/Host "payroll".*Reasonits token "ci" was revoked/, cut]);
  await expectAccessible(page);

  await fetch(`${bridge.url}/mcp`);
  await go(admin, "Refusals");
  await expect(admin.getByRole("article")).toHaveText([/A request for "\/mcp"/]);
});
