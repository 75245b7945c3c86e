// An event source built on the official TypeScript SDK, over stdio or, with "http", Streamable HTTP.
// Its tool emit makes one event of each type: "pushed" is offered by push, "polled" only by poll.
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { EventsExtension } from "@modelcontextprotocol/server/ext/events";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const events = new EventsExtension({ defaultNextPollMs: 10 });
const word = z.object({ word: z.string() });
const definition = {
  emitOnly: true,
  inputSchema: z.object({ word: z.string().optional().meta({ "x-mcp-header": "Word" }) }),
  payloadSchema: word,
  match: (_context, event, args) => !args.word || event.data.word === args.word,
};
const types = [
  events.registerEvent("pushed", definition),
  events.registerEvent("polled", { ...definition, delivery: { push: false } }),
];

function newServer() {
  const server = new McpServer({ name: "typescript-source", version: "1.0.0" }, { extensions: [events] });
  server.registerTool("emit", { inputSchema: word }, async (data) => {
    for (const type of types) await type.emit({ data });
    return { content: [] };
  });
  return server;
}

if (process.argv[2] === "http") {
  const handler = createMcpHandler(newServer);
  const listener = createServer(async (request, response) => {
    const abort = new AbortController();
    response.on("close", () => abort.abort());
    const { method, headers } = request;
    const body = method === "POST" ? Readable.toWeb(request) : undefined;
    const init = { method, headers, body, duplex: "half", signal: abort.signal };
    const answer = await handler.fetch(new Request("http://127.0.0.1/mcp", init));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  }).listen(0, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${listener.address().port}`));
} else {
  serveStdio(newServer);
}
