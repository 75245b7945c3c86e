import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import react from "@vitejs/plugin-react";
import { createServer } from "vite";
import { test as base } from "./fixtures.ts";
import { root } from "./setup.ts";

/** An app under Vite's development server. */
export interface App {
  url: string;
  /** Saves a file of the app, as its developer would. The page loads main.tsx, and OPTIONS attach it as "app". */
  save(file: string, source: string): void;
  /** Loads a module of the app as a server that renders it would. */
  load(file: string): Promise<Record<string, unknown>>;
}

export const test = base.extend<{ app: App }>({
  app: async ({ bridge }, use, info) => {
    const folder = info.outputPath("app");
    mkdirSync(join(folder, "node_modules"), { recursive: true });
    symlinkSync(join(root, "web"), join(folder, "node_modules/mcpbridge"));
    for (const name of ["react", "react-dom", "zod"]) {
      symlinkSync(join(root, "web/node_modules", name), join(folder, "node_modules", name));
    }
    writeFileSync(
      join(folder, "index.html"),
      '<!doctype html><main></main><script type="module" src="main.tsx"></script>',
    );
    const server = await createServer({
      root: folder,
      configFile: false,
      logLevel: "error",
      plugins: [react()],
      define: { OPTIONS: JSON.stringify({ name: "app", bridge: bridge.url, token: bridge.token }) },
      optimizeDeps: { noDiscovery: true, include: ["react-dom/client", "mcpbridge", "mcpbridge/react", "zod"] },
      server: { host: "127.0.0.1", port: 0 },
    });
    await server.listen();
    const url = new URL(server.resolvedUrls?.local[0] as string).origin;
    await bridge.start("--allow-origin", url);
    await use({
      url,
      save: (file, source) => writeFileSync(join(folder, file), source),
      load: (file) => server.ssrLoadModule(`/${file}`),
    });
    await server.close();
  },
});
