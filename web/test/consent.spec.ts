import { AxeBuilder } from "@axe-core/playwright";
import { type OAuthClientProvider, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Agent, type Bridge } from "./bridge.ts";
import { expectAccessible, goAhead } from "./console.ts";
import { expect, test } from "./fixtures.ts";

test.beforeEach(({ bridge }) => bridge.start("--public-url", bridge.url, "--oauth"));

/** Has the official client begin a login, knowing only the bridge's URL. */
async function beginLogin(bridge: Bridge, site: string, name: string) {
  const redirectUrl = `${site}/callback`;
  // biome-ignore lint/suspicious/noExplicitAny: it holds whatever the SDK saves
  const kept: Record<string, any> = {};
  const keep = (key: string) => (value: unknown) => {
    kept[key] = value;
  };
  const authProvider: OAuthClientProvider = {
    redirectUrl,
    clientMetadata: { client_name: name, redirect_uris: [redirectUrl] },
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep("discovery"),
    redirectToAuthorization: keep("page"),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(`${bridge.url}/mcp`), { authProvider });
  const first = transport();
  await expect(new Agent({ name, version: "1" }).connect(first)).rejects.toThrow();
  return { consentPage: String(kept.page), first, transport, kept };
}

test("a person logs in, picks a host and approves the official client", async ({ bridge, site, attach, context }) => {
  const watcher = await bridge.agent();
  attach({ name: "notes" }).tool({ name: "read" }, () => "a note");
  attach({ name: "shell" }).tool({ name: "run" }, () => "ran");
  await watcher.listed("notes_read", "shell_run");
  const login = await beginLogin(bridge, site, "<b>Notes</b> AI");

  const page = await context.newPage();
  await page.goto(login.consentPage);
  await expect(page.getByText("An agent asks to use this bridge.")).toBeVisible();
  await (await context.newPage()).goto(await bridge.loginLink());
  await page.bringToFront();
  await expect(page.getByRole("heading")).toHaveText("“<b>Notes</b> AI” asks to use this bridge");
  await expect(page.getByText(`A program on this computer (${new URL(site).host})`)).toBeVisible();

  const approve = page.getByRole("button", { name: "Approve" });
  await approve.click();
  await expect(page.getByRole("alert")).toHaveText("Pick at least one host.");
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  await page.getByRole("checkbox", { name: "notes" }).check();
  await page.screenshot({ path: test.info().outputPath("consent.png") });
  await approve.click();
  await page.waitForURL(`${site}/callback?*`);

  await login.first.finishAuth(new URL(page.url()).searchParams);
  const agent = new Agent({ name: "agent", version: "1" });
  await agent.connect(login.transport());
  expect(await agent.tools()).toEqual(["notes_read"]);
  // The client refreshes by itself when its access token is refused.
  login.kept.tokens.access_token = "expired";
  expect(await agent.text("notes_read")).toBe("a note");

  await page.goto(`${bridge.url}/#tokens`);
  const grants = page.getByRole("region", { name: "OAuth grants" }).locator("tbody tr");
  await expect(grants).toHaveText([/<b>Notes<\/b> AI.*calls notes_\*/]);
  await grants.getByRole("button").click();
  await goAhead(page, "Revoke").click();
  await expect(grants).toHaveCount(0);
  expect(await agent.text("notes_read")).toMatch(/^error: .*revoked/);
  await agent.close();
});

test("a denial reaches the agent, and no other page can frame the question", async ({ bridge, site, admin }) => {
  const { consentPage } = await beginLogin(bridge, site, "Agent");
  const page = await admin.context().newPage();
  const refused = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
  await page.goto(`${site}/?${new URLSearchParams({ html: `<iframe src="${consentPage}"></iframe>` })}`);
  await refused;

  await page.goto(consentPage);
  await page.getByRole("button", { name: "Deny" }).dblclick();
  await expectAccessible(page, "deny");
  await goAhead(page, "Deny").click();
  await page.waitForURL(`${site}/callback?error=access_denied&*`);
});
