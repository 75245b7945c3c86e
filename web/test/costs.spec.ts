import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "./fixtures.ts";
import { bin } from "./setup.ts";

test("the console and bridge-client list agree on what a host costs", async ({ bridge, admin, attach }) => {
  const host = attach({ name: "app" });
  host.tool({ name: "save", description: "é".repeat(1000) }, () => "saved");
  const agent = await bridge.agent("?own=none");
  await agent.listed("app_save");
  const bytes = Buffer.byteLength(JSON.stringify((await agent.listTools()).tools[0]));
  const tokens = Math.ceil(bytes / 4);

  const card = admin.getByRole("region", { name: /^Host app/ });
  await expect(card).toContainText(`${bytes.toLocaleString("en")} bytes, about ${tokens} tokens`);
  const list = ["list", "--json", "--bridge", bridge.url, "--data", bridge.data];
  const listed = JSON.parse(execFileSync(join(bin, "bridge-client"), list, { encoding: "utf8" }));
  expect(listed.costs.app).toEqual({ tools: 1, bytes, tokens });
});
