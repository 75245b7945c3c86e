import { createServer, request as forward } from "node:http";
import { join } from "node:path";
import { getUiCapability, RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps/server";
import { McpServer } from "@modelcontextprotocol/server";
import { build } from "esbuild";
import { BridgeTransport } from "../dist/mcpbridge.js";
import type { Bridge } from "./bridge.ts";
import { expect, listen, test } from "./fixtures.ts";
import { Process } from "./process.ts";
import { bin, root } from "./setup.ts";

const appServer = join(root, "web/node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js");

/** Serves an empty page, and passes /mcp on to the bridge with the token, as the back end of a chat site would. */
function chatSite(bridge: Bridge) {
  return createServer((request, response) => {
    if (!request.url?.startsWith("/mcp")) {
      response.setHeader("Content-Type", "text/html").end("<!doctype html><title>Chat</title><body>");
      return;
    }
    const own = Object.entries(request.headers).filter(([name]) => /^(mcp-|accept$|content-type$)/.test(name));
    const headers = { ...Object.fromEntries(own), authorization: `Bearer ${bridge.token}` };
    const onward = forward(bridge.url + request.url, { method: request.method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    onward.on("error", () => response.destroy());
    request.pipe(onward);
  });
}

test("a real MCP App shows a result and calls its own tool, in the official host", async ({ bridge, page }) => {
  const flags = ["--bridge", bridge.url, "--data", bridge.data, "--name", "clock"];
  const client = new Process(join(bin, "bridge-client"), [...flags, "--", process.execPath, appServer, "--stdio"]);
  const site = chatSite(bridge);
  try {
    const entryPoints = [join(root, "web/test/apps-host.ts")];
    const { outputFiles } = await build({ entryPoints, bundle: true, write: false });
    const origin = `http://localhost:${await listen(site)}`;
    await client.printed(/msg=attached/);

    for (const [endpoint, tool] of [
      ["/mcp", "clock_get-time"],
      ["/mcp?search=1&keep=clock_*", "clock_get-time"],
      ["/mcp/clock", "get-time"],
    ] as const) {
      await page.goto(origin);
      await page.addScriptTag({ content: outputFiles[0]?.text });
      await page.evaluate(([endpoint, tool]) => showApp(endpoint, tool), [endpoint, tool] as const);
      const app = page.frameLocator("iframe");
      const time = app.locator("#server-time");
      const timestamp = /^\d{4}-\d\d-\d\dT/;
      await expect(time).toHaveText(timestamp);

      const first = await time.innerText();
      const sent = page.waitForRequest((request) => request.postData()?.includes("tools/call") ?? false);
      await app.getByRole("button", { name: "Get Server Time" }).click();
      expect((await sent).postDataJSON().params.name).toBe("get-time");
      await expect(time).not.toHaveText(first);
      await expect(time).toHaveText(timestamp);
    }
  } finally {
    site.close().closeAllConnections();
    await client.stop();
  }
});

test("the official helper finds MCP Apps among the capabilities that a host is told of", async ({ bridge }) => {
  const server = new McpServer({ name: "asks", version: "1" });
  const initialized = new Promise<void>((resolve) => {
    server.server.oninitialized = resolve;
  });
  await server.connect(new BridgeTransport({ name: "asks", bridge: bridge.url, token: bridge.token }));
  await initialized;
  expect(getUiCapability(server.server.getClientCapabilities())).toEqual({ mimeTypes: [RESOURCE_MIME_TYPE] });
  await server.close();
});
