// Takes docs/console.png from a real bridge with the example attached: npm run screenshot.
// With a directory as its argument it takes every view instead, light, dark and narrow, to look over.
import { join } from "node:path";
import { chromium, type Page } from "@playwright/test";
import { connect } from "./dist/mcpbridge.js";
import { Bridge } from "./test/bridge.ts";
import { chromiumFlags, chromiumPath } from "./test/browser.ts";
import { Process } from "./test/process.ts";
import setup, { bin, root } from "./test/setup.ts";

const folder = process.argv[2];
const viewport = { width: 1400, height: 800 };

async function review(page: Page, name: string): Promise<void> {
  if (!folder) return;
  for (const [suffix, colorScheme, width] of [
    ["narrow", "light", 390],
    ["dark", "dark", 1400],
    ["light", "light", 1400],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ ...viewport, width });
    await page.screenshot({ path: join(folder, `${name}-${suffix}.png`), fullPage: true, animations: "disabled" });
  }
}

setup();
const bridge = new Bridge();
await bridge.start();
const example = new Process(join(bin, "board"), ["-bridge", bridge.url, "-page", "127.0.0.1:0"]);
const browser = await chromium.launch({ executablePath: chromiumPath(), args: chromiumFlags });
const gate = Promise.withResolvers<string>();
const editor = connect({
  name: "editor",
  bridge: bridge.url,
  token: () => gate.promise,
  location: "/home/me/trip",
  sessions: ["chat-1"],
});
try {
  const admin = await browser.newPage({ viewport, deviceScaleFactor: folder ? 1 : 1.5 });
  await admin.goto(bridge.url);
  await admin.getByText("Log in to").waitFor();
  await review(admin, "login");
  await admin.goto(await bridge.loginLink());
  await admin.getByText("Attach your first host").waitFor();
  await review(admin, "empty");

  editor.tool({ name: "open_file", description: "Open a file at a line." }, () => "Opened.");
  editor.tool({ name: "selection", description: "Read the selected text." }, () =>
    Promise.reject(new Error("No text is selected.")),
  );
  gate.resolve(bridge.token);
  const board = await browser.newPage({ viewport });
  await board.goto(await example.printed(/Open the board: +(\S+)\n/));
  await admin.getByLabel("Code that the page shows").fill(await board.getByText(/^\w{3}-\w{3}$/).innerText());
  await review(admin, "request");
  await review(board, "board-pairing");
  await admin.getByRole("button", { name: "Approve" }).click();
  await board.getByText("Agents can use this board").waitFor();

  const agent = await bridge.agent("?session=chat-1");
  await agent.text("board_add_card", { text: "Book the flights", column: "done", color: "green" });
  await agent.text("board_add_card", { text: "Find a room in Alfama", column: "doing", color: "blue" });
  await agent.text("editor_selection");
  await agent.text("editor_open_file");
  await agent.text("board_list_cards");
  await admin.getByRole("button", { name: "add_card" }).click();
  await admin.getByLabel("text", { exact: true }).fill("Ride tram 28");
  await admin.getByLabel("color").selectOption("pink");
  await admin.getByRole("button", { name: "Call tool" }).click();
  await admin.getByRole("cell", { name: "console" }).waitFor();
  await admin.getByText("running", { exact: true }).waitFor({ state: "detached" });
  await admin.mouse.move(0, 0);
  if (!folder) await admin.screenshot({ path: join(root, "docs/console.png"), fullPage: true });
  await review(admin, "hosts");

  await admin.getByRole("button", { name: "card.edited" }).click();
  await admin.getByRole("button", { name: "Watch", exact: true }).click();
  await admin.getByText("Watching").waitFor();
  await agent.text("board_update_card", { id: 2, column: "done" });
  await admin.getByText("1 event", { exact: true }).waitFor();
  await board.reload();
  await board.getByRole("button", { name: "Move to Doing" }).click();
  await admin.getByText("2 events").waitFor();
  await review(admin, "events");

  void agent.text("board_clear_board");
  await board.getByRole("dialog").waitFor();
  await review(board, "board-confirm");
  await agent.text("github_search");
  await fetch(`${bridge.url}/mcp`);
  await fetch(`${bridge.url}/attach?name=shop`, { headers: { Origin: "http://localhost:5173" } });
  await admin.getByRole("link", { name: "Refusals 2" }).waitFor();
  for (const view of ["Calls", "Refusals", "Pairing", "Set up"]) {
    await admin.getByRole("navigation").getByRole("link", { name: view }).click();
    await review(admin, view);
  }
} finally {
  await Promise.all([editor.close(), browser.close(), example.stop(), bridge.dispose()]);
}
