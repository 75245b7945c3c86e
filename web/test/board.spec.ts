import { join } from "node:path";
import type { Page } from "@playwright/test";
import { Bridge } from "./bridge.ts";
import { approve, expect, test } from "./fixtures.ts";
import { Process } from "./process.ts";
import { bin } from "./setup.ts";
import { subscribe } from "./subscriber.ts";

const attached = (page: Page) => expect(page.getByText("Agents can use this board")).toBeVisible();
const cards = (page: Page, column: string) => page.getByRole("region", { name: column }).locator("article p");

async function addByHand(page: Page, text: string): Promise<void> {
  await page.getByLabel("Add a card to To do").fill(text);
  await page.keyboard.press("Enter");
}

test("one command starts the example, and an agent edits the board", async ({ page, context }) => {
  const bridge = new Bridge();
  bridge.server = new Process(join(bin, "board"), ["-listen", "127.0.0.1:0", "-page", "127.0.0.1:0"], {
    MCPBRIDGE_DATA: bridge.data,
  });
  try {
    bridge.url = await bridge.server.printed(/--bridge (\S+)\n/);
    await page.goto(await bridge.loginLink());
    await expect(page.getByText("Live", { exact: true })).toBeVisible();
    await page.goto(await bridge.server.printed(/Open the board: +(\S+)\n/));
    const [admin] = await Promise.all([
      context.waitForEvent("page"),
      page.getByRole("link", { name: "Open the console" }).click(),
    ]);
    await admin.getByRole("button", { name: "Approve" }).click(); // the link has filled in the code
    await attached(page);

    const agent = await bridge.agent();
    await agent.text("board_add_card", { text: "Book <b>flights</b>" });
    await agent.text("board_add_card", { text: "Pack", color: "blue" });
    await agent.text("board_update_card", { id: 2, column: "done" });
    await expect(cards(page, "To do")).toHaveText(["Book <b>flights</b>"]);
    await expect(cards(page, "Done")).toHaveText(["Pack"]);
    expect(await agent.text("board_remove_card", { id: 9 })).toBe("error: There is no card 9.");

    await page.getByLabel("Add a card to Doing").fill("By hand");
    await page.keyboard.press("Enter");
    expect(await agent.text("board_list_cards")).toContain('"text":"By hand","column":"doing"');

    const cleared = agent.text("board_clear_board");
    await page.getByRole("button", { name: "Allow" }).click();
    expect(await cleared).toBe("Removed 3 cards.");
    await expect(page.locator("article")).toHaveCount(0);
  } finally {
    await bridge.dispose();
  }
});

test("two tabs route by session, after one approval", async ({ bridge, board, admin, context }) => {
  const [a, b] = [await context.newPage(), await context.newPage()];
  await a.goto(`${board}/?session=a`);
  await expect(admin.getByRole("button", { name: "Approve" })).toHaveCount(1);
  await b.goto(`${board}/?session=b`);
  await expect(admin.getByRole("button", { name: "Approve" })).toHaveCount(2);
  await approve(a, admin);
  await Promise.all([attached(a), attached(b)]);
  await expect(b.getByRole("dialog")).toBeHidden();
  await expect(admin.getByRole("button", { name: "Approve" })).toHaveCount(0);

  const agent = await bridge.agent();
  const add = (session: string) =>
    agent.callTool({
      name: "board_add_card",
      arguments: { text: `for ${session}` },
      _meta: { "ai.opencode/sessionID": session },
    });
  await Promise.all([add("a"), add("b")]);
  await expect(add("c")).rejects.toThrow("only the sessions that it claims");
  await expect(cards(a, "To do")).toHaveText(["for a"]);
  await expect(cards(b, "To do")).toHaveText(["for b"]);
});

test("a call waits for a reload, and the pairing and the console outlive a restart", async ({
  bridge,
  board,
  admin,
  page,
}) => {
  await page.goto(board);
  await approve(page, admin);
  await attached(page);
  const agent = await bridge.agent();
  const { hosts } = JSON.parse(await agent.text("bridge_list_hosts"));
  await agent.text("bridge_use_host", { name: "board", instance: hosts[0].instance });

  const reloaded = page.reload();
  await bridge.server.printed(/host left/);
  expect(await agent.text("board_add_card", { text: "during the reload" })).toContain('"id":1');
  await reloaded;

  await bridge.stop();
  await expect(page.getByRole("status")).toContainText("cannot be reached");
  await expect(admin.getByText("The bridge cannot be reached")).toBeVisible();
  await bridge.start();
  await attached(page);
  await (await bridge.agent()).text("board_add_card", { text: "after the restart" });
  await expect(cards(page, "To do")).toHaveText(["during the reload", "after the restart"]);
  await expect(admin.getByRole("row", { name: /add_card/ })).toHaveCount(1);
  await expect(admin.getByText("The bridge cannot be reached")).toBeHidden();
});

test("a board that loads while the bridge is down works, and attaches later", async ({ bridge, board, page }) => {
  await bridge.stop();
  await page.goto(board);
  await addByHand(page, "Offline");
  await expect(cards(page, "To do")).toHaveText(["Offline"]);
  await bridge.start();
  await expect(page.getByRole("dialog", { name: "Connect this page" })).toBeVisible();
});

test("the board can be used by mouse, keyboard and touch", async ({ board, page }) => {
  await page.goto(board);
  await page.getByRole("button", { name: "Hide" }).click();
  for (const text of ["a", "b", "c", "d"]) await addByHand(page, text);
  const remove = page.getByRole("button", { name: "Remove" }).first();
  await expect.poll(() => remove.boundingBox()).toMatchObject({ width: 44, height: 44 });
  await remove.dblclick();
  await expect(cards(page, "To do")).toHaveText(["b", "c", "d"]);

  await page.getByRole("button", { name: "Move to Doing" }).first().focus();
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await expect(cards(page, "Done")).toHaveText(["b"]);
  await page.keyboard.press("Enter");
  await expect(cards(page, "To do")).toHaveText(["b", "c", "d"]);
  await remove.focus();
  for (const _ of ["b", "c", "d"]) await page.keyboard.press("Enter");
  await expect(page.getByLabel("Add a card to To do")).toBeFocused();
});

test("the board refuses a blank card and one too many, and says why", async ({ bridge, board, admin, page }) => {
  await page.goto(board);
  await approve(page, admin);
  await attached(page);
  const agent = await bridge.agent();
  await addByHand(page, "  ");
  await expect(page.getByText("A card needs some text.")).toBeVisible();
  expect(await agent.text("board_add_card", { text: " \u200b" })).toBe("error: A card needs some text.");

  await page.evaluate(() => {
    const cards = Array.from({ length: 499 }, (_, id) => ({ id, text: "x", column: "done", color: "blue" }));
    sessionStorage.board = JSON.stringify({ lastId: 499, cards });
  });
  await page.reload();
  await attached(page);
  expect(await agent.text("board_update_card", { id: 1, text: "\n" })).toBe("error: A card needs some text.");
  await addByHand(page, "The last");
  await addByHand(page, "One too many");
  await expect(cards(page, "To do")).toHaveText(["The last"]);
  await expect(page.getByText("The board is full: it holds 500 cards.")).toBeVisible();
  await expect(page.getByLabel("Add a card to To do")).toHaveValue("One too many");
});

test("the board emits its edits, and tells the user's from an agent's", async ({ bridge, board, admin, page }) => {
  await page.goto(board);
  await approve(page, admin);
  await attached(page);
  const all = await subscribe(bridge, { name: "board.card.edited" });
  const users = await subscribe(bridge, { name: "board.card.edited", arguments: { by: "user" } });
  const agent = await bridge.agent();
  await agent.text("board_add_card", { text: "Pack" });
  await page.getByRole("button", { name: "Move to Doing" }).click();
  await agent.text("board_update_card", { id: 1, color: "blue" });
  await agent.text("board_update_card", { id: 1, color: "blue", text: "Pack" }); // This changes nothing.
  await page.getByRole("button", { name: "Remove" }).click();
  const card = { id: 1, text: "Pack", column: "doing", color: "yellow" };
  const edits = [
    { action: "added", by: "agent", card: { ...card, column: "todo" } },
    { action: "changed", by: "user", card },
    { action: "changed", by: "agent", card: { ...card, color: "blue" } },
    { action: "removed", by: "user", card: { ...card, color: "blue" } },
  ];
  expect(await all.take(4)).toEqual(edits);
  expect(await users.take(2)).toEqual(edits.filter(({ by }) => by === "user"));
});
