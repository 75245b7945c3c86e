import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import type { Page } from "@playwright/test";
import { build } from "esbuild";
import { test as base, expect, listen } from "./fixtures.ts";
import { Process } from "./process.ts";
import { bin, root } from "./setup.ts";
import type { Loose } from "./subscriber.ts";

type Copilot = { url: string; password: string; server: Process };

const test = base.extend<{ start(env?: Record<string, string>): Promise<Copilot> }>({
  start: async ({ baseURL: _ }, use, info) => {
    // This is the example's own build, with the packages that are installed here.
    const outdir = info.outputPath("dist");
    await build({
      absWorkingDir: join(root, "web"),
      entryPoints: ["main.tsx", "index.html", "style.css"].map((file) => join(root, "examples/copilot/page", file)),
      alias: { "mcpbridge/react": "./dist/react.js", react: "react", "react-dom": "react-dom" },
      loader: { ".html": "copy" },
      jsx: "automatic",
      bundle: true,
      outdir,
    });
    let server: Process | undefined;
    await use(async (env) => {
      const flags = ["-listen", "127.0.0.1:0", "-page", outdir];
      server = new Process(join(bin, "copilot"), flags, { OPENAI_BASE_URL: "", ...env });
      return { server, url: await server.printed(/Open (\S+) /), password: await server.printed(/password (\S+)\n/) };
    });
    await server?.stop();
  },
});

const ready = (page: Page) => expect(page.getByRole("status")).toHaveText("Ready");
const todos = (page: Page) => page.getByRole("region", { name: "To-dos" }).getByRole("listitem");
const lastAnswer = (page: Page) => page.locator(".agent p").last();

async function logIn(page: Page, { url, password }: Copilot, user: string): Promise<void> {
  await page.goto(url);
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.getByRole("button", { name: "Log in" }).click();
  await ready(page);
}

async function say(page: Page, text: string): Promise<void> {
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

test("a chat acts in the tab that sent the message, and in no other user's", async ({ start, context, browser }) => {
  const copilot = await start();
  const [first, second, stranger] = [await context.newPage(), await context.newPage(), await browser.newPage()];
  await logIn(first, copilot, "demo1");
  await second.goto(copilot.url);
  await ready(second);
  await logIn(stranger, copilot, "demo2");
  await expect(first.getByText("This is a scripted model")).toBeVisible();

  const sent = first.waitForRequest("**/api/chat");
  await say(first, "add <b>Tea</b>");
  await say(second, "add Milk");
  await expect(todos(first)).toHaveText(["1. <b>Tea</b>"]);
  await expect(todos(second)).toHaveText(["1. Milk"]);
  await copilot.server.printed(/audit: app:default:demo1 tools\/call "add_todo": ok/);

  const forged = await stranger.request.post(`${copilot.url}/api/chat`, { data: (await sent).postData() });
  expect(await forged.text()).toContain("is not connected");
  await say(first, "list");
  await expect(lastAnswer(first)).toHaveText('{"todos":[{"id":1,"text":"<b>Tea</b>","done":false}]}');

  await say(first, "clear");
  await expect(first.getByRole("dialog")).toContainText("Agent: Copilot · Credential: app:default:demo1");
  await first.getByRole("button", { name: "Allow" }).click();
  await expect(todos(first)).toHaveCount(0);
  expect((await first.request.get(`${copilot.url}/bridge/`)).status()).toBe(404);

  await first.getByRole("button", { name: "Log out" }).click();
  await expect(second.getByRole("status")).toContainText("refused this host");
  await expect(second.getByRole("dialog")).toBeHidden();
  await ready(stranger);
});

test("the agent's loop runs on an endpoint that is compatible with OpenAI's", async ({ start, page }) => {
  const requests: Loose[] = [];
  const call = (id: string, args: string) => ({
    id,
    type: "function",
    function: { name: "add_todo", arguments: args },
  });
  const replies = [{ content: null, tool_calls: [call("1", '{"text":"Tea"}'), call("2", "{")] }, { content: "Done." }];
  const endpoint = createServer(async (request, response) => {
    requests.push({ url: request.url, key: request.headers.authorization, ...((await json(request)) as object) });
    const reply = replies.shift();
    response.statusCode = reply ? 200 : 401;
    response.end(reply ? JSON.stringify({ choices: [{ message: { role: "assistant", ...reply } }] }) : "bad key dummy");
  });
  const OPENAI_BASE_URL = `http://127.0.0.1:${await listen(endpoint)}/v1/`;
  await logIn(page, await start({ OPENAI_BASE_URL, OPENAI_MODEL: "mock", OPENAI_API_KEY: "dummy" }), "demo1");
  await say(page, "I need tea");
  await expect(lastAnswer(page)).toHaveText("Done.");
  await expect(todos(page)).toHaveText(["1. Tea"]);
  expect(requests[0]).toMatchObject({ url: "/v1/chat/completions", key: "Bearer dummy", model: "mock" });
  expect(requests[0]?.tools).toHaveLength(4);
  expect(requests[1]?.messages.slice(-2)).toEqual([
    { role: "tool", tool_call_id: "1", content: "Added number 1." },
    { role: "tool", tool_call_id: "2", content: "Error: the arguments are not a JSON object." },
  ]);
  await say(page, "Again");
  await expect(page.getByRole("alert")).toHaveText("asking the model: the endpoint answered 401 Unauthorized");
  endpoint.close().closeAllConnections();
});
