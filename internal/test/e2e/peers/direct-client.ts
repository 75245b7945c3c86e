// Tries servers with the official TypeScript client and nothing in between. The argument is a JSON
// object of servers by name. Each one's tool echo is listed and called twice, with a new connection after
// any failure. The output is one JSON object, of the two texts or the last error by name.
import { randomUUID } from "node:crypto";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

type Remote = { url: string; type?: "sse"; headers?: Record<string, string> };
type Entry = Remote | { command: string; args: string[]; env: Record<string, string> };
type Outcome = { texts: string[]; error?: string };

const tries = 3;

// A browser keeps cookies and Node does not, so this stands in for the browser.
function fetchWithCookie(): typeof fetch {
  let cookie = "";
  return async (url, init) => {
    const headers = new Headers(init?.headers);
    if (cookie) headers.set("Cookie", cookie);
    const response = await fetch(url, { ...init, headers });
    cookie = response.headers.getSetCookie()[0]?.split(";")[0] ?? cookie;
    return response;
  };
}

function transportFor(entry: Entry) {
  if ("command" in entry) return new StdioClientTransport(entry);
  const options = { requestInit: { headers: entry.headers }, fetch: fetchWithCookie() };
  const url = new URL(entry.url);
  return entry.type === "sse" ? new SSEClientTransport(url, options) : new StreamableHTTPClientTransport(url, options);
}

async function use(entry: Entry): Promise<Outcome> {
  const texts: string[] = [];
  let error = "";
  for (let i = 0; i < tries; i++) {
    const client = new Client({ name: "direct-client", version: "1.0.0" });
    try {
      await client.connect(transportFor(entry));
      const tool = (await client.listTools()).tools.find(({ name }) => name.endsWith("echo"));
      if (!tool) throw new Error("echo is not listed");
      while (texts.length < 2) {
        const result = await client.callTool({ name: tool.name, arguments: { nonce: randomUUID() } });
        texts.push((result.content as { text: string }[])[0].text);
      }
      return { texts };
    } catch (caught) {
      error = String(caught);
    } finally {
      await client.close();
    }
  }
  return { texts, error };
}

const entries: Record<string, Entry> = JSON.parse(process.argv[2]);
const outcomes = await Promise.all(Object.entries(entries).map(async ([name, entry]) => [name, await use(entry)]));
console.log(`outcomes: ${JSON.stringify(Object.fromEntries(outcomes))}`);
