// What the tests of the console share.
import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Page, test } from "@playwright/test";
import type { Bridge } from "./bridge.ts";

export const api = (bridge: Bridge, token: string, method: string, path: string, body?: object) =>
  fetch(`${bridge.url}/api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });

export const mint = async (bridge: Bridge, order: object, query = "") =>
  (await (await api(bridge, bridge.token, "POST", `tokens${query}`, order)).json()) as { token: string };

export const link = (page: Page, view: string) => page.getByRole("navigation").getByRole("link", { name: view });

export async function loginLink(bridge: Bridge, token: string, query = ""): Promise<string> {
  const { path } = await (await api(bridge, token, "POST", `login-link${query}`)).json();
  return bridge.url + path;
}

export async function logInAs(page: Page, bridge: Bridge, token: string, query = ""): Promise<void> {
  await page.goto(await loginLink(bridge, token, query));
  await expect(page.getByText("Live", { exact: true })).toBeVisible();
}

/** The button of the dialog that asks first. */
export const goAhead = (page: Page, verb: string) => page.getByRole("dialog").getByRole("button", { name: verb });

/** Checks the page as it is on a phone, in light and dark. With a name, it also keeps a picture of that. */
export async function expectAccessible(page: Page, picture?: string): Promise<void> {
  await page.setViewportSize({ width: 360, height: 700 });
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  if (picture) await page.screenshot({ path: test.info().outputPath(`${picture}.png`), fullPage: true });
}
