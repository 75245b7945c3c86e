import { McpServer as OldServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { ElicitResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { McpServer } from "@modelcontextprotocol/server";
import { build } from "esbuild";
import { z } from "zod";
import { BridgeTransport } from "../dist/mcpbridge.js";
import { expect, test, visit } from "./fixtures.ts";

const info = { name: "existing", version: "1" };
const question = { message: "Name?", requestedSchema: { type: "object", properties: {} } } as const;
const said = (text: unknown) => ({ content: [{ type: "text" as const, text: String(text) }] });

/** Each makes a server whose tool waits for ready, reports progress and asks its agent. */
const servers = {
  "SDK 2": (ready: () => Promise<void>) => {
    const server = new McpServer(info);
    server.registerTool("ask", { inputSchema: z.object({}) }, async (_, { mcpReq }) => {
      await ready();
      await mcpReq.notify({
        method: "notifications/progress",
        params: { progressToken: mcpReq._meta?.progressToken ?? 0, progress: 7 },
      });
      return said((await mcpReq.elicitInput(question, { relatedRequestId: mcpReq.id })).content?.name);
    });
    server.registerResource("note", "note://1", {}, (uri) => ({ contents: [{ uri: uri.href, text: "a note" }] }));
    return server;
  },
  "SDK 1": (ready: () => Promise<void>) => {
    const server = new OldServer(info);
    server.registerTool("ask", { inputSchema: {} }, async (_, extra) => {
      await ready();
      await extra.sendNotification({
        method: "notifications/progress",
        params: { progressToken: extra._meta?.progressToken ?? 0, progress: 7 },
      });
      return said(
        (await extra.sendRequest({ method: "elicitation/create", params: question }, ElicitResultSchema)).content?.name,
      );
    });
    server.registerResource("note", "note://1", {}, (uri) => ({ contents: [{ uri: uri.href, text: "a note" }] }));
    return server;
  },
};

for (const [sdk, make] of Object.entries(servers)) {
  test(`a server of ${sdk} attaches unchanged from Node, and serves two agents across a restart`, async ({
    bridge,
  }) => {
    let both = Promise.withResolvers<void>();
    let running = 0;
    const server = make(() => {
      if (++running % 2 === 0) both.resolve();
      return both.promise;
    });
    const transport = new BridgeTransport({ name: "sdk", bridge: bridge.url, token: bridge.token });
    await server.connect(transport);
    const converse = async (name: string) => {
      const [agent, progress] = [await bridge.agent("/sdk"), [] as number[]];
      agent.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name } }));
      const result = await agent.callTool(
        { name: "ask", arguments: {} },
        { onprogress: (p) => progress.push(p.progress) },
      );
      expect([result, progress]).toEqual([said(name), [7]]);
      expect((await agent.readResource({ uri: "note://1" })).contents).toMatchObject([{ text: "a note" }]);
    };
    for (const _ of ["first", "after the restart"]) {
      await transport.attached();
      both = Promise.withResolvers();
      await Promise.all([converse("a"), converse("b")]);
      await bridge.start();
    }
    await server.close();
    expect(transport.state).toBe("stopped");
  });
}

test("a question that names no call reaches the only agent that is calling", async ({ bridge }) => {
  const server = new McpServer(info);
  server.registerTool("ask", {}, async ({ mcpReq }) => said((await mcpReq.elicitInput(question)).action));
  const transport = new BridgeTransport({ name: "sdk", bridge: bridge.url, token: bridge.token });
  await server.connect(transport);
  await transport.attached();
  const agent = await bridge.agent();
  agent.setRequestHandler("elicitation/create", () => ({ action: "decline" }));
  expect(await agent.text("sdk_ask")).toBe("decline");
  await server.close();
});

test("a question that may be from before a drop does not reach the next agent", async ({ bridge }) => {
  const server = new McpServer(info);
  const [started, next, outcome] = [0, 1, 2].map(() => Promise.withResolvers<unknown>());
  server.registerTool("ask", {}, async ({ mcpReq }) => {
    started?.resolve(0);
    await next?.promise;
    await server.sendLoggingMessage({ level: "error", data: "for the first agent" });
    outcome?.resolve(await mcpReq.elicitInput(question).catch((thrown) => thrown.reason));
    return said("");
  });
  server.registerTool("wait", {}, async ({ mcpReq }) => {
    next?.resolve(0);
    const other = JSON.stringify(await outcome?.promise);
    return said(`${other} ${(await mcpReq.elicitInput(question, { relatedRequestId: mcpReq.id })).action}`);
  });
  server.server.registerCapabilities({ logging: {} });
  const transport = new BridgeTransport({ name: "sdk", bridge: bridge.url, token: bridge.token });
  await server.connect(transport);
  await transport.attached();
  void (await bridge.agent()).text("sdk_ask");
  await started?.promise;
  await bridge.server.stop();
  await bridge.start();
  await transport.attached();
  const [agent, logs] = [await bridge.agent(), [] as unknown[]];
  agent.setRequestHandler("elicitation/create", () => ({ action: "decline" }));
  agent.setNotificationHandler("notifications/message", ({ params }) => void logs.push(params.data));
  expect([await agent.text("sdk_wait"), logs]).toEqual(['"ambiguous_caller" decline', []]);
  await server.close();
});

test("a late answer is not taken for that of a call on the next socket", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  const finish: ((text: string) => void)[] = [];
  let started = Promise.withResolvers<void>();
  host.tool({ name: "slow" }, () => {
    started.resolve();
    return new Promise((resolve) => finish.push(resolve));
  });
  await host.attached();
  void (await bridge.agent()).text("app_slow");
  await started.promise;

  started = Promise.withResolvers();
  await bridge.start();
  await host.attached();
  const second = (await bridge.agent()).text("app_slow"); // it has the id that the first had
  await started.promise;
  finish[0]?.("the first agent's");
  finish[1]?.("the second agent's");
  expect(await second).toBe("the second agent's");
});

test("an SDK server runs in a page, and its user is asked before a tool runs", async ({ bridge, site, page }) => {
  await bridge.start("--allow-origin", site);
  const contents = `
    import { McpServer } from "@modelcontextprotocol/server";
    const server = new McpServer({ name: "existing", version: "1" });
    server.registerTool("title", { title: "Read the title" }, () => ({ content: [{ type: "text", text: document.title }] }));
    window.host = new library.BridgeTransport(${JSON.stringify({ name: "sdk", bridge: bridge.url, token: bridge.token, confirm: true })});
    window.server = server;
    server.connect(host);`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    write: false,
  });
  await visit(page, site);
  await page.addScriptTag({ content: outputFiles[0]?.text });
  await page.evaluate(() => host.attached());

  const agent = await bridge.agent();
  const allowed = agent.text("sdk_title", { note: "<b>\u202e" });
  await expect(page.getByRole("dialog", { name: "An agent wants to run Read the title" })).toContainText(
    '"note": "<b>\\u{202e}"',
  );
  await page.getByRole("button", { name: "Allow" }).click();
  expect(await allowed).toBe("Test page");

  const denied = agent.text("sdk_title");
  await expect(page.getByRole("button", { name: "Deny" })).toBeEnabled();
  await page.keyboard.press("Escape");
  expect(await denied).toContain("declined");

  const outdated = agent.text("sdk_title");
  await expect(page.getByRole("dialog")).toBeVisible();
  await page.evaluate("void server.registerTool('other', {}, () => ({ content: [] }))");
  expect(await outdated).toContain("tools changed while the user was asked");

  const cancel = new AbortController();
  agent.callTool({ name: "sdk_title" }, { signal: cancel.signal }).catch(() => {});
  await expect(page.getByRole("dialog")).toBeVisible();
  cancel.abort();
  await expect(page.getByRole("dialog")).toBeHidden();
});
