import { join } from "node:path";
import type { Bridge } from "./bridge.ts";
import { test as base, expect } from "./fixtures.ts";
import { Process } from "./process.ts";
import { root } from "./setup.ts";
import { subscribe } from "./subscriber.ts";

const folder = join(root, "examples/python");

/** Runs Python with the example on its path. The variable PYTHON names one that has mcp and websockets. */
const test = base.extend<{ python(args: string[], env?: Record<string, string>): Process }>({
  python: async ({ bridge }, use) => {
    const started: Process[] = [];
    await use((args, env) => {
      const defaults = {
        MCPBRIDGE_BRIDGE: bridge.url,
        MCPBRIDGE_DATA: bridge.data,
        PYTHONPATH: folder,
        PYTHON_COLORS: "0",
      };
      const python = new Process(process.env.PYTHON ?? "python3", ["-B", ...args], { ...defaults, ...env });
      started.push(python);
      return python;
    });
    await Promise.all(started.map((python) => python.stop()));
  },
});

const notes = [join(folder, "notes.py")];

async function add(bridge: Bridge, session: string, text: string): Promise<string> {
  const agent = await bridge.agent(`?session=${session}`);
  await agent.listed("notes_add", "notes_clear");
  return agent.text("notes_add", { text });
}

test("a host knows each call's session, and its events and questions reach only that", async ({ bridge, python }) => {
  const host = python(notes);
  await host.printed(/attached/);
  const [a, b] = await Promise.all(["a", "b"].map((session) => subscribe(bridge, { name: "notes.added" }, session)));
  const tea = await subscribe(bridge, { name: "notes.added", arguments: { text: "tea" } }, "a");
  expect(await add(bridge, "a", "milk")).toBe("a has 1 notes.");
  expect(await add(bridge, "b", "ünï")).toBe("b has 1 notes.");
  expect(await add(bridge, "a", "tea")).toBe("a has 2 notes.");
  expect(await a?.take(2)).toEqual([{ text: "milk" }, { text: "tea" }]);
  expect(await b?.take(1)).toEqual([{ text: "ünï" }]);
  expect(await tea.take(1)).toEqual([{ text: "tea" }]);

  const bothAsked = Promise.withResolvers<void>();
  let asked = 0;
  const clear = async (session: string, sure: boolean) => {
    const agent = await bridge.agent(`?session=${session}`);
    agent.setRequestHandler("elicitation/create", async ({ params }) => {
      expect(params.message).toBe(`Delete the notes of ${session}?`);
      if (++asked === 2) bothAsked.resolve();
      await bothAsked.promise;
      return { action: "accept", content: { sure } };
    });
    return agent.text("notes_clear");
  };
  expect(await Promise.all([clear("a", true), clear("b", false)])).toEqual(["Deleted.", "Kept."]);
  expect(host.output).not.toMatch(/WARNING|Failed to validate|Traceback/);
});

test("a host waits for the bridge and dials again, and its own restart leaves a gap", async ({ bridge, python }) => {
  await bridge.stop();
  const host = python(notes);
  await host.printed(/not attached/);
  await bridge.start();
  expect(await add(bridge, "a", "one")).toBe("a has 1 notes.");
  await bridge.start();
  expect(await add(bridge, "a", "two")).toBe("a has 2 notes.");

  const events = await subscribe(bridge, { name: "notes.added" }, "a");
  await add(bridge, "a", "three");
  expect(await events.take(1)).toEqual([{ text: "three" }]);
  await host.stop();
  await python(notes).printed(/attached/);
  await add(bridge, "a", "four");
  expect(await events.take(2)).toEqual(["instance_changed", { text: "four" }]);
});

test("a burst that overflows the buffer leaves a gap, and then what is left", async ({ bridge, python }) => {
  const source = `
from mcp.server.fastmcp import FastMCP
from mcpbridge import Host
server = FastMCP("app")
host = Host(server, name="app")
tick = host.event("tick", replay=2)
@server.tool()
def burst() -> None:
    for n in range(5):
        tick.emit({"n": n})
host.run()`;
  await python(["-c", source]).printed(/attached/);
  const events = await subscribe(bridge, { name: "app.tick" });
  await (await bridge.agent()).text("app_burst");
  expect(await events.take(3)).toEqual(["truncated", { n: 3 }, { n: 4 }]);
});

test("a host that is refused stops, and says why without its token", async ({ python }) => {
  const host = python(notes, { MCPBRIDGE_TOKEN: "s3cret" });
  await host.exited;
  expect(host.output).toMatch(/RefusedError: .*token is missing or wrong/);
  expect(host.output).not.toContain("s3cret");
});

test("a bare SDK server that asks for no notices prints no warning", async ({ bridge, python }) => {
  const source = `
import asyncio, sys
from mcp.client.websocket import websocket_client
from mcp.server.lowlevel import Server
from websockets.asyncio.client import connect
import mcp.client.websocket
mcp.client.websocket.ws_connect = lambda url, **options: connect(url, additional_headers={"Authorization": "Bearer " + sys.argv[2]}, **options)
server = Server("bare")
@server.list_tools()
async def tools():
    return [mcp.Tool(name="t", inputSchema={"type": "object"})]
@server.call_tool()
async def call(name, arguments):
    print("called", file=sys.stderr, flush=True)
    return []
async def main():
    async with websocket_client(sys.argv[1]) as (read, write):
        await server.run(read, write, server.create_initialization_options())
asyncio.run(main())`;
  const outputOf = async (name: string, query: string) => {
    const url = `${bridge.url.replace("http", "ws")}/attach?name=${name}${query}`;
    const host = python(["-c", source, url, bridge.token]);
    const agent = await bridge.agent(`?tools=${name}_*`);
    await agent.listed(`${name}_t`);
    await agent.text(`${name}_t`);
    await host.printed(/called\n/);
    return host.output;
  };
  expect(await outputOf("told", "")).toContain("notifications/mcpbridge/attached");
  expect(await outputOf("quiet", "&notices=none")).not.toContain("Failed to validate");
});
