import { createServer } from "node:http";
import { test as base, expect, listen } from "./fixtures.ts";
import { Process } from "./process.ts";
import { type Loose, subscribe } from "./subscriber.ts";

/** A window of WebKitGTK, driven over classic WebDriver. */
interface Browser {
  open(url: string): Promise<void>;
  /** Runs a function in the page, and returns its result. */
  run<Result>(script: () => Result): Promise<Awaited<Result>>;
  /** Clicks a button of the library's box with the mouse, once it takes input. */
  click(label: string, times?: number): Promise<void>;
}

/** Finds the box's button in the page, and returns its middle if a click there would reach it. */
const findButton = `
  const label = arguments[0];
  const root = [...document.querySelectorAll("div")].find((holder) => holder.shadowRoot)?.shadowRoot;
  const button = [...(root?.querySelectorAll("button") ?? [])].find((button) => button.textContent === label);
  if (!button || button.disabled) return null;
  const { x, y, width, height } = button.getBoundingClientRect();
  const middle = { x: Math.round(x + width / 2), y: Math.round(y + height / 2) };
  return root.elementFromPoint(middle.x, middle.y) === button ? middle : null;`;

const test = base.extend<{ webkit: Browser }>({
  webkit: async ({ baseURL: _ }, use) => {
    const probe = createServer();
    const port = await listen(probe);
    await new Promise((closed) => probe.close(closed));
    const driver = new Process("WebKitWebDriver", [`--port=${port}`]);
    const send = async (method: string, path: string, body?: object): Promise<Loose> => {
      const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
      const { value } = await response.json();
      if (!response.ok) throw new Error(`${path}: ${value.error}: ${value.message}\n${driver.output}`);
      return value;
    };
    try {
      await expect(() => send("GET", "/status")).toPass();
      const session = `/session/${(await send("POST", "/session", { capabilities: {} })).sessionId}`;
      const execute = (script: string, ...args: unknown[]) => send("POST", `${session}/execute/sync`, { script, args });
      await use({
        open: async (url) => {
          await send("POST", `${session}/url`, { url });
          await expect.poll(() => execute("return document.body.textContent")).toContain("Loaded");
        },
        run: (script) => execute(`return (${script})()`) as never,
        click: async (label, times = 1) => {
          await expect.poll(() => execute(findButton, label)).not.toBeNull();
          const move = { type: "pointerMove", ...(await execute(findButton, label)) };
          const press = ["pointerDown", "pointerUp"].map((type) => ({ type, button: 0 }));
          const actions = [move, ...Array.from({ length: times }, () => press).flat()];
          await send("POST", `${session}/actions`, { actions: [{ type: "pointer", id: "mouse", actions }] });
        },
      });
      await send("DELETE", session);
    } finally {
      await driver.stop();
    }
  },
});

const pageURL = (site: string, options: object) =>
  `${site}/?${new URLSearchParams({ options: JSON.stringify(options), tab: "only" })}`;

test("a page serves tools, state and events, and is the same host after a reload", async ({ bridge, site, webkit }) => {
  await bridge.start("--allow-origin", site);
  const url = pageURL(site, { name: "app", bridge: bridge.url, token: bridge.token });
  await webkit.open(url);
  const instance = await webkit.run(async () => {
    const ticked = host.event({ name: "ticked" });
    host.tool({ name: "tick" }, () => ticked.emit({ n: 1 }));
    host.pageState({ name: "title" }, () => document.title);
    await host.attached();
    return host.instance;
  });
  const [agent, events] = [await bridge.agent(), await subscribe(bridge, { name: "app.ticked" })];
  expect(await agent.text("app_get_state")).toBe('{"title":"Test page"}');
  await agent.text("app_tick");
  expect(await events.take(1)).toEqual([{ n: 1 }]);

  await webkit.open(url);
  expect(await webkit.run(() => host.attached().then(() => host.instance))).toBe(instance);
  await bridge.start("--allow-origin", site);
  const next = await bridge.agent();
  await next.listed("app_which");
  expect(await next.text("app_which")).toBe("only");
});

test("above a modal dialog, a double click allows only the call that was shown", async ({ bridge, site, webkit }) => {
  await bridge.start("--allow-origin", site);
  await webkit.open(pageURL(site, { name: "app", bridge: bridge.url, token: bridge.token, confirm: true }));
  await webkit.run(() => {
    document.body.appendChild(document.createElement("dialog")).showModal();
    return host.attached();
  });
  const agent = await bridge.agent();
  const calls = [agent.text("app_which"), agent.text("app_which")];
  const boxText = () => document.querySelector("dialog > div")?.shadowRoot?.textContent ?? "";
  await expect.poll(() => webkit.run(boxText)).toContain("1 more waiting");
  await webkit.click("Allow", 2);
  await webkit.click("Deny");
  expect((await Promise.all(calls)).sort()).toEqual(["error: The user declined, so the tool did not run.", "only"]);
});

test("a page that cannot pair says so, and asks again", async ({ bridge, site, webkit }) => {
  await bridge.start("--reserve", "app");
  await webkit.open(pageURL(site, { name: "app", bridge: bridge.url }));
  await expect.poll(() => webkit.run(() => host.error?.reason)).toBe("conflict");
  await bridge.start();
  await webkit.click("Ask again");
  await expect.poll(() => webkit.run(() => host.state)).toBe("pairing");
});
