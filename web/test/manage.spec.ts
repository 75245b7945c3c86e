import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { expect, test } from "./fixtures.ts";

const api = (bridge: Bridge, token: string, method: string, path: string, body?: object) =>
  fetch(`${bridge.url}/api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });

const mint = async (bridge: Bridge, order: object, query = "") =>
  (await (await api(bridge, bridge.token, "POST", `tokens${query}`, order)).json()) as { token: string };

const works = async (bridge: Bridge, token: string) => (await api(bridge, token, "GET", "hosts")).ok;
const link = (page: Page, view: string) => page.getByRole("navigation").getByRole("link", { name: view });
const rows = (page: Page, table: string) => page.getByRole("region", { name: table, exact: true }).locator("tbody tr");

async function logInAs(page: Page, bridge: Bridge, token: string, query = ""): Promise<void> {
  const { path } = await (await api(bridge, token, "POST", `login-link${query}`)).json();
  await page.goto(bridge.url + path);
  await expect(page.getByText("Live", { exact: true })).toBeVisible();
}

async function expectAccessible(page: Page): Promise<void> {
  await page.setViewportSize({ width: 360, height: 700 });
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
}

test("a token is made with a scope, shown once, and revoked only on purpose", async ({ bridge, admin }) => {
  await link(admin, "Tokens").click();
  await admin.getByText("New token").click();
  const form = admin.getByRole("form", { name: "New token" });
  await form.getByLabel("Label").fill("<b>CI</b>");
  await form.getByLabel("Sessions").fill("ci/*");
  await form.getByRole("button").click();
  await expect(admin.getByText("Sessions need tools, events or host names.")).toBeVisible();
  await form.getByLabel("Tools").fill("fs_*, git_status");
  await form.getByRole("button").dblclick();
  const token = await admin.locator(".new-token pre").innerText();
  expect(await works(bridge, token)).toBe(true);
  await admin.getByRole("button", { name: "I have copied it" }).click();
  await expect(admin.getByText(token)).toHaveCount(0);
  await expect(rows(admin, "Issued tokens")).toHaveText([
    /<b>CI<\/b>.*calls fs_\*, git_status; in the sessions ci\/\*/,
  ]);
  await admin.screenshot({ path: test.info().outputPath("tokens.png"), fullPage: true });
  await expectAccessible(admin);

  const revoke = rows(admin, "Issued tokens").getByRole("button");
  await revoke.dblclick();
  await expectAccessible(admin);
  await admin.keyboard.press("Escape");
  await revoke.press("Enter");
  await admin.keyboard.press("Enter"); // The focus is on Cancel.
  await expect(admin.getByRole("dialog")).toHaveCount(0);
  expect(await works(bridge, token)).toBe(true);
  await revoke.click();
  await admin.getByRole("dialog").getByRole("button", { name: "Revoke" }).click();
  await expect(rows(admin, "Issued tokens")).toHaveCount(0);
  expect(await works(bridge, token)).toBe(false);
});

test("users are listed from their tokens, see only their own, and are revoked whole", async ({
  bridge,
  admin,
  page,
}) => {
  const [laptop, phone] = [await mint(bridge, { user: "ada", label: "laptop" }), await mint(bridge, { user: "ada" })];
  const bob = await mint(bridge, { user: "bob", label: "desk" });
  await logInAs(page, bridge, bob.token);
  await link(page, "Tokens").click();
  await expect(rows(page, "Issued tokens")).toHaveText([/desk/]);
  await expect(link(page, "Status")).toBeHidden();
  await expect(page.getByText("New token")).toBeHidden();

  await link(admin, "Tokens").click();
  await expect(rows(admin, "Users")).toHaveText([/ada20/, /bob10/]);
  await admin.getByLabel("Filter by label, user or ID").fill("LAPTOP");
  await expect(rows(admin, "Issued tokens")).toHaveCount(1);
  await admin.getByLabel("Filter by label, user or ID").fill("");
  await admin.getByRole("button", { name: "Revoke all access of ada" }).click();
  await admin.getByRole("dialog").getByRole("button", { name: "Revoke" }).click();
  await expect(rows(admin, "Users")).toHaveText([/bob/]);
  expect(await Promise.all([laptop, phone, bob].map(({ token }) => works(bridge, token)))).toEqual([
    false,
    false,
    true,
  ]);
});

test("the operator sees nodes, tenants and the log, and a tenant does not", async ({ bridge, admin, attach, page }) => {
  const { token } = await mint(bridge, { scope: { administer: true } }, "?tenant=acme");
  attach({ name: "app", token });
  await link(admin, "Status").click();
  await expect(rows(admin, "Nodes")).toHaveText([/this one.*Ready/]);
  await expect(rows(admin, "Tenants")).toHaveText([/^acme1 of [\d,]+0 of/, /^default0 of/]);
  await expect(admin.getByText("No node reports a fault of the event log.")).toBeVisible();
  await admin.screenshot({ path: test.info().outputPath("status.png"), fullPage: true });
  await expectAccessible(admin);

  await logInAs(page, bridge, bridge.token, "?tenant=acme");
  await expect(link(page, "Tokens")).toBeVisible();
  await expect(link(page, "Status")).toBeHidden();
});
