import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import react from "@vitejs/plugin-react";
import { createServer } from "vite";
import { test as base, expect } from "./fixtures.ts";
import { root } from "./setup.ts";

/** An app under Vite's development server. */
export interface App {
  url: string;
  /** Saves a file of the app, as its developer would. The page loads main.tsx, and OPTIONS attach it as "app". */
  save(file: string, source: string): void;
  /** Saves a file again while the page is open, which makes a hot reload. */
  edit(file: string, source: string): Promise<void>;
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
      // Vite's watcher drops a save that follows another within 50 ms, so edit tells it of each.
      server: { host: "127.0.0.1", port: 0, watch: null },
    });
    await server.listen();
    const url = new URL(server.resolvedUrls?.local[0] as string).origin;
    await bridge.start("--allow-origin", url);
    await use({
      url,
      save: (file, source) => writeFileSync(join(folder, file), source),
      edit: async (file, source) => {
        await expect.poll(() => server.ws.clients.size, "the page listens for hot reloads").toBeGreaterThan(0);
        writeFileSync(join(folder, file), source);
        server.watcher.emit("change", join(folder, file));
      },
      load: (file) => server.ssrLoadModule(`/${file}`),
    });
    await server.close();
  },
});
