import { join } from "node:path";
import type { Page } from "@playwright/test";
import type { Bridge } from "./bridge.ts";
import { test as base, expect } from "./fixtures.ts";
import { choose, expectAccessible, press } from "./inspect.ts";
import { Process } from "./process.ts";
import { bin, root } from "./setup.ts";

const SERVER = join(root, "internal/test/e2e/peers/node_modules/@modelcontextprotocol/server-everything/dist/index.js");

/** Starts bridge-client, which publishes the official server-everything as a new instance. */
function publish(bridge: Bridge): Process {
  const server = ["env", "-i", "MOOD=good", process.execPath, SERVER];
  const flags = ["--bridge", bridge.url, "--name", "everything", "--roots"];
  return new Process(join(bin, "bridge-client"), [...flags, "--", ...server], { MCPBRIDGE_TOKEN: bridge.token });
}

const test = base.extend<{ clients: Process[] }>({
  clients: [
    async ({ admin, bridge }, use) => {
      const clients = [publish(bridge)];
      await expect(admin.getByRole("button", { name: "simulate-research-query" })).toBeVisible();
      await use(clients);
      await Promise.all(clients.map((client) => client.stop()));
    },
    { auto: true },
  ],
});

const region = (admin: Page, name: string) => admin.getByRole("region", { name, exact: true });

async function fill(admin: Page, values: Record<string, string> = {}) {
  for (const [label, value] of Object.entries(values)) {
    const field = admin.getByLabel(label, { exact: true });
    if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption(value);
    else await field.fill(value);
  }
}

interface Trial {
  given?: Record<string, string>;
  /** What to fill in when the tool asks. */
  answer?: Record<string, string>;
  shows: RegExp;
}

const trials: Record<string, Trial> = {
  echo: { shows: /Echo: Raw/ },
  "get-annotated-message": { given: { messageType: "success" }, shows: /completed successfully/ },
  "get-env": { shows: /"MOOD": "good"/ },
  "get-resource-links": { shows: /demo:\/\/resource\/dynamic/ },
  "get-resource-reference": { shows: /Resource 1: This is a plaintext/ },
  "get-structured-content": {
    given: { location: "Chicago" },
    shows: /"temperature":36.*Structured output.*"temperature": 36/s,
  },
  "get-sum": { given: { a: ".5", b: "+2." }, shows: /is 2\.5/ },
  "get-tiny-image": { shows: /MCP logo/ },
  "gzip-file-as-resource": { given: { data: "data:text/plain,hello" }, shows: /demo:\/\/resource\/session/ },
  "toggle-subscriber-updates": { shows: /Started/ },
  "trigger-long-running-operation": { given: { duration: "0.1", steps: "1" }, shows: /operation completed/ },
  "trigger-elicitation-request": { answer: { String: "Ada" }, shows: /Name: Ada/ },
  "trigger-url-elicitation": { given: { url: "https://example.com/" }, answer: {}, shows: /User completed/ },
  "trigger-sampling-request": { given: { prompt: "Hi" }, answer: { Reply: "Hello" }, shows: /"text": "Hello"/ },
  "trigger-sampling-request-async": {
    given: { prompt: "Hi" },
    answer: { Reply: "Hello" },
    shows: /COMPLETED.*"text": "Hello"/s,
  },
  "trigger-elicitation-request-async": { answer: { "Your Name": "Ada" }, shows: /COMPLETED.*Name: Ada/s },
  "simulate-research-query": {
    given: { topic: "python", ambiguous: "true" },
    answer: { Clarification: "Python snake species" },
    shows: /Research Report: python \(snake\)/,
  },
  "get-roots-list": { shows: /[Rr]oots/ },
  "toggle-simulated-logging": { shows: /Started/ },
};

test("every tool of server-everything can be run", async ({ admin }) => {
  const names = await admin.locator(".tools code").allTextContents();
  expect(names.toSorted()).toEqual(Object.keys(trials).toSorted());
  const result = region(admin, "Result");
  for (const [name, { given, answer, shows }] of Object.entries(trials)) {
    await test.step(name, async () => {
      await choose(admin, name);
      await fill(admin, given);
      await press(admin, "Call tool");
      if (answer) {
        await fill(admin, answer);
        await press(admin, "Answer");
      }
      await expect(result).toContainText(shows);
      await expect(result.getByRole("status")).toContainText("Done");
    });
  }
});

test("a task shows its status and is cancelled, and an error shows the URL that it asks for", async ({ admin }) => {
  const result = region(admin, "Result");
  const frames: string[] = [];
  admin.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => frames.push(String(payload))));
  await choose(admin, "simulate-research-query");
  await press(admin, "Call tool");
  await expect(result).toContainText(/Task working: \w+/);
  await press(admin, "Cancel");
  await expect(result).toContainText("You cancelled");
  await expect.poll(() => frames).toContainEqual(expect.stringMatching(/"result".*"status":"cancelled"/));

  await choose(admin, "trigger-url-elicitation");
  await fill(admin, { url: "https://example.com/", errorPath: "true" });
  await press(admin, "Call tool");
  await expect(result.getByRole("link")).toHaveAttribute("href", "https://modelcontextprotocol.io");
});

test("resources, templates and prompts are listed, read and completed", async ({ admin }) => {
  const [contents, messages] = [region(admin, "Contents"), region(admin, "Messages")];
  await admin.getByRole("button", { name: "Resources and prompts" }).press("Enter");
  await choose(admin, "demo://resource/static/document/features.md");
  await press(admin, "Read");
  await expect(contents).toContainText(/Done.*text\/markdown# Everything Server/);

  await choose(admin, "demo://resource/dynamic/text/{resourceId}");
  await fill(admin, { resourceId: "7" });
  await press(admin, "Read");
  await expect(contents).toContainText(/dynamic\/text\/7.*Resource 7: This is a plaintext/);

  // A resource that a tool makes appears in the open list.
  await choose(admin, "gzip-file-as-resource");
  await fill(admin, { name: "a.gz", data: "data:text/plain,hello" });
  await press(admin, "Call tool");
  await choose(admin, "demo://resource/session/a.gz");
  await press(admin, "Read");
  await contents.getByText("Binary data of type application/gzip").click();
  await expect(contents.locator("pre")).toContainText("H4sI");

  await admin.getByRole("searchbox").fill("completable");
  await choose(admin, "completable-prompt");
  await fill(admin, { department: "S" });
  await expect(admin.getByRole("group", { name: "for department" }).getByRole("button")).toHaveText([
    "Sales",
    "Support",
  ]);
  await press(admin, "Sales");
  await admin.getByLabel("name", { exact: true }).focus();
  await press(admin, "Eve");
  await admin.keyboard.press("Enter");
  await expect(messages).toContainText("userPlease promote Eve to the head of the Sales team.");
  await expectAccessible(admin);
});

test("a tool stays open, with what was typed, when its server is killed and started again", async ({
  admin,
  bridge,
  clients,
}) => {
  await choose(admin, "echo");
  await fill(admin, { message: "typed before" });
  await clients.pop()?.stop();
  clients.push(publish(bridge));
  await expect(admin.getByText("The host is back as instance")).toBeVisible();
  await press(admin, "Call tool");
  await expect(region(admin, "Result")).toContainText("Echo: typed before");
});
