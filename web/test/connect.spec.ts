import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "./fixtures.ts";
import { root } from "./setup.ts";

// The tests of real agents paste the manual's snippets, so the console must have the same ones.
test("the Set up view leads with connect, and has the manual's HTTP snippets", async ({ admin, bridge }) => {
  const manual = readFileSync(join(root, "docs/connect.md"), "utf8").replaceAll("http://127.0.0.1:7777", bridge.url);
  const snippets = [...manual.matchAll(/^For ([^,\n]+), .*:\n\n```\w+\n([^`]+)\n```/gm)];
  expect(snippets).toHaveLength(6);
  await admin.getByRole("navigation").getByRole("link", { name: "Set up" }).click();
  const step = admin.locator(".step", { hasText: "Connect an agent" });
  for (const [, agent, snippet] of snippets) {
    await step.locator("label", { hasText: agent }).click();
    await expect(step.locator("pre").first()).toHaveText(/^bridge-client connect [a-z]+ --bridge http:\S+ --data \S+$/);
    await step.getByText("Or connect over HTTP").click();
    expect(await step.locator("details pre").innerText()).toBe(snippet);
  }
});
