// The client that the conformance suite runs, with a server's URL as the last argument. It does what a
// user of bridge-client does: publish the server, call its tools, and log in whenever that is advised.
// The variables BRIDGE_CLIENT, MCPBRIDGE_BRIDGE and MCPBRIDGE_TOKEN name the command and a running bridge.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const maxLogins = 3;
const name = `h${process.pid}`;
const data = mkdtempSync(join(tmpdir(), "conformance-client-"));
const config = join(data, "config.json");
const context: { client_id?: string; client_secret?: string } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const entry = {
  url: process.argv.at(-1),
  protocol: process.env.MCP_CONFORMANCE_PROTOCOL_VERSION === "2026-07-28" ? "2026-07-28" : undefined,
  oauth: {
    clientId: context.client_id,
    clientSecret: context.client_secret,
    clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
  },
};
writeFileSync(config, JSON.stringify({ mcpServers: { [name]: entry } }));

function start(...args: string[]) {
  const child = spawn(process.env.BRIDGE_CLIENT as string, args, { env: { ...process.env, MCPBRIDGE_DATA: data } });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk: Buffer) => {
      output += chunk;
      process.stderr.write(chunk);
      child.emit("output");
    });
  }
  const closed = once(child, "close");
  return {
    async ended() {
      const [code] = await closed;
      return { ok: code === 0, output };
    },
    async printed(pattern: RegExp): Promise<string> {
      let over = false;
      while (!pattern.test(output) && !over) {
        over = await Promise.race([once(child, "output").then(() => false), closed.then(() => true)]);
      }
      return output.match(pattern)?.[0] ?? "";
    },
    stop: () => child.kill(),
  };
}

async function callTools(): Promise<boolean> {
  const host = start("--config", config);
  try {
    if ((await host.printed(/msg=attached|the server is down/)) !== "msg=attached") return false;
    const { output } = await start("list", "--host", name, "--json").ended();
    const tools = [...output.matchAll(/"name": ?"([^"]+)"/g)].map((match) => match[1]);
    for (const tool of tools) {
      if (!(await start("call", "--host", name, tool).ended()).ok) return false;
    }
    return tools.length > 0;
  } finally {
    host.stop();
    await host.ended();
  }
}

async function logIn(): Promise<boolean> {
  const login = start("login", name, "--config", config, "--no-browser");
  const address = await login.printed(/(?<= {2})http\S+(?=\n)/);
  if (address) await fetch(address); // The suite's provider agrees at once, and redirects to the command.
  return (await login.ended()).ok;
}

let works = await callTools();
for (let logins = 0; !works && logins < maxLogins && (await logIn()); logins++) works = await callTools();
rmSync(data, { recursive: true });
process.exit(works ? 0 : 1);
