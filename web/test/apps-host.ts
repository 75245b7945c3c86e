/** A page that shows MCP Apps, made of the official host library. apps.spec.ts bundles it. */
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  PostMessageTransport,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";

declare global {
  /** Calls a tool as a model would, and shows the result in the tool's app. */
  var showApp: (endpoint: string, tool: string) => Promise<void>;
}

globalThis.showApp = async (endpoint, name) => {
  const info = { name: "apps-host", version: "1" };
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } };
  const client = new Client(info, { capabilities: { extensions } });
  await client.connect(new StreamableHTTPClientTransport(new URL(endpoint, location.href)));

  const { tools } = await client.listTools();
  const uri = getToolUiResourceUri(tools.find((tool) => tool.name === name) ?? {});
  if (!uri) throw new Error(`The tool ${name} has no app.`);
  const [resource] = (await client.readResource({ uri })).contents;
  if (resource?.mimeType !== RESOURCE_MIME_TYPE || !("text" in resource)) throw new Error(`${uri} is no app.`);
  const result = await client.callTool({ name, arguments: {} });

  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.sandbox.add("allow-scripts");
  const view = frame.contentWindow as Window;
  const bridge = new AppBridge(client, info, { serverTools: {}, serverResources: {} });
  const initialized = new Promise((resolve) => {
    bridge.oninitialized = resolve;
  });
  await bridge.connect(new PostMessageTransport(view, view));
  frame.srcdoc = resource.text;
  await initialized;
  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(result);
};
