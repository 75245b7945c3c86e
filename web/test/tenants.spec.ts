import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { Bridge } from "./bridge.ts";
import { expectAccessible, logInAs } from "./console.ts";
import { expect, listen, pages, reaches, test, visit } from "./fixtures.ts";

async function api(bridge: Bridge, token: string, method: string, path: string, body?: object) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`${bridge.url}/api/${path}`, { method, headers, body: body && JSON.stringify(body) });
  const answer = await response.json();
  expect(answer.error).toBeUndefined();
  return answer as { id: string; token: string; path: string };
}

test("a backend mints each user's tab a token, which serves that user alone until it is revoked", async ({
  bridge,
  site,
  browser,
}) => {
  const create = (token: string, body: object) => api(bridge, token, "POST", "tokens?tenant=acme", body);
  const minted = new Map<string, { id: string; token: string }>();
  const backend = await create(bridge.token, { scope: { mint: true, attach: { names: ["app"] } } });
  const server = createServer(async (request, response) => {
    const user = request.url?.match(/^\/token\/(\w+)$/)?.[1];
    if (!user) return pages(request, response);
    const attach = { names: ["app"], sessions: [user], origins: [app] };
    if (!minted.has(user)) minted.set(user, await create(backend.token, { ttl: "15m", scope: { attach } }));
    response.end(minted.get(user)?.token);
  });
  const app = `http://localhost:${await listen(server)}`;
  const context = await browser.newContext();
  const open = async (user: string) => {
    const page = await visit(await context.newPage(), app);
    await page.evaluate(
      ([bridge, user]) => {
        const token = () => fetch(`/token/${user}`).then((response) => response.text());
        window.host = library.connect({ name: "app", bridge, token });
        host.tool({ name: "whose" }, () => user);
      },
      [bridge.url, user] as const,
    );
    await reaches(page, "attached");
    return page;
  };
  const [ada, bob] = [await open("ada"), await open("bob")];

  const ask = async (user: string) => {
    const { token } = await create(bridge.token, { scope: { call: { tools: ["app_*"], sessions: [user] } } });
    const agent = new Client({ name: "agent", version: "1" });
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    await agent.connect(new StreamableHTTPClientTransport(new URL(`${bridge.url}/mcp`), { requestInit }));
    const said = await agent.callTool({ name: "app_whose" }).then(JSON.stringify, String);
    await agent.close();
    return said;
  };
  expect([await ask("ada"), await ask("bob"), await ask("eve")]).toEqual([
    expect.stringContaining('"text":"ada"'),
    expect.stringContaining('"text":"bob"'),
    expect.stringContaining("is not connected"),
  ]);

  const elsewhere = await visit(await context.newPage(), site, {
    name: "app",
    bridge: bridge.url,
    token: minted.get("ada")?.token,
  });
  expect((await reaches(elsewhere, "stopped")).message).toContain("not for the origin");

  await bridge.start(); // a tab must take a bridge that is away for just that, and its token lasts
  await reaches(bob, "attached");
  await api(bridge, backend.token, "DELETE", `tokens/${minted.get("ada")?.id}`);
  expect((await reaches(ada, "stopped")).reason).toBe("unauthorized");
  expect(await bob.evaluate(() => host.state)).toBe("attached");
  await context.close();
  server.close().closeAllConnections();
});

test("a tenant's console says whose it is, shows only that tenant, and ends with its token", async ({
  bridge,
  admin,
  attach,
}) => {
  const acme = await api(bridge, bridge.token, "POST", "tokens?tenant=acme", { scope: { administer: true } });
  await Promise.all([attach({ name: "ours", token: acme.token }).attached(), attach({ name: "operators" }).attached()]);
  await expect(admin.getByText("Tenant default")).toBeVisible();
  await expect(admin.getByRole("main")).toContainText("operators");

  await admin.goto(bridge.url + (await api(bridge, acme.token, "POST", "login-link")).path);
  await expect(admin.getByText("Tenant acme")).toBeVisible();
  await expect(admin.getByRole("main")).toContainText("ours");
  await expect(admin.getByRole("main")).not.toContainText("operators");
  await admin.getByRole("link", { name: "Pairing" }).click();
  await expect(admin.getByRole("button", { name: "Find page" })).toBeVisible();

  await api(bridge, bridge.token, "DELETE", `tokens/${acme.id}`);
  await expect(admin.getByRole("heading", { name: "Log in" })).toBeVisible();
});

test("the tenant's whole name and every tab are on the screen, at any width", async ({ bridge, admin, page }) => {
  const [tenant, user] = ["a-tenant-with-a-long-name-".repeat(3).slice(0, 63), "someone@example.com".repeat(6)];
  const { token } = await api(bridge, bridge.token, "POST", `tokens?tenant=${tenant}`, { user });
  await logInAs(page, bridge, token);
  await expect(page.locator(".tenant")).toHaveText(`${user} in ${tenant}`);
  // The operator has the most tabs, and the user the longest name.
  for (const [name, console] of Object.entries({ operator: admin, user: page })) {
    await console.getByRole("navigation").getByRole("link").last().click();
    for (const width of [1280, 870, 600, 320]) {
      await console.setViewportSize({ width, height: 700 });
      const cut = await console.locator("header.top :is(nav, a, button, .tenant):visible").evaluateAll((parts) =>
        parts
          .filter((part) => {
            const { left, right } = part.getBoundingClientRect();
            return left < 0 || right > innerWidth || part.scrollWidth > part.clientWidth;
          })
          .map((part) => part.textContent),
      );
      expect(cut, `at ${width} pixels`).toEqual([]);
      await console.locator("header.top").screenshot({ path: test.info().outputPath(`${name}-${width}.png`) });
    }
  }
  await expectAccessible(page);
});

test("the header is one row on a laptop, with every tab and count", async ({ admin }) => {
  const scrollbar = 15;
  await admin.setViewportSize({ width: 1280 - scrollbar, height: 700 });
  await expect(admin.getByRole("navigation").getByRole("link")).toHaveCount(9);
  const heights = await admin.locator("header.top").evaluate((header) => {
    for (const count of header.querySelectorAll(".count:is(.hosts, .calls, .refusals, .pairing)")) count.append("12");
    return [header.clientHeight, header.querySelector(".brand")?.clientHeight];
  });
  expect(heights[0]).toBe(heights[1]);
});
