import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { expect, test, visit } from "./fixtures.ts";

declare global {
  /** The tools that have run. */
  var ran: string[];
  var addTool: (name: string, title?: string) => () => void;
}

/** Opens a page whose tools send and wipe need the user's consent. */
async function open(page: Page, site: string, bridge: Bridge): Promise<void> {
  await visit(page, site, { name: "app", bridge: bridge.url, token: bridge.token });
  await page.evaluate(() => {
    globalThis.ran = [];
    globalThis.addTool = (name, title) => host.tool({ name, title, confirm: true }, () => `run ${ran.push(name)}`);
    addTool("send", "Send the mail");
    addTool("wipe");
    document.body.append(document.createElement("textarea"));
    return host.attached();
  });
}

const dialog = (page: Page, tool: string) => page.getByRole("dialog", { name: `An agent wants to run ${tool}` });
const button = (page: Page, name: string) => page.getByRole("button", { name });

test.beforeEach(({ bridge, site }) => bridge.start("--allow-origin", site));

test("calls wait their turn, and a double click allows only the one that was shown", async ({ bridge, site, page }) => {
  await open(page, site, bridge);
  const agent = await bridge.agent("?session=chat-1");
  const send = agent.text("app_send");
  await expect(dialog(page, "Send the mail")).toContainText(
    "Tool: send · Agent: sdk-agent · Credential: default · Session: chat-1",
  );
  const wipe = agent.text("app_wipe");
  await expect(dialog(page, "Send the mail")).toContainText("1 more waiting");
  await expect(page.getByRole("dialog")).toHaveCount(1);

  await button(page, "Allow").dblclick();
  expect(await send).toBe("run 1");
  await expect(dialog(page, "wipe")).not.toContainText("waiting");
  await button(page, "Deny").click();
  expect(await wipe).toBe("error: The user declined, so the tool did not run.");
  expect(await page.evaluate(() => ran)).toEqual(["send"]);
});

test("a dialog that takes the place of a cancelled one ignores input at first", async ({ site, page }) => {
  await visit(page, site);
  const answers = await page.evaluate(async () => {
    const cancel = new AbortController();
    const ask = (name: string, signal: AbortSignal) => library.askUser({ name, arguments: {}, session: "s", signal });
    const find = (index: number) =>
      document.documentElement.lastElementChild?.shadowRoot?.querySelectorAll("button")[index] as HTMLButtonElement;
    const enabled = async () => {
      while (find(0).disabled) await new Promise(requestAnimationFrame);
    };
    const asked = [ask("first", cancel.signal), ask("second", new AbortController().signal)];
    await enabled();
    cancel.abort();
    find(1).click(); // Allow
    await enabled();
    find(0).click(); // Deny
    return Promise.all(asked);
  });
  expect(answers).toEqual([false, false]);
});

test("a dialog leaves the keys to someone who is typing", async ({ bridge, site, page }) => {
  await open(page, site, bridge);
  await page.locator("textarea").focus();
  const send = (await bridge.agent()).text("app_send");
  await expect(button(page, "Allow")).toBeEnabled();
  await page.keyboard.type("a b\n");
  await button(page, "Allow").click();
  await page.keyboard.type("c");
  expect(await send).toBe("run 1");
  await expect(page.locator("textarea")).toHaveValue("a b\nc");
});

test("a dialog can be answered by keyboard, but not by a space alone", async ({ bridge, site, page }) => {
  await open(page, site, bridge);
  const send = (await bridge.agent()).text("app_send");
  await expect(button(page, "Allow")).toBeEnabled();
  for (const key of ["Space", "Enter", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  expect(await send).toBe("run 1");
});

test("a tool that is replaced or removed while the user is asked does not run", async ({ bridge, site, page }) => {
  await open(page, site, bridge);
  const agent = await bridge.agent();
  for (const change of [() => void addTool("wipe"), () => addTool("wipe")()]) {
    const wipe = agent.text("app_wipe");
    await expect(dialog(page, "wipe")).toBeVisible();
    await page.evaluate(change);
    expect(await wipe).toBe("error: The host's tools changed while the user was asked, so the tool did not run.");
    await expect(page.getByRole("dialog")).toBeHidden();
  }
  expect(await page.evaluate(() => ran)).toEqual([]);
});

test("a hidden tab's title says that a call waits", { tag: "@chromium" }, async ({ bridge, site, newTab }) => {
  const page = await newTab();
  await open(page, site, bridge);
  await (await newTab()).bringToFront();
  await expect.poll(() => page.evaluate(() => document.hidden)).toBe(true);
  const cancel = new AbortController();
  const agent = await bridge.agent();
  agent.callTool({ name: "app_send" }, { signal: cancel.signal }).catch(() => {});
  await expect.poll(() => page.title()).toBe("(Allow?) Test page");
  cancel.abort();
  await expect.poll(() => page.title()).toBe("Test page");

  const send = agent.text("app_send");
  await expect.poll(() => page.title()).toBe("(Allow?) Test page");
  await page.bringToFront();
  await expect.poll(() => page.title()).toBe("Test page");
  await button(page, "Allow").click();
  expect(await send).toBe("run 1");
});
