// Subscribes with the official TypeScript SDK in one delivery mode, and prints the numbers of three
// ticks. For webhooks it is its own receiver, with the certificate and key in the given file.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { buffer } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";

const [url, delivery, pemFile] = process.argv.slice(2);
const pem = readFileSync(pemFile);
const receiver = createServer({ cert: pem, key: pem }, async (request, response) => {
  const init = { method: request.method, headers: request.headers, body: await buffer(request) };
  const answer = await events.createWebhookHandler()(new Request("https://127.0.0.1/", init));
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
});
await new Promise((listening) => receiver.listen(0, "127.0.0.1", listening));

const events = new EventsClientExtension({ webhook: { url: `https://127.0.0.1:${receiver.address().port}/` } });
const client = new Client(
  { name: "typescript-subscriber", version: "1.0.0" },
  { versionNegotiation: { mode: "auto" }, extensions: [events] },
);
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const onGap = () => console.log("gap");
const subscription = await events.subscribe({ name: "ticker.tick", arguments: { every: 2 }, delivery, onGap });
const numbers = [];
for await (const event of subscription) {
  if (numbers.push(event.data.n) === 3) break;
}
await subscription.cancel();
console.log(subscription.deliveryMode, ...numbers);
await client.close();
receiver.closeAllConnections();
receiver.close();
