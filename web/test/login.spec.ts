import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { api, expectAccessible, goAhead, logInAs, loginLink } from "./console.ts";
import { expect, test } from "./fixtures.ts";

const stored = (page: Page) => page.evaluate(() => Object.values(localStorage).join(" "));
const passOf = async (page: Page) => /mcpbpass_\w+/.exec(await stored(page))?.[0] ?? "";
const statusWith = async (bridge: Bridge, pass: string) => (await api(bridge, pass, "GET", "console/tokens")).status;

test("a used link says so though the browser is logged in, and a good one ends the earlier pass", async ({
  bridge,
  admin,
  page,
}) => {
  const first = await passOf(admin);
  const used = await loginLink(bridge, bridge.token, "?tenant=acme");
  await page.goto(used);
  await expect(page.getByText("Tenant acme")).toBeVisible();

  const otherTab = await admin.context().newPage();
  for (const tab of [admin, otherTab]) {
    await tab.goto(used);
    await expect(tab.getByRole("alert")).toHaveText(/used already.*still your earlier login: Tenant default/);
  }
  await expectAccessible(admin, "used-link");
  expect(await statusWith(bridge, first)).toBe(200);

  await logInAs(admin, bridge, bridge.token, "?tenant=acme");
  for (const tab of [admin, otherTab]) await expect(tab.getByText("Tenant acme")).toBeVisible();
  await expect(admin.getByRole("alert")).toBeHidden();
  await expect.poll(() => statusWith(bridge, first)).toBe(401);

  const second = await passOf(admin);
  await otherTab.getByRole("button", { name: "Log out" }).dblclick();
  expect(await statusWith(bridge, second)).toBe(200);
  await goAhead(otherTab, "Log out").click();
  for (const tab of [admin, otherTab]) await expect(tab.getByRole("heading", { name: "Log in" })).toBeVisible();
  expect(await statusWith(bridge, second)).toBe(401);
});

for (const tabs of ["stay open", "are closed"]) {
  test(`Log out with the bridge down forgets the pass, and ends it later, if the tabs ${tabs}`, async ({
    bridge,
    context,
    page,
  }) => {
    await logInAs(page, bridge, bridge.token);
    const pass = await passOf(page);
    const otherTab = await context.newPage();
    await otherTab.goto(bridge.url);
    await expect(otherTab.getByText("Live", { exact: true })).toBeVisible();
    await bridge.stop();
    await page.getByRole("button", { name: "Log out" }).click();
    await goAhead(page, "Log out").click();
    for (const tab of [page, otherTab]) {
      await expect(tab.getByRole("alert")).toContainText("the bridge cannot be reached to end it");
      await expect(tab.getByText("Tenant default")).toHaveCount(0);
    }
    expect(await stored(page)).not.toContain(pass.slice(-26));

    if (tabs === "stay open") await expectAccessible(page, "logging-out");
    else await Promise.all([page.close(), otherTab.close()]);
    await bridge.start();
    const last = page.isClosed() ? await context.newPage() : page;
    if (last !== page) await last.goto(bridge.url);
    await expect(last.getByRole("heading", { name: "Log in" })).toBeVisible();
    await expect.poll(() => statusWith(bridge, pass)).toBe(401);
    await expect.poll(() => stored(last)).toBe("");
  });
}
