// Builds what the Go packages embed and what npm packs. The output is committed; CI checks that it is current.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { minify } from "terser";

process.chdir(import.meta.dirname);
rmSync("dist", { recursive: true, force: true });

const shared = { bundle: true, format: "esm", target: "es2022", logLevel: "warning" };
// The library has a limit on its gzipped size, which takes a second minifier and short names for internal members.
// None of these may be a name in the public API, in a frame or on an object of the platform's.
const mangleProps =
  /^(beat|dial|drain|dropped|flush|focusedAt|follow|handler|listed|pinged|receive|refusal|serve|spent|woke|write)$/;
const library = await build({ ...shared, minify: true, mangleProps, entryPoints: ["src/index.ts"], write: false });
const compress = { passes: 3, hoist_funs: true };
const { code } = await minify(library.outputFiles[0].text, { module: true, ecma: 2022, compress });
mkdirSync("dist");
writeFileSync("dist/mcpbridge.js", `${code}\n`);
await build({
  ...shared,
  minify: true,
  entryPoints: ["console/main.ts", "console/style.css", "console/index.html", "console/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist/console",
});
await build({
  ...shared,
  entryPoints: ["../examples/board/board.ts"],
  external: ["mcpbridge"],
  banner: { js: "// Built from board.ts by web/build.mjs." },
  outfile: "../examples/board/page/board.js",
});
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.types.json"], { stdio: "inherit" });
writeFileSync("dist/mcpbridge.d.ts", 'export * from "./types/index.js";\n');

// Only the declarations that the entry point leads to are packed. They name each other as every TypeScript allows.
const reached = new Set(["index.d.ts"]);
for (const file of reached) {
  const declarations = readFileSync(`dist/types/${file}`, "utf8").replace(/"\.\/(\w+)\.ts"/g, (_, name) => {
    reached.add(`${name}.d.ts`);
    return `"./${name}.js"`;
  });
  writeFileSync(`dist/types/${file}`, declarations);
}
for (const file of readdirSync("dist/types")) if (!reached.has(file)) rmSync(`dist/types/${file}`);
