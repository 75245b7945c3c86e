// An agent built on the official TypeScript SDK, driven by a test. Each input line is an operation
// and its params. Each output line is a kind and a value: "result", "error", or what a host sent.
import { createInterface } from "node:readline";

const [major, url, revision] = process.argv.slice(2);
const stateless = revision === "2026-07-28";
const print = (kind, value) => console.log(kind, JSON.stringify(value ?? {}));

const info = { name: "typescript-agent", version: "1.0.0" };
const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: { listChanged: true } };
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
const answers = {
  "sampling/createMessage": () => ({ role: "assistant", model: "m", content: { type: "text", text: "sampled-word" } }),
  "elicitation/create": ({ params }) =>
    params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "elicited-word" } },
  "roots/list": () => ({ roots: [{ uri: "file:///root-word" }] }),
};

let client;
let callTool;
if (major === "1") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  client = new Client(info, { capabilities });
  for (const schema of [types.CreateMessageRequestSchema, types.ElicitRequestSchema, types.ListRootsRequestSchema]) {
    client.setRequestHandler(schema, answers[schema.shape.method.value]);
  }
  callTool = (params, options) => client.callTool(params, undefined, options);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
} else {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  client = new Client(info, { capabilities, versionNegotiation: { mode: stateless ? { pin: revision } : "legacy" } });
  for (const [method, answer] of Object.entries(answers)) client.setRequestHandler(method, answer);
  callTool = (params, options) => client.callTool(params, options);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
}
client.fallbackNotificationHandler = async ({ method, params }) => print(method, params);
if (stateless) await client.listen({ toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true });

const _meta = {};
const operations = {
  callTool: (params) => callTool({ ...params, _meta }, { onprogress: (p) => print("notifications/progress", p) }),
  async callAndCancel(params) {
    const abort = new AbortController();
    await callTool(params, { signal: abort.signal, onprogress: () => abort.abort() }).catch(() => {});
    return { cancelled: abort.signal.aborted };
  },
  async runTask(params) {
    await client.listTools();
    const seen = [];
    for await (const message of client.experimental.tasks.callToolStream(params)) seen.push(message);
    return { seen, listed: await client.experimental.tasks.listTasks() };
  },
  async subscribe({ uri }) {
    await (stateless ? client.listen({ resourceSubscriptions: [uri] }) : client.subscribeResource({ uri }));
  },
  async setLevel({ level }) {
    if (stateless) _meta["io.modelcontextprotocol/logLevel"] = level;
    else await client.setLoggingLevel(level);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { operation, params } = JSON.parse(line);
  try {
    print("result", await (operations[operation] ?? client[operation].bind(client))(params));
  } catch (error) {
    print("error", String(error));
  }
}
await client.close();
