import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { test as base, chromium, expect, type Page } from "@playwright/test";
import type * as Library from "mcpbridge";
import { connect, type Host, type Options } from "../dist/mcpbridge.js";
import { Bridge } from "./bridge.ts";
import { chromiumFlags, chromiumPath } from "./browser.ts";
import { Process } from "./process.ts";
import { bin, root } from "./setup.ts";

declare global {
  /** What the pages of the test site have. */
  var library: typeof Library;
  var host: Library.Host;
}

const scripts: Record<string, string> = {
  "/library.js": "web/dist/mcpbridge.js",
  "/polyfill.js": "web/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js",
};

/**
 * Serves pages that load the library. With ?options=JSON they attach, with a tool that says which tab it is.
 * With ?html=TEXT it serves that instead.
 */
export const pages: RequestListener = (request, response) => {
  const script = scripts[request.url ?? ""];
  response.setHeader("Content-Type", script ? "text/javascript" : "text/html");
  response.end(
    script
      ? readFileSync(join(root, script))
      : (new URL(request.url ?? "", "http://site").searchParams.get("html") ??
          `<!doctype html><title>Test page</title><script type="module">
        window.library = await import("/library.js");
        const query = new URLSearchParams(location.search);
        if (query.has("options")) {
          window.host = library.connect(JSON.parse(query.get("options")));
          host.tool({ name: "which" }, () => query.get("tab"));
        }
        document.body.append("Loaded");
      </script><body>`),
  );
};

export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Opens a page of the test site. */
export async function visit(page: Page, site: string, options?: Options, tab = "only"): Promise<Page> {
  await page.goto(`${site}/?${options ? new URLSearchParams({ options: JSON.stringify(options), tab }) : ""}`);
  await page.getByText("Loaded").waitFor();
  return page;
}

/** Waits until a page's host is in a state, and returns the error that led to it. */
export const reaches = (page: Page, state: Library.State) =>
  page.evaluate(async (state) => {
    while (host.state !== state)
      await new Promise((next) => host.addEventListener("statechange", next, { once: true }));
    return { reason: host.error?.reason, message: host.error?.message };
  }, state);

/** Reads the code that a page shows, and approves it in the console. */
export async function approve(page: Page, admin: Page): Promise<void> {
  const code = await page
    .getByRole("dialog")
    .getByText(/^\w{3}-\w{3}$/)
    .innerText();
  await admin.getByLabel("Code that the page shows").first().fill(code);
  await admin.getByRole("button", { name: "Approve" }).first().click();
}

interface Fixtures {
  bridge: Bridge;
  /** The origin of the test site. */
  site: string;
  /** The URL of the example. */
  board: string;
  /** The console, logged in. The test fails if it throws, breaks its policy or asks another origin for anything. */
  admin: Page;
  /** Opens a tab that really loses the focus, freezes and is cached, in a browser of the test's own. */
  newTab(): Promise<Page>;
  /** Attaches a host from this process, with the built library. */
  attach(options: Options): Host;
}

// The library warns of each failure, and these tests cause many.
console.warn = () => {};

export const test = base.extend<Fixtures>({
  browser: async ({ browser, browserName }, use) => {
    if (browserName === "firefox") {
      // Playwright sets a colour scheme for each context, with a command that Firefox ESR does not have.
      // biome-ignore lint/suspicious/noExplicitAny: there is no public way to leave that command out
      const session = (browser as any)._connection.toImpl(browser)._browserSession;
      const send = session.send.bind(session);
      session.send = async (method: string, params: object) =>
        method === "emulation.setMediaFeaturesOverride" ? {} : send(method, params);
    }
    await use(browser);
  },
  bridge: async ({ site: _ }, use, info) => {
    const bridge = new Bridge();
    await bridge.start();
    await use(bridge);
    if (info.status !== "passed") await info.attach("bridge-server", { body: bridge.server.output });
    await bridge.dispose();
  },
  site: async ({ baseURL: _ }, use) => {
    const server = createServer(pages);
    await use(`http://localhost:${await listen(server)}`);
    server.close().closeAllConnections();
  },
  board: async ({ bridge }, use) => {
    const board = new Process(join(bin, "board"), ["-bridge", bridge.url, "-page", "127.0.0.1:0"]);
    await use(await board.printed(/Open the board: +(\S+)\n/));
    await board.stop();
  },
  admin: async ({ bridge, browser }, use) => {
    const context = await browser.newContext();
    const page = await context.newPage();
    const faults: string[] = [];
    // Firefox reports a socket that cannot connect as the page's error, and some tests stop the bridge on purpose.
    const isRedial = (message: string) => /^Firefox can.t establish a connection to the server at ws:/.test(message);
    page.on("pageerror", (error) => isRedial(error.message) || faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on("request", (request) => request.url().startsWith(`${bridge.url}/`) || faults.push(request.url()));
    await page.goto(await bridge.loginLink());
    await expect(page.getByText("Live", { exact: true })).toBeVisible();
    await use(page);
    await context.close();
    expect(faults).toEqual([]);
  },
  newTab: async ({ baseURL: _ }, use) => {
    const ignoreDefaultArgs = ["--disable-back-forward-cache"];
    const browser = await chromium.launch({ executablePath: chromiumPath(), args: chromiumFlags, ignoreDefaultArgs });
    const context = await browser.newContext({ viewport: null });
    await use(async () => {
      const page = await context.newPage();
      // Playwright tells every page that it is in front, and only its own DevTools session can undo that.
      // biome-ignore lint/suspicious/noExplicitAny: there is no public way to that session
      const session = (page as any)._connection.toImpl(page).delegate._mainFrameSession._client;
      await session.send("Emulation.setFocusEmulationEnabled", { enabled: false });
      return page;
    });
    await browser.close();
  },
  attach: async ({ bridge }, use) => {
    const hosts: Host[] = [];
    await use((options) => {
      const host = connect({ bridge: bridge.url, token: bridge.token, ...options });
      hosts.push(host);
      return host;
    });
    await Promise.all(hosts.map((host) => host.close()));
  },
});

export { expect };
