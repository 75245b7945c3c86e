import type { Bridge } from "./bridge.ts";
import { goAhead } from "./console.ts";
import { expect, reaches, test, visit } from "./fixtures.ts";

async function post(bridge: Bridge, token: string, path: string, body?: object) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`${bridge.url}/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  expect(response.status).toBe(200);
  return (await response.json()) as { token: string; path: string };
}

test("a user's console shows no other user's host, and pairs a page by its code", async ({
  bridge,
  site,
  page,
  admin,
  attach,
}) => {
  const ada = await post(bridge, bridge.token, "tokens?tenant=acme", { user: "ada" });
  const bob = await post(bridge, bridge.token, "tokens?tenant=acme", { user: "bob" });
  await attach({ name: "hers", token: ada.token }).attached();
  await attach({ name: "bobs-laptop", token: bob.token }).attached();
  await admin.goto(bridge.url + (await post(bridge, ada.token, "login-link")).path);
  await expect(admin.getByText("ada in acme")).toBeVisible();
  await expect(admin.getByRole("main")).toContainText("hers");
  await expect(admin.getByRole("main")).not.toContainText("bobs-laptop");

  await visit(page, site, { name: "app", bridge: bridge.url });
  const code = await page.getByText(/^\w{3}-\w{3}$/).innerText();
  const request = admin.getByRole("form", { name: `Request to pair from ${site} as app` });
  await admin.getByRole("link", { name: "Pairing" }).click();
  await admin.getByLabel("Find a page by its code").fill("AAA-000");
  await admin.keyboard.press("Enter");
  await expect(admin.getByText("No page is showing that code")).toBeVisible();
  await expect(request).toBeHidden();
  await admin.getByLabel("Find a page by its code").fill(code);
  await admin.keyboard.press("Enter");
  await expect(request.getByLabel("Code")).toHaveValue(code);
  await request.getByRole("button", { name: "Approve" }).click();
  await reaches(page, "attached");

  await admin.getByRole("button", { name: `Revoke app at ${site}` }).click();
  await expect(admin.getByRole("dialog")).toContainText("made in Chrome");
  await goAhead(admin, "Revoke").click();
  expect(await reaches(page, "stopped")).toMatchObject({ reason: "revoked" });
});
