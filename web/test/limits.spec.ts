import type { Page } from "@playwright/test";
import { expect, test } from "./fixtures.ts";

// Each limit of the console's page is tried at its figure, and one past it.

const choose = (admin: Page, name: string) => admin.locator(".tools button", { hasText: name }).click();
const numbers = (count: number) => Array.from({ length: count }, (_, n) => n);

test("a host shows 100 tools and 100 event types", async ({ admin, attach }) => {
  const host = attach({ name: "app" });
  const add = (n: number) => {
    host.tool({ name: `tool${n}` }, () => "");
    host.event({ name: `event${n}` });
  };
  numbers(100).forEach(add);
  await expect(admin.locator(".tools code")).toHaveCount(200);
  await expect(admin.getByText("Search to see")).toHaveCount(0);
  add(100);
  await expect(admin.getByText("Search to see")).toHaveText("Search to see 2 more.");
  await expect(admin.locator(".tools code")).toHaveCount(200);
});

test("a result shows 1,000 blocks of 200,000 characters", async ({ admin, attach }) => {
  let over = 0;
  attach({ name: "app" }).tool({ name: "long" }, () => ({
    content: numbers(1000 + over).map((n) => ({ type: "text", text: n ? `${n}` : "x".repeat(200_000 + over) })),
  }));
  await choose(admin, "long");
  const blocks = admin.getByRole("region", { name: "Result" }).locator("pre");
  for (const end of ["", "\n… and 1 more characters"]) {
    await admin.locator("button", { hasText: "Call tool" }).click();
    await expect.poll(async () => (await blocks.first().textContent())?.slice(199_999)).toBe(`x${end}`);
    await expect(blocks).toHaveCount(1000);
    over++;
  }
});

test("a form has 200 fields in 3 levels", async ({ admin, attach }) => {
  const host = attach({ name: "app" });
  const object = (properties: object) => ({ type: "object", properties });
  const wide = (count: number) => object(Object.fromEntries(numbers(count).map((n) => [`f${n}`, { type: "string" }])));
  const deep = (levels: number): ReturnType<typeof object> =>
    levels > 1 ? object({ inner: deep(levels - 1) }) : wide(1);
  const cases = [
    ["wide-at", wide(200), 200],
    ["wide-past", wide(201), 0],
    ["deep-at", deep(3), 1],
    ["deep-past", deep(4), 0],
  ] as const;
  for (const [name, inputSchema] of cases) host.tool({ name, inputSchema }, () => "");
  for (const [name, , fields] of cases) {
    await choose(admin, name);
    await expect(admin.getByText(`app_${name}`)).toBeVisible();
    await expect(admin.locator("label", { hasText: /^f\d+/ })).toHaveCount(fields);
  }
});

test("a watch shows 200 events of 2,000 characters, 50 gaps and 50 errors", async ({ admin, attach }) => {
  let send = (_kind: string, _params: object) => {};
  await admin.routeWebSocket(/console\/agent/, (socket) => {
    socket.connectToServer();
    send = (kind, params) =>
      socket.send(JSON.stringify({ jsonrpc: "2.0", method: `notifications/events/${kind}`, params }));
  });
  await admin.reload();
  attach({ name: "app" }).event({ name: "tick" });
  await choose(admin, "tick");
  await admin.getByRole("button", { name: "Watch", exact: true }).click();
  const output = admin.getByRole("region", { name: "Events" });
  await expect(output.getByRole("status")).toHaveText("Watching");
  const kinds = [
    ["event", 200, (n: number) => send("event", { data: { is: `number ${n}.` } })],
    [
      "gap",
      50,
      (n: number) => send("active", { truncated: true, _meta: { "mcpbridge/gap": { cause: `number ${n}.` } } }),
    ],
    ["error", 50, (n: number) => send("error", { error: { message: `number ${n}.` } })],
  ] as const;
  for (const [kind, limit, add] of kinds) {
    const lines = output.locator(`li.${kind}`);
    numbers(limit).forEach(add);
    await expect(lines).toHaveCount(limit);
    await expect(lines.last()).toContainText("number 0.");
    add(limit);
    await expect(lines.last()).toContainText("number 1.");
    await expect(lines).toHaveCount(limit);
  }
  for (const [length, end] of [
    [2000, /x"}$/],
    [2001, /x"… and 1 more characters$/],
  ] as const) {
    send("event", { data: { x: "x".repeat(length - '{"x":""}'.length) } });
    await expect(output.locator("li.event").first()).toHaveText(end);
  }
});
