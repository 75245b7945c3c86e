import { goAhead } from "./console.ts";
import { expect, test } from "./fixtures.ts";

test("a double click calls a tool once, and a stray click does not cancel the call", async ({ admin, attach }) => {
  const host = attach({ name: "app" });
  let calls = 0;
  const running = Promise.withResolvers<AbortSignal>();
  host.tool({ name: "count" }, () => String(++calls));
  host.tool({ name: "wait" }, (_, { signal }) => {
    running.resolve(signal);
    return new Promise((resolve) => signal.addEventListener("abort", () => resolve("")));
  });
  const choose = (tool: string) => admin.locator(".tools button", { hasText: tool }).click();
  const call = admin.getByRole("button", { name: "Call tool" });

  // The tool is so quick that its first call is over before the second click.
  await choose("count");
  await call.hover();
  for (const clickCount of [1, 2]) {
    await admin.mouse.down({ clickCount });
    await admin.mouse.up({ clickCount });
    await expect(admin.getByRole("region", { name: "Result" })).toContainText("Done");
  }

  await choose("wait");
  await call.click();
  const signal = await running.promise;
  expect(calls).toBe(1);
  await choose("count");
  await goAhead(admin, "Cancel").click();
  await choose("wait");
  await expect(admin.getByRole("region", { name: "Result" })).toContainText("Running");
  expect(signal.aborted).toBe(false);
  await choose("count");
  await goAhead(admin, "Leave").click();
  await expect.poll(() => signal.aborted).toBe(true);
});
