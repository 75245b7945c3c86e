import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expectAccessible, goAhead, link } from "./console.ts";
import { approve, expect, reaches, test, visit } from "./fixtures.ts";

test("the console's page pairs by a code, and revoking ends that", async ({ bridge, site, page, admin }) => {
  const source = await admin.locator("pre:visible", { hasText: "mcpbridge.js" }).innerText();
  expect(source.split("\n")).toHaveLength(6);
  await page.goto(`${site}/?${new URLSearchParams({ html: source })}`);
  const request = admin.getByRole("form", { name: `Request to pair from ${site} as page` });
  await request.getByLabel("Code").fill("AAA-000");
  await admin.keyboard.press("Enter");
  await expect(request.getByRole("alert")).toHaveText("That is not the code which this page shows.");
  await approve(page, admin);
  await expect(page.getByRole("dialog")).toBeHidden();
  const agent = await bridge.agent();
  await agent.listed("page_title");
  expect(await agent.text("page_title")).toBe("My page");

  const token = await page.evaluate(() => Object.values(localStorage)[0]);
  const call = await fetch(`${bridge.url}/mcp`, { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  expect(call.status).toBe(401);
  expect(readFileSync(join(bridge.data, "pairings.json"), "utf8") + bridge.server.output).not.toContain(token);

  await admin.getByRole("link", { name: "Pairing" }).click();
  const told = page.waitForEvent("console", (message) => message.text().includes("The pairing was revoked"));
  await admin.getByRole("button", { name: `Revoke page at ${site}` }).click();
  await goAhead(admin, "Revoke").click();
  await Promise.all([told, agent.listed()]);
  await expect(admin.getByText("No page is paired")).toBeVisible();
  expect(await page.evaluate(() => localStorage.length)).toBe(0);

  await expect(page.getByRole("dialog")).toContainText("The pairing was revoked");
  await page.getByRole("button", { name: "Ask again" }).click();
  await approve(page, admin);
  await agent.listed("page_title");
});

test("a page whose pairing was revoked while it was closed asks again, and can be denied", async ({
  bridge,
  site,
  page,
  admin,
}) => {
  const options = { name: "app", bridge: bridge.url };
  await approve(await visit(page, site, options), admin);
  await reaches(page, "attached");
  await visit(page, site);
  await admin.getByRole("link", { name: "Pairing" }).click();
  await admin.getByRole("button", { name: "Revoke" }).click();
  await goAhead(admin, "Revoke").click();
  await expect(admin.getByText("No page is paired")).toBeVisible();

  await visit(page, site, options);
  await admin.getByRole("button", { name: "Deny" }).click();
  await goAhead(admin, "Deny").click();
  expect(await reaches(page, "stopped")).toMatchObject({ reason: "pairing_denied" });
  await expect(page.getByRole("dialog", { name: "Agents cannot use this page" })).toContainText("denied");
  await page.getByRole("button", { name: "Ask again" }).click();
  await approve(page, admin);
  await reaches(page, "attached");
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(await (await bridge.agent()).text("app_which")).toBe("only");
});

test("like pages are told apart, and no slip denies or revokes one @chromium", async ({
  bridge,
  site,
  browser,
  admin,
}) => {
  const open = async (userAgent: string) => {
    const page = await visit(await browser.newPage({ userAgent }), site, { name: "app", bridge: bridge.url });
    const code = await page.getByText(/^\w{3}-\w{3}$/).innerText();
    return { page, code, request: admin.getByRole("form", { name: `code starts with ${code.slice(0, 2)}` }) };
  };
  const [chrome, firefox] = ["Mozilla/5.0 (Linux) Chrome/140.0", "Mozilla/5.0 (Windows NT 10.0) Firefox/140.0"];
  const [first, second, third] = [await open(chrome), await open(chrome), await open(firefox)];
  await expect(first.request).toContainText("Chrome on Linux");
  await expect(third.request).toContainText("Firefox on Windows");

  await admin.goto((await third.page.getByRole("link").getAttribute("href")) ?? "");
  await expect(third.request.getByLabel("Code")).toHaveValue(third.code);
  for (const { request } of [first, second]) await expect(request.getByLabel("Code")).toHaveValue("");
  await expectAccessible(admin, "requests");

  // The second click of a double click comes after the next request has moved under the pointer.
  const click = async (clickCount: number) => {
    await admin.mouse.down({ clickCount });
    await admin.mouse.up({ clickCount });
  };
  await third.request.getByRole("button", { name: "Approve" }).hover();
  await click(1);
  await expect(third.request).toBeHidden();
  await first.request.getByRole("button", { name: "Deny" }).hover();
  await click(2);
  await expect(admin.getByRole("dialog")).toHaveCount(0);

  // Enter, held down, neither answers the dialog nor opens it again.
  await first.request.getByRole("button", { name: "Deny" }).focus();
  for (let repeats = 0; repeats < 4; repeats++) await admin.keyboard.down("Enter");
  await admin.keyboard.up("Enter");
  await expect(admin.getByRole("dialog")).toContainText(`starts with ${first.code.slice(0, 2)}`);
  await goAhead(admin, "Deny").dblclick();
  expect(await reaches(first.page, "stopped")).toMatchObject({ reason: "pairing_denied" });
  await expect(first.request).toBeHidden();
  await approve(second.page, admin);

  await link(admin, "Pairing").click();
  const rows = admin.getByRole("row").filter({ hasText: site });
  await expect(rows).toHaveText([/Firefox on Windows/, /Chrome on Linux/]);
  await expectAccessible(admin, "pairings");
  await rows.first().getByRole("button").dblclick();
  await expectAccessible(admin, "revoke");
  await goAhead(admin, "Revoke").dblclick();
  await expect(rows).toHaveText([/Chrome on Linux/]);
  await expect(admin.getByRole("dialog")).toHaveCount(0);
  const file = JSON.parse(readFileSync(join(bridge.data, "pairings.json"), "utf8"));
  expect(file).toMatchObject({ version: 1, pairings: [{ browser: "Chrome on Linux" }] });
  for (const { page } of [first, second, third]) await page.close();
});

test("a page whose request has expired says so, until its host is closed", async ({ site, page }) => {
  await visit(page, site);
  await page.evaluate(() => {
    // A real request takes minutes to expire.
    class Expiring {
      onopen?: () => void;
      onclose?: (event: object) => void;
      constructor() {
        queueMicrotask(() => {
          this.onopen?.();
          this.onclose?.({ code: 4408, reason: "nobody approved it in time" });
        });
      }
      close() {}
    }
    globalThis.host = library.connect({ name: "app", WebSocket: Expiring as never });
  });
  await expect(page.getByRole("dialog")).toContainText("nobody approved it in time");
  await expect(page.getByRole("button", { name: "Ask again" })).toBeVisible();
  await page.evaluate(() => host.close());
  await expect(page.getByRole("dialog")).toBeHidden();
});

test("a page that is opened as a file says why it cannot pair", async ({ admin, page }, info) => {
  const file = info.outputPath("index.html");
  writeFileSync(file, await admin.locator("pre:visible", { hasText: "mcpbridge.js" }).innerText());
  await page.goto(pathToFileURL(file).href);
  await expect(page.getByRole("dialog")).toContainText("such as a file");
});

test("the box can be used above the page's own modal dialogs", async ({ bridge, site, page }) => {
  await visit(page, site, { name: "app", bridge: bridge.url });
  await reaches(page, "pairing");
  const openModal = (inShadow: boolean) =>
    page.evaluate((inShadow) => {
      const holder = document.body.appendChild(document.createElement("div"));
      const dialog = document.createElement("dialog");
      dialog.style.cssText = "overflow:hidden;transform:scale(1)";
      dialog.onclick = () => dialog.close();
      (inShadow ? holder.attachShadow({ mode: "open" }) : holder).append(dialog);
      dialog.showModal();
    }, inShadow);
  const hide = page.getByRole("button", { name: "Hide" });
  await openModal(false);
  await hide.click({ trial: true });
  await page.evaluate(() => document.querySelector("dialog")?.remove());
  await hide.click({ trial: true });
  await openModal(true);
  await hide.click();
  await expect(hide).toBeHidden();
  await expect(page.locator("dialog")).toHaveAttribute("open");
});

test("the user is warned of a page that asks for another host's name", async ({
  bridge,
  site,
  page,
  admin,
  attach,
}) => {
  await attach({ name: "github" }).attached();
  await visit(page, site, { name: "github", bridge: bridge.url });
  await expect(admin.getByText("A host named github is attached already")).toBeVisible();
  await page.close();
  await expect(admin.getByRole("button", { name: "Approve" })).toBeHidden();
});

test("a refused origin stops, and both the page and the console give the cure", async ({
  bridge,
  site,
  page,
  admin,
}) => {
  await visit(page, site, { name: "app", bridge: bridge.url, token: bridge.token });
  expect(await reaches(page, "stopped")).toEqual({
    reason: "origin_refused",
    message: expect.stringContaining(`--allow-origin ${site}`),
  });
  await admin.getByRole("link", { name: "Refusals" }).first().click();
  await expect(admin.getByRole("article")).toHaveText([
    /Host "app" at "http:\/\/localhost.*is not allowed.*Cure.*--allow-origin/,
  ]);
  expect(await admin.content()).not.toContain(bridge.token);
});
