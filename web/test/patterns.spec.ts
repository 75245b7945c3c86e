import { AxeBuilder } from "@axe-core/playwright";
import { expectAccessible, goAhead, link } from "./console.ts";
import { expect, test } from "./fixtures.ts";

/** Attaches a host with no library, whose polls bring what is put in news. */
function attachSource(url: string, token: string) {
  const news: Record<string, { events?: object[]; truncated?: boolean }> = {};
  const socket = new WebSocket(`${url.replace("http", "ws")}/attach?name=ci`, ["mcp", `bearer.${token}`]);
  const { promise: listed, resolve } = Promise.withResolvers<void>();
  socket.onmessage = ({ data }) => {
    const { id, method, params } = JSON.parse(data);
    let result = {};
    if (method === "initialize") {
      const capabilities = { extensions: { "io.modelcontextprotocol/events": {} } };
      result = { protocolVersion: "2025-11-25", serverInfo: { name: "ci", version: "1" }, capabilities };
    } else if (method === "events/list") {
      result = { events: ["deploy", "health"].map((name) => ({ name, delivery: ["poll"] })) };
      resolve();
    } else if (method === "events/poll") {
      result = { events: [], cursor: "c", ...news[params.name] };
      delete news[params.name];
    }
    if (id !== undefined) socket.send(JSON.stringify({ jsonrpc: "2.0", id, result }));
  };
  return { news, listed, socket };
}

test("a pattern is written in YAML, drawn with its gap, repaired and deleted", async ({ admin, bridge }) => {
  const { news, listed, socket } = attachSource(bridge.url, bridge.token);
  await listed;
  await admin.getByRole("navigation").getByRole("link", { name: "Patterns" }).click();
  await expect(admin.getByRole("heading", { name: "No patterns yet" })).toBeVisible();
  const yaml = (then: string) =>
    `name: unhealthy\nlateness: 2s\nnotFollowedBy:\n  first: ci.deploy\n  then: ${then}\n  within: 2s\n`;
  await admin.getByLabel("Pattern, in YAML").fill(yaml("ci.helth"));
  await admin.getByRole("button", { name: "Create" }).click();
  await expect(admin.locator(".pattern .notice")).toContainText("notFollowedBy.then.event: ");
  await admin.getByLabel("Pattern, in YAML").fill(yaml("ci.health"));
  await admin.getByRole("button", { name: "Create" }).click();
  const panel = admin.getByRole("region", { name: "Pattern", exact: true });
  await expect(panel).toContainText("active");

  const eventId = "<img src=x onerror=alert(1)>";
  news.deploy = { events: [{ eventId, name: "deploy", timestamp: new Date().toISOString(), data: {} }] };
  news.health = { truncated: true };
  const outcomes = panel.locator(".outcomes > li");
  await expect(outcomes).toHaveText([/^inconclusive.*<img src=x.*ci\.health: truncated from/]);
  const lanes = panel.locator(".lane");
  await expect(lanes.nth(0).locator(".event")).toHaveCount(1);
  await expect(lanes.nth(1).getByTitle("truncated")).toBeVisible();
  await expect(lanes.nth(1).getByTitle("Covered until")).toBeVisible();
  await expect(lanes.nth(2).getByTitle("No ci.health")).toBeVisible();

  const gap = /\(gap (\S+)\)/.exec(await outcomes.innerText())?.[1];
  const repair = await fetch(`${bridge.url}/api/gaps/${gap}/repair`, {
    method: "POST",
    headers: { Authorization: `Bearer ${bridge.token}` },
    body: JSON.stringify({ expectedCompletenessRevision: 2, events: [] }),
  });
  expect(repair.status).toBe(200);
  await expect(outcomes).toHaveText([/^matched/, /^inconclusive/]);
  await expect(lanes.nth(1).getByTitle("Repaired gap")).toBeVisible();
  await admin.getByRole("button", { name: "Dry run" }).click();
  await expect(admin.getByText("In the last day: 1 matched, 0 inconclusive.")).toBeVisible();
  expect((await new AxeBuilder({ page: admin }).analyze()).violations).toEqual([]);

  // Delete is for the pattern that is shown, though another was chosen and has not come.
  await admin.route("**/patterns/*", (route) =>
    route.request().method() === "GET" ? route.abort() : route.continue(),
  );
  await admin.getByLabel("Pattern, in YAML").fill(yaml("ci.health").replace("unhealthy", "second"));
  await admin.getByRole("button", { name: "Create" }).click();
  await expect(admin.getByText("In the last day")).toBeHidden();
  await admin.getByRole("button", { name: "Delete" }).click();
  await goAhead(admin, "Delete").click();
  await admin.unrouteAll({ behavior: "wait" });
  await expect(admin.locator(".patterns code")).toHaveText(["second"]);
  await admin.getByRole("button", { name: "Delete" }).click();
  await goAhead(admin, "Delete").click();
  await expect(admin.getByRole("heading", { name: "No patterns yet" })).toBeVisible();
  socket.close();
});

test("patterns show whose they are, when they end and what ended well, and no slip loses one", async ({
  admin,
  attach,
}) => {
  const ci = attach({ name: "ci" });
  const [deploy, health] = [ci.event({ name: "deploy" }), ci.event({ name: "health" })];
  await ci.attached();
  await link(admin, "Patterns").click();
  const rows = admin.locator(".patterns li");
  const panel = admin.getByRole("region", { name: "Pattern", exact: true });
  const create = async (session: string, rest: string) => {
    await admin.getByLabel("Session").fill(session);
    await admin.getByLabel("Pattern, in YAML").fill(`name: watch\n${rest}`);
    await admin.getByRole("button", { name: "Create" }).click();
  };
  const once = "once: true\nevent: ci.deploy";
  await create("bob", once);
  await expect(panel).toContainText("session bob");
  await create("ada", "expires: 44h\nnotFollowedBy: {first: ci.deploy, then: ci.health, within: 5m}");
  await expect(rows).toHaveText([/^watch.*session ada/, /^watch.*session bob/]);
  await expect(panel.locator("dt:text('Expires') + dd")).toHaveText(/^\S+ \d\d:\d\d:\d\d$/);

  deploy.emit({});
  await expect(panel.locator(".outcomes > li")).toHaveText([/^pending/]);
  health.emit({});
  await expect(panel.locator(".outcomes > li")).toHaveText([/^ruled out.*ci\.deploy \S+, ci\.health /]);
  await expect(panel.locator(".chart .label")).toHaveText(["ci.deploy", "ci.health", "ruled out"]);
  await expect(rows).toHaveText([/^watchactive.*1 ruled out/, /^watchmatched/]);
  await admin.screenshot({ path: test.info().outputPath("patterns.png"), fullPage: true });
  await expectAccessible(admin, "patterns-phone");

  await create("bob", once);
  await expect(admin.getByRole("dialog")).toContainText("Replace the pattern watch?");
  await goAhead(admin, "Cancel").click();
  await panel.getByRole("button", { name: "Delete" }).dblclick();
  await expect(admin.getByRole("dialog")).toContainText("session ada");
  await goAhead(admin, "Delete").dblclick();
  await expect(rows).toHaveText([/^watchmatched.*session bob/]);
  await expect(panel.locator("dt:text('Ended') + dd")).toHaveText(/\d\d:\d\d:\d\d$/);

  await create("bob", once);
  await goAhead(admin, "Replace").click();
  await expect(rows).toHaveText([/^watchactive.*session bob/]);
});
