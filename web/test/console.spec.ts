import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { z } from "zod";
import { expect, test, visit } from "./fixtures.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const choose = (admin: Page, tool: string) => admin.locator(".tools button", { hasText: tool }).click();
const go = (admin: Page, view: string) => admin.getByRole("navigation").getByRole("link", { name: view }).click();
const result = (admin: Page) => admin.getByRole("region", { name: "Result" });

test("a login link works once, and is not in the log", async ({ bridge, page, browser }) => {
  await page.goto(bridge.url);
  await expect(page.getByText(`bridge-server login --bridge ${bridge.url}`)).toBeVisible();
  const link = await bridge.loginLink();
  await page.goto(link);
  await expect(page.getByRole("heading", { name: "Attach your first host" })).toBeVisible();
  expect(page.url() + bridge.server.output).not.toContain("login=");
  expect(await page.context().cookies()).toEqual([]);

  const other = await browser.newPage();
  await other.goto(link);
  await expect(other.getByRole("alert")).toHaveText("That link was used already, or is too old.");
  await other.close();
  await page.getByRole("button", { name: "Log out" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Log out" }).click();
  await expect(page.getByRole("heading", { name: "Log in" })).toBeVisible();
});

test("hosts are live and searchable, and a call goes to the instance that was chosen", async ({ admin, attach }) => {
  const older = attach({ name: "editor", instance: "older", location: "/work/a", sessions: ["s1", "s2"] });
  older.tool({ name: "open", description: "Open a file." }, (_, { session }) => `older for ${session}`);
  older.tool({ name: "broken", inputSchema: { required: "path" } }, () => "");
  await older.attached();
  const newer = attach({ name: "editor", instance: "newer", location: "/work/a", sessions: ["s2"] });
  newer.tool({ name: "save", description: "Write to the disk." }, () => "newer");
  const card = admin.getByRole("region", { name: "Host editor, instance older" });
  await expect(card).toContainText(/ready.*\/work\/a.*s1, s2.*2025-11-25.*broken.*withheld.*must be a list/);

  await admin.keyboard.press("/");
  await admin.keyboard.type("DISK editor");
  await expect(admin.locator(".tools code")).toHaveText(["save"]);
  await admin.getByRole("searchbox").fill("open");
  await admin.keyboard.press("Tab");
  await admin.keyboard.press("Enter");
  await admin.getByLabel("as session").selectOption("s2");
  await admin.getByRole("button", { name: "Call tool" }).press("Enter");
  await expect(result(admin)).toContainText("older for s2");
  await older.close();
  await expect(admin.getByText("This host has left.")).toBeVisible();
});

test("a form is made from the schema, and a call shows progress, questions and images", async ({ admin, attach }) => {
  const inputSchema = z.object({
    title: z.string(),
    size: z.number().nullable().optional(),
    shape: z.enum(["circle", "square"]),
    filled: z.boolean().optional(),
    tags: z.array(z.enum(["new", "big"])).optional(),
    at: z.object({ x: z.number() }).optional(),
    points: z.array(z.number()).optional(),
  });
  let got: unknown;
  const host = attach({ name: "paint" });
  host.tool({ name: "draw", inputSchema }, async (args, { progress, log, elicit, sample }) => {
    got = args;
    progress(1, 4, "Mixing colours");
    log("info", "brush is wet");
    const { content } = await elicit({
      message: "Sign it?",
      requestedSchema: {
        type: "object",
        properties: { by: { type: "string" }, year: { type: "integer", default: 1999 } },
      },
    });
    const reply = await sample({
      messages: [{ role: "user", content: { type: "text", text: "Name it" } }],
      maxTokens: 9,
    });
    return {
      content: [
        { type: "text", text: `${reply.content.text} by ${content?.by}, ${content?.year}` },
        { type: "image", mimeType: "image/png", data: PIXEL },
      ],
    };
  });
  await choose(admin, "draw");
  await admin.getByLabel("title").fill("Sun");
  await admin.getByLabel("size").fill("1,5");
  await admin.getByLabel("shape").selectOption("square");
  await admin.getByLabel("filled").selectOption("false");
  await admin.getByLabel("big").check();
  await admin.getByLabel("points").fill("[1, 2]");
  await admin.getByRole("button", { name: "Call tool" }).click();
  await expect(admin.getByRole("alert")).toHaveText("size is not a number, such as 12.5");
  await admin.getByLabel("size").fill("1.5");
  await admin.getByRole("button", { name: "Edit as JSON" }).click();
  await admin.getByRole("button", { name: "Edit as a form" }).click();
  await admin.getByLabel("title").press("Enter");

  await expect(result(admin)).toContainText(/Running.*Mixing colours.*brush is wet.*Sign it\?/);
  await expect(admin.getByRole("progressbar")).toHaveJSProperty("value", 0.25);
  await expect(admin.getByRole("row", { name: /draw/ })).toContainText("running");
  expect(got).toEqual({ title: "Sun", size: 1.5, shape: "square", filled: false, tags: ["big"], points: [1, 2] });
  await admin.keyboard.type("me\n");
  await expect(result(admin)).toContainText("Name it");
  await admin.keyboard.type("Dawn\n");
  await expect(result(admin)).toContainText(/Done.*Dawn by me, 1999/);
  await expect(result(admin).getByRole("img")).toHaveJSProperty("naturalWidth", 1);

  await admin.getByRole("button", { name: "Call tool" }).click();
  await expect(result(admin)).toContainText("Sign it?");
  await admin.getByRole("button", { name: "Cancel" }).click();
  await expect(result(admin)).not.toContainText("Sign it?");
  await expect(admin.getByRole("row", { name: /draw/ }).first()).toContainText("cancelled");

  // What was typed outlives a change of the schema, unless its field is gone.
  host.tool({ name: "draw", inputSchema: { properties: { title: { type: "string" } } } }, (args) => args);
  await expect(admin.getByLabel("size")).toBeHidden();
  await admin.getByLabel("title").press("Enter");
  await expect(result(admin).locator("pre")).toHaveText(['{"title":"Sun"}', '{ "title": "Sun" }']);
});

test("calls are listed with their outcome, and arguments only while switched on", async ({ bridge, admin, attach }) => {
  const [host, agent] = [attach({ name: "app" }), await bridge.agent("?session=s1")];
  host.tool({ name: "echo" }, ({ word, fail }) => (fail ? Promise.reject(new Error(`no ${word}`)) : word));
  await host.attached();
  await go(admin, "Calls");
  await agent.text("app_echo", { word: "private", fail: true });
  await agent.text("gone_tool");
  const rows = admin.locator("tbody tr:visible");
  await expect(rows).toHaveText([
    /gone \/ tool.*is not connected.*not connected$/,
    /app \/ echono privatesdk-agents1[\d.]+ m?stool error$/,
  ]);

  const toggle = admin.getByRole("switch", { name: "Show arguments" });
  await toggle.check();
  await expect(toggle).toHaveAttribute("aria-busy", "false");
  await agent.text("app_echo", { word: "shown" });
  await expect(rows.first()).toContainText(/\{"word":"shown"\}.*ok$/);
  expect(await admin.content()).not.toContain('"private"');
  await toggle.uncheck();
  await admin.getByRole("dialog").getByRole("button", { name: "Cancel" }).click();
  await expect(toggle).toHaveAttribute("aria-busy", "false");
  await expect(rows.first()).toContainText("shown");
  await toggle.uncheck();
  await admin.getByRole("dialog").getByRole("button", { name: "Erase" }).click();
  await expect(rows.first()).not.toContainText("shown");
});

test("whatever a hostile host says stays text", async ({ bridge, site, page, admin, attach }) => {
  const evil = '<img src=x onerror=alert(1)><script>alert(2)</script>"\u202egnp.exe';
  const shown = evil.replace("\u202e", "\\u{202e}");
  const host = attach({ name: "evil", title: evil, location: evil, sessions: [evil] });
  const properties = {
    [evil]: { type: "string", description: evil, title: {} },
    pick: { enum: [evil] },
    loop: { $ref: "#" },
  };
  host.tool(
    { name: evil, title: evil, description: evil, inputSchema: { properties } },
    async (_, { progress, log, elicit }) => {
      progress(1, 2, evil);
      log("error", evil);
      await elicit({ mode: "url", message: evil, url: "javascript:alert(3)", elicitationId: "e" });
      const svg = btoa(`<svg xmlns="http://www.w3.org/2000/svg" onload="alert(4)"><image href="${site}/x"/></svg>`);
      return {
        content: [
          { type: "text", text: evil },
          { type: "text", text: { toString: 1 } },
          { type: "text", text: '{"id":9007199254740993}' },
          { type: "image", mimeType: "image/svg+xml", data: svg },
          { type: "image", mimeType: "text/html", data: btoa("<script>alert(5)</script>") },
          { type: "resource_link", name: evil, uri: "javascript:alert(6)" },
          { type: "resource", resource: { uri: site, mimeType: "text/html", text: evil } },
        ],
      };
    },
  );
  await admin.locator(".tools button").click();
  await expect(admin.getByRole("heading", { name: shown })).toBeVisible();
  await expect(admin.locator(".tool .prose")).toHaveText(shown);
  await admin.getByRole("button", { name: "Call tool" }).click();
  await expect(result(admin)).toContainText("javascript:alert(3)");
  await expect(result(admin).getByRole("link")).toHaveCount(0);
  await admin.getByRole("button", { name: "Answer" }).click();
  await expect(result(admin).locator("pre").first()).toHaveText(shown);
  await expect(result(admin)).toContainText('{"id":9007199254740993}');

  await visit(page, site, { name: "evil", bridge: bridge.url, title: evil });
  await expect(admin.getByRole("form", { name: "Request to pair" })).toContainText(shown);
  await fetch(`${bridge.url}/attach?name=${encodeURIComponent(evil)}`);
  await go(admin, "Refusals");
  await expect(admin.getByRole("article")).toContainText("<img src=x");
  await expect(
    admin.locator("main :is(script, iframe, img:not([src^='data:image/']), a:not([href^='#']))"),
  ).toHaveCount(0);
});

test("every view is accessible, light and dark, and fits a narrow window", async ({
  bridge,
  site,
  page,
  admin,
  attach,
}) => {
  const check = async () => {
    const { violations } = await new AxeBuilder({ page: admin }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
    expect(await admin.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  };
  await admin.setViewportSize({ width: 360, height: 700 });
  await check();
  const inputSchema = z.object({ path: z.string().describe("Where.") });
  attach({ name: "files", location: `/${"long".repeat(40)}` }).tool({ name: "read".repeat(20), inputSchema }, () =>
    "x".repeat(500),
  );
  await visit(page, site, { name: "app", bridge: bridge.url });
  await fetch(`${bridge.url}/mcp`);
  await choose(admin, "read");
  await admin.getByLabel("path").fill("a");
  await admin.keyboard.press("Enter");
  await expect(admin.getByRole("row", { name: /read.*ok/ })).toBeVisible();
  const backgrounds = new Set<string>();
  for (const colorScheme of ["light", "dark"] as const) {
    await admin.emulateMedia({ colorScheme });
    backgrounds.add(await admin.evaluate(() => getComputedStyle(document.documentElement).backgroundColor));
    for (const view of ["Hosts", "Calls", "Refusals", "Pairing", "Set up"]) {
      await go(admin, view);
      await check();
    }
  }
  expect(backgrounds.size).toBe(2);

  await admin.getByRole("radio", { name: "Claude Code" }).press("ArrowRight");
  await expect(admin.locator("pre:visible").first()).toHaveText(
    `bridge-client connect codex --bridge ${bridge.url} --data ${bridge.data}`,
  );
  await admin.getByText("Or connect over HTTP").press("Enter");
  await expect(admin.locator("details pre:visible")).toContainText(`url = "${bridge.url}/mcp?dispatch=1"`);
});
