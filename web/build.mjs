// Builds what the Go packages embed and what npm packs. The output is committed; CI checks that it is current.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { minify } from "terser";

process.chdir(import.meta.dirname);
rmSync("dist", { recursive: true, force: true });

const shared = { bundle: true, format: "esm", target: "es2022", logLevel: "warning" };
// The library has a limit on its gzipped size, so it is minified twice, and these internal members get short names.
// None of them may be a name in the public API, in a frame or on an object of the platform's.
const internalMembers = `askConsent audience bytes canRetry dialer drain fixed flush focusedAt handler leave
  onAnswer onDrop onEnd onFocus onFreeze onMessage onOpen onPing onSocketLost onState onWake read reader receive redial
  removal removed replaceOlder sendClaim sendPage serve startCursor subscribed templates wake wakeStreams watch write`;
const mangleProps = new RegExp(`^(${internalMembers.split(/\s+/).join("|")})$`);
const library = await build({ ...shared, minify: true, mangleProps, entryPoints: ["src/index.ts"], write: false });
const compress = { passes: 3, hoist_funs: true, unsafe_arrows: true };
const { code } = await minify(library.outputFiles[0].text, { module: true, ecma: 2022, compress });
mkdirSync("dist");
writeFileSync("dist/mcpbridge.js", `${code}\n`);

// The React bindings import the library, so that an app which uses both has one copy of it.
const importLibrary = {
  name: "library",
  setup: (plugin) =>
    plugin.onResolve({ filter: /^\.\/index\.ts$/ }, () => ({ path: "./mcpbridge.js", external: true })),
};
await build({
  ...shared,
  entryPoints: ["src/react.ts"],
  external: ["react"],
  plugins: [importLibrary],
  banner: { js: '"use client";' },
  outfile: "dist/react.js",
});
await build({
  ...shared,
  minify: true,
  entryPoints: [
    "console/main.ts",
    "console/consent.ts",
    "console/style.css",
    "console/index.html",
    "console/consent.html",
    "console/icon.svg",
  ],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist/console",
});
await build({
  ...shared,
  entryPoints: ["../examples/board/board.ts"],
  alias: { mcpbridge: "./dist/mcpbridge.js" },
  minify: true,
  banner: { js: "// Built from board.ts, with the library, by web/build.mjs." },
  outfile: "../examples/board/page/board.js",
});
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.types.json"], { stdio: "inherit" });
writeFileSync("dist/mcpbridge.d.ts", 'export * from "./types/index.js";\n');

// Only the declarations that the entry points lead to are packed. They name each other as every TypeScript allows.
const reached = new Set(["index.d.ts", "react.d.ts"]);
for (const file of reached) {
  const declarations = readFileSync(`dist/types/${file}`, "utf8").replace(/"\.\/(\w+)\.ts"/g, (_, name) => {
    reached.add(`${name}.d.ts`);
    return `"./${name}.js"`;
  });
  writeFileSync(`dist/types/${file}`, declarations);
}
for (const file of readdirSync("dist/types")) if (!reached.has(file)) rmSync(`dist/types/${file}`);
