// What the tests of the console's Hosts view share.
import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { expect } from "./fixtures.ts";

/** Chooses a tool, an event type, a resource or a prompt by its whole name. */
export const choose = (admin: Page, name: string) =>
  admin
    .locator(".tools button")
    .filter({ has: admin.getByText(name, { exact: true }) })
    .click();

export const press = (admin: Page, name: string) => admin.getByRole("button", { name, exact: true }).click();

/** Checks the page with axe, in both themes and on a phone. */
export async function expectAccessible(admin: Page): Promise<void> {
  await admin.setViewportSize({ width: 360, height: 700 });
  for (const colorScheme of ["light", "dark"] as const) {
    await admin.emulateMedia({ colorScheme });
    const { violations } = await new AxeBuilder({ page: admin }).setLegacyMode().analyze();
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`)).toEqual([]);
    expect(await admin.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBeLessThanOrEqual(0);
  }
}
