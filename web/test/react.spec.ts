import type { Page } from "@playwright/test";
import { expect } from "./fixtures.ts";
import { subscribe } from "./subscriber.ts";
import { test } from "./vite.ts";

const main = `
  import { StrictMode } from "react";
  import { createRoot } from "react-dom/client";
  import { App } from "./App.tsx";
  createRoot(document.querySelector("main")).render(<StrictMode><App /></StrictMode>);`;

/** A counter whose tool has this name. */
const counter = (tool: string) => `
  import { BridgeProvider, useConnection, useEvent, usePageState, useTool } from "mcpbridge/react";
  import { useEffect, useState } from "react";
  import { z } from "zod";

  function Counter() {
    const [count, setCount] = useState(0);
    const inputSchema = z.object({ by: z.number().refine((by) => count + by < 100, "is too much") });
    useTool({ name: "${tool}", inputSchema, confirm: ({ arguments: { by } }) => by !== count }, ({ by }) => {
      setCount(count + by);
      return "was " + count;
    });
    useTool({ name: "reset", enabled: count >= 10 }, () => setCount(0));
    usePageState({ name: "counter" }, { count });
    const emit = useEvent({ name: "counted" });
    useEffect(() => emit({ count }), [count, emit]);
    return <button onClick={() => setCount(count + 1)}>{"Count " + count}</button>;
  }

  function Status() {
    return <p>{useConnection().state}</p>;
  }

  export function App() {
    const [shown, setShown] = useState(true);
    return (
      <BridgeProvider {...OPTIONS}>
        {shown && <Counter />}
        <Status />
        <button onClick={() => setShown(false)}>Leave</button>
      </BridgeProvider>
    );
  }`;

async function countTo(page: Page, count: number): Promise<void> {
  await page.getByRole("button", { name: "Count" }).click();
  await expect(page.getByText(`Count ${count}`)).toBeVisible();
}

test("under StrictMode, hooks see the latest render without registering again", async ({ bridge, app, page }) => {
  app.save("main.tsx", main);
  app.save("App.tsx", counter("add"));
  await page.goto(app.url);
  await expect(page.getByText("attached")).toBeVisible();
  const agent = await bridge.agent();
  expect((await agent.tools()).sort()).toEqual(["app_add", "app_get_state"]);
  expect(bridge.server.output.match(/host attached/g)).toHaveLength(1);

  let changes = 0;
  agent.setNotificationHandler("notifications/tools/list_changed", () => void changes++);
  const updated = new Promise((told) => agent.setNotificationHandler("notifications/resources/updated", told));
  await agent.subscribeResource({ uri: "mcpbridge://app/state://page/counter" });
  const events = await subscribe(bridge, { name: "app.counted" });
  await countTo(page, 1);
  await updated;
  expect(await agent.text("app_add", { by: 1 })).toContain("declined");
  expect(await agent.text("app_add", { by: 99 })).toContain("is too much");
  expect(await agent.text("app_add", { by: 2 })).toBe("was 1");
  expect(await events.take(2)).toEqual([{ count: 1 }, { count: 3 }]);
  expect(await agent.text("app_get_state")).toBe('{"counter":{"count":3}}');
  expect(changes).toBe(0);

  await agent.text("app_add", { by: 7 });
  await agent.listed("app_add", "app_get_state", "app_reset");
  await page.getByRole("button", { name: "Leave" }).click();
  await agent.listed();
  await bridge.stop();
  await expect(page.getByText("reconnecting")).toBeVisible();
});

test("a hot reload swaps a component's tools, and keeps its state and its socket", async ({ bridge, app, page }) => {
  app.save("main.tsx", main);
  app.save("App.tsx", counter("add"));
  await page.goto(app.url);
  await expect(page.getByText("attached")).toBeVisible();
  await countTo(page, 1);
  const agent = await bridge.agent();
  await app.edit("App.tsx", counter("raise"));
  await expect.poll(async () => (await agent.tools()).sort()).toEqual(["app_get_state", "app_raise"]);
  expect(await agent.text("app_raise", { by: 2 })).toBe("was 1");
  expect(bridge.server.output.match(/host attached/g)).toHaveLength(1);
});

test("a server renders the hooks without dialling, and the page takes over", async ({ bridge, app, page }) => {
  app.save("App.tsx", counter("add"));
  app.save(
    "server.tsx",
    `import { renderToString } from "react-dom/server";
    import { App } from "./App.tsx";
    export const html = renderToString(<App />);`,
  );
  const { html } = await app.load("server.tsx");
  expect(html).toContain("<button>Count 0</button><p>connecting</p>");

  app.save(
    "main.tsx",
    `import { hydrateRoot } from "react-dom/client";
    import { App } from "./App.tsx";
    const main = document.querySelector("main");
    main.innerHTML = ${JSON.stringify(html)};
    window.mismatches = [];
    hydrateRoot(main, <App />, { onRecoverableError: (error) => mismatches.push(error.message) });`,
  );
  await page.goto(app.url);
  await expect(page.getByText("attached")).toBeVisible();
  expect(await page.evaluate("mismatches")).toEqual([]);
  expect(await (await bridge.agent()).text("app_add", { by: 2 })).toBe("was 0");
  expect(bridge.server.output.match(/host attached/g)).toHaveLength(1);
});
