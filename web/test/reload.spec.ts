import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "./bridge.ts";
import { expect, reaches, visit } from "./fixtures.ts";
import { root } from "./setup.ts";
import { test } from "./vite.ts";

const instances = async (agent: Agent): Promise<string[]> =>
  JSON.parse(await agent.text("bridge_list_hosts")).hosts.map((host: { instance: string }) => host.instance);

test("after a hot reload only the newest code serves, as the same host", async ({ bridge, app, page }) => {
  const version = (tool: string) => `
    import { connect } from "mcpbridge";
    const host = connect(OPTIONS);
    window.runs = (window.runs ?? 0) + 1;
    host.tool({ name: "${tool}" }, () => "run " + window.runs);
    import.meta.hot.accept();`;
  app.save("main.tsx", version("first"));
  const agent = await bridge.agent();
  await page.goto(app.url);
  await agent.listed("app_first");
  const original = await instances(agent);
  for (const tool of ["second", "third"]) {
    await app.edit("main.tsx", version(tool));
    await agent.listed(`app_${tool}`);
  }
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  expect(await agent.text("app_third")).toBe("run 3");
  expect(await agent.text("app_first")).toMatch(/^error: /);
  expect(await instances(agent)).toEqual(original);
});

test("hosts of one name that a page means to run together are all kept", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site);
  await visit(page, site);
  const states = await page.evaluate(
    async (options) => {
      const later = async (more: object, ...claims: string[]) => {
        await new Promise((next) => setTimeout(next));
        const made = library.connect({ ...options, ...more });
        if (claims.length) made.claim(...claims);
        return made;
      };
      const together = [library.connect({ ...options, title: "t" }), library.connect({ ...options, title: "t" })];
      const hosts = [...together, await later({}, "a"), await later({}, "b"), await later({ instance: "i" })];
      hosts.push(await later({ sessions: [] }), await later({ sessions: [] }), await later({}, "b"));
      return Promise.all(hosts.map((host) => host.attached().catch((error) => error.reason)));
    },
    { name: "app", bridge: bridge.url, token: bridge.token },
  );
  expect(states.map((state) => state ?? "kept").join(" ")).toBe("kept kept kept replaced kept kept kept kept");
});

test("a reload logs no lost connection", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site);
  const logged: string[] = [];
  page.on("console", (message) => logged.push(message.text()));
  await visit(page, site, { name: "app", bridge: bridge.url, token: bridge.token });
  for (let reloads = 0; reloads < 3; reloads++) {
    await reaches(page, "attached");
    await page.reload();
    await page.getByText("Loaded").waitFor();
  }
  expect(logged.filter((line) => line.includes("mcpbridge"))).toEqual([]);
});

test("the manual's first page recovers from loading while the bridge is down", async ({ bridge, site, page }) => {
  const manual = readFileSync(join(root, "docs/browser.md"), "utf8");
  const html = /```html(.*?)```/s.exec(manual)?.[1]?.replace("http://127.0.0.1:7777", bridge.url) as string;
  await bridge.stop();
  await page.goto(`${site}/?${new URLSearchParams({ html })}`);
  await bridge.start();
  await expect(page.getByRole("dialog", { name: "Connect this page" })).toBeVisible();
});
