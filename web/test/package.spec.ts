import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { minify } from "terser";
import { expect, test } from "./fixtures.ts";
import { Process } from "./process.ts";
import { root } from "./setup.ts";

test("the core is under 12 KiB gzipped, and the transport and WebMCP add less than 1 KiB", async ({ bridge }) => {
  const contents = 'export { askUser, BridgeError, connect } from "./dist/mcpbridge.js";';
  const stdin = { contents, resolveDir: join(root, "web") };
  const { outputFiles } = await build({ stdin, bundle: true, format: "esm", write: false });
  const core = await minify(outputFiles[0]?.text as string, { module: true });
  expect(gzipSync(core.code as string).length).toBeLessThan(12 << 10);
  const served = await (await fetch(`${bridge.url}/mcpbridge.js`)).arrayBuffer();
  expect(gzipSync(served).length).toBeLessThan(13 << 10);
});

test("the packed library installs alone, and its types and code work", async ({ bridge }, info) => {
  const cwd = info.outputPath("app");
  const run = (command: string, ...args: string[]) => execFileSync(command, args, { cwd, encoding: "utf8" }).trim();
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), '{"type":"module"}');
  const packed = run("npm", "pack", "--silent", join(root, "web"));
  run("npm", "install", "--offline", "--no-audit", "--no-fund", packed);
  expect(readdirSync(join(cwd, "node_modules")).filter((name) => !name.startsWith("."))).toEqual(["mcpbridge"]);
  expect(readdirSync(join(cwd, "node_modules/mcpbridge")).sort()).toEqual([
    "LICENSE",
    "README.md",
    "dist",
    "package.json",
  ]);
  writeFileSync(
    join(cwd, "app.ts"),
    `import { connect, type Infer } from "mcpbridge";
    export const host = connect(${JSON.stringify({ name: "app", bridge: bridge.url, token: bridge.token })});
    export const halved = host.event({ name: "halved" });
    const inputSchema = { properties: { n: { type: "number" } }, required: ["n"] } as const;
    // @ts-expect-error the schema gives the arguments their type
    export const wrong: Infer<typeof inputSchema> = { n: "1" };
    host.tool({ name: "half", inputSchema }, ({ n }, { principal }) => [n / 2, principal.length > 0]);
    host.tool({ name: "quit" }, () => void setTimeout(() => host.close()));
    await host.attached();
    console.log(host.state);`,
  );
  // The shipped declarations are checked too: as a Node project sees them, and as a bundled page does.
  const node = {
    module: "nodenext",
    lib: ["es2023"],
    types: ["node"],
    typeRoots: [join(root, "web/node_modules/@types")],
  };
  for (const options of [node, { module: "preserve", types: [] }]) {
    const compilerOptions = { strict: true, declaration: true, skipLibCheck: false, ...options };
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["app.ts"] }));
    run(process.execPath, join(root, "web/node_modules/typescript/bin/tsc"));
  }
  const app = new Process(process.execPath, [join(cwd, "app.js")]);
  await app.printed(/(attached)\n/);
  const agent = await bridge.agent();
  expect(await agent.text("app_half", { n: 84 })).toBe("[42,true]");
  await agent.text("app_quit");
  await app.exited; // so nothing keeps the process alive
});
