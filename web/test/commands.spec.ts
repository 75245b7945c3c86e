import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, renameSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Page } from "@playwright/test";
import { Agent, type Bridge } from "./bridge.ts";
import { api, expectAccessible, link, logInAs, mint } from "./console.ts";
import { expect, test } from "./fixtures.ts";
import { Process } from "./process.ts";
import { bin, root } from "./setup.ts";

/** A person's shell, with an empty home. It starts where npx finds the filesystem server without a network. */
function shell(token?: string) {
  const home = test.info().outputPath("home");
  mkdirSync(join(home, ".cursor"), { recursive: true });
  const env = {
    PATH: bin + delimiter + process.env.PATH,
    HOME: home,
    GORACE: "atexit_sleep_ms=0",
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
    ...(token && { MCPBRIDGE_TOKEN: token }),
  };
  const cwd = join(root, "internal/test/e2e/peers");
  return {
    home,
    env,
    run: async (command: string) => (await promisify(execFile)("sh", ["-c", command], { cwd, env })).stdout,
    start: (command: string) => new Process("sh", ["-c", `cd "$0" && exec ${command}`, cwd], env),
  };
}

const shown = (page: Page, text: string) => page.locator("pre:visible", { hasText: text }).innerText();

async function toolsOver(transport: StdioClientTransport | StreamableHTTPClientTransport): Promise<string[]> {
  const agent = new Agent({ name: "agent", version: "1" });
  await agent.connect(transport);
  const tools = await agent.tools();
  await agent.close();
  return tools;
}

const hostsOf = async (bridge: Bridge, token: string, query = "") =>
  JSON.stringify(await (await api(bridge, token, "GET", `hosts${query}`)).json());

// The bridge has a port of its own, and a data directory whose name a shell would split.
test.beforeEach(async ({ bridge }) => {
  await bridge.stop();
  const data = `${bridge.data} Ada's $HOME`;
  renameSync(bridge.data, data);
  await Object.assign(bridge, { data }).start();
});

test("the login page's command works as pasted", async ({ bridge, page }) => {
  await page.goto(bridge.url);
  const printed = await shell().run(await shown(page, "bridge-server login"));
  await expectAccessible(page, "login");
  await page.goto(printed.trim());
  await expect(page.getByText("Tenant default")).toBeVisible();
});

for (const { tenant, user } of [
  { tenant: "default", user: "" },
  { tenant: "acme", user: "" },
  { tenant: "acme", user: "ada o'hara&co" },
]) {
  test(`each command works as pasted, in the tenant ${tenant}${user && ", as a user"}`, async ({ bridge, page }) => {
    const query = `?tenant=${tenant}`;
    const token = user ? (await mint(bridge, { user }, query)).token : bridge.token;
    await logInAs(page, bridge, token, query);
    await expect(page.getByRole("heading", { name: "Set a token first" })).toHaveCount(user ? 1 : 0);
    const [findAgents, publish] = [await shown(page, "bridge-client connect"), await shown(page, "--name fs")];
    if (user) await expect(shell().run(publish)).rejects.toThrow("this needs a credential of the user");

    const sh = shell(user ? token : undefined);
    expect(await sh.run(findAgents)).toContain("bridge-client connect cursor");
    const publisher = sh.start(publish);
    try {
      await expect(page.getByRole("region", { name: "Host fs" })).toContainText("read_text_file");
      const sees = async (query: string) => (await hostsOf(bridge, bridge.token, query)).includes('"fs"');
      expect([await sees(""), await sees("?tenant=acme")]).toEqual([tenant === "default", tenant === "acme" && !user]);

      await link(page, "Set up").click();
      expect(await shown(page, "--name fs")).toBe(publish);
      for (const agent of await page.getByRole("radio").all()) {
        await agent.check();
        expect(await sh.run(await shown(page, "bridge-client connect"))).toContain("is connected, in");
        // The agents' own syntax is tried with the real agents. Here it is the address that matters.
        for (const snippet of await page.locator(".agent-steps details pre").allTextContents()) {
          const url = new URL(/http:[^'"]+/.exec(snippet)?.[0] ?? "");
          const requestInit = { headers: { Authorization: `Bearer ${token}` } };
          expect(await toolsOver(new StreamableHTTPClientTransport(url, { requestInit }))).toContain("fs_read_file");
        }
      }
      const { command, args } = JSON.parse(readFileSync(join(sh.home, ".claude.json"), "utf8")).mcpServers.bridge;
      expect(await toolsOver(new StdioClientTransport({ command, args, env: sh.env }))).toContain("fs_read_file");
      const doctor = await shown(page, "bridge-client doctor");
      const report = await sh.run(doctor);
      expect(report).toMatch(/ok +Cursor +a call through its entry.*ok +hosts +1 attached/s);
      // Tokens shows this command, with the same flags, only when there are too many to load.
      await mint(bridge, { user: "eve", label: "elsewhere" }, "?tenant=bolt");
      const tokens = await sh.run(doctor.replace("bridge-client doctor", "bridge-server token list"));
      expect(tokens.includes("elsewhere"), "only the operator's own list is of all tenants").toBe(tenant === "default");
      if (user) await expectAccessible(page, "setup");
    } finally {
      await publisher.stop();
    }
  });
}
