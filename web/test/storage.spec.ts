import { join } from "node:path";
import { expect } from "@playwright/test";
import { test } from "./fixtures.ts";
import { Process } from "./process.ts";
import { bin } from "./setup.ts";

test("a bridge that cannot open its log says so in its console and on /readyz", async ({ admin, bridge, page }) => {
  await expect(admin.getByRole("alert").filter({ hasText: "memory" })).toHaveCount(0);
  const second = new Process(join(bin, "bridge-server"), ["--data", bridge.data, "--listen", "127.0.0.1:0"]);
  try {
    const url = await second.printed(/listening on (\S+)\n/);
    const login = new Process(join(bin, "bridge-server"), ["login", "--bridge", url, "--data", bridge.data]);
    await page.goto(await login.printed(/(http\S+#login=\S+)\n/));
    await expect(page.getByRole("alert").filter({ hasText: "in memory only" })).toContainText("Another bridge");
    expect(await (await fetch(`${url}/readyz`)).text()).toMatch(/^ok\nmemory_only: .*\n$/);
  } finally {
    await second.stop();
  }
});
