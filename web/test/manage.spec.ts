import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { api, expectAccessible, goAhead, link, logInAs, mint } from "./console.ts";
import { expect, test } from "./fixtures.ts";

const works = async (bridge: Bridge, token: string) => (await api(bridge, token, "GET", "hosts")).ok;
const rows = (page: Page, table: string) => page.getByRole("region", { name: table, exact: true }).locator("tbody tr");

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
  await expect(admin.getByRole("dialog")).toContainText("It was not copied");
  await goAhead(admin, "Hide").click();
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
  await goAhead(admin, "Revoke").click();
  await expect(rows(admin, "Issued tokens")).toHaveCount(0);
  expect(await works(bridge, token)).toBe(false);
});

test("a token is made that can only send events, under its own name", async ({ bridge, admin }) => {
  await link(admin, "Tokens").click();
  await admin.getByText("New token").click();
  await admin.getByLabel("Sender names").fill("ci");
  await admin.keyboard.press("Enter");
  const token = await admin.locator(".new-token pre").innerText();
  await admin.getByRole("button", { name: "Copy", exact: true }).click();
  await admin.getByRole("button", { name: "I have copied it" }).click();
  await expect(admin.getByText(token)).toHaveCount(0);
  await expect(rows(admin, "Issued tokens")).toHaveText([/sends events as ci/]);
  const send = async (type: string) => (await api(bridge, token, "POST", `events/${type}`, {})).ok;
  expect([await send("ci.done"), await send("other.done"), await works(bridge, token)]).toEqual([true, false, false]);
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
  await goAhead(admin, "Revoke").click();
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
