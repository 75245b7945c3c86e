import type { Page } from "@playwright/test";
import { numberSource } from "../console/checks.ts";
import { compact, indent, members } from "../console/source.ts";
import { expand } from "../console/uritemplate.ts";
import { expect, test, visit } from "./fixtures.ts";
import { choose, expectAccessible, press } from "./inspect.ts";

const result = (admin: Page) => admin.getByRole("region", { name: "Result" });
const problem = (admin: Page) => admin.getByRole("form", { name: "Arguments" }).getByRole("alert");

/** JSON.parse would change each part of this. */
const FRAGILE = '{"b":10.50,"2":12345678901234567890,"1":[1e3,0.1234567890123456789]}';

test("JSON is laid out and taken apart with no change but in white space", () => {
  const value = { a: [], b: {}, 'c"\\': [[1, { "}": ": ,\\" }], null], "": "x".repeat(1 << 20) };
  const json = JSON.stringify(value);
  expect(indent(json)).toBe(JSON.stringify(value, null, 2));
  expect(compact(indent(FRAGILE))).toBe(FRAGILE);
  expect([...members(json)]).toEqual(Object.entries(value).map(([key, member]) => [key, JSON.stringify(member)]));
  expect([members("{ }").size, members('[{"a":1}]').size]).toEqual([0, 0]);
  const numbers = [".5", "-.5", "+5.", "007", "1.50e-3", "0", ".", "1,5", '"1"', "0x10", "e5"];
  expect(numbers.map(numberSource)).toEqual(["0.5", "-0.5", "5", "7", "1.50e-3", "0", ...Array(5).fill(undefined)]);
});

test("a URI template is expanded by RFC 6570", () => {
  const values = { hello: "Hello World!", path: "/foo/bar", x: "1024", empty: "" };
  const templates = ["{hello}", "{+hello}{+path}", "{#path,x}", "{/x,gone}{.x:2}", "{?x,empty,gone}{&x}", "{?gone}"];
  expect(templates.map((template) => expand(template, values))).toEqual([
    "Hello%20World%21",
    "Hello%20World!/foo/bar",
    "#/foo/bar,1024",
    "/1024.10",
    "?x=1024&empty=&x=1024",
    "",
  ]);
});

test("arguments, results, logs and events keep their digits and their order", async ({ bridge, site, page, admin }) => {
  await bridge.start("--allow-origin", site);
  // JavaScript cannot hold these values, so they are put in and taken out on the host's socket.
  const received: string[] = [];
  await page.routeWebSocket(/attach/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage((frame) => server.send(String(frame).replaceAll('{"fragile":1}', FRAGILE)));
    server.onMessage((frame) => {
      received.push(String(frame));
      socket.send(frame);
    });
  });
  await visit(page, site, { name: "app", bridge: bridge.url, token: bridge.token });
  const priced = await page.evaluateHandle((text) => {
    host.tool({ name: "price", inputSchema: { properties: { b: { type: "number" } } } }, (_, { log }) => {
      log("info", { fragile: 1 });
      return { content: [{ type: "text", text: `[${text}, ${text}]` }], structuredContent: { fragile: 1 } };
    });
    return host.event({ name: "priced" });
  }, FRAGILE);

  await choose(admin, "price");
  await press(admin, "Edit as JSON");
  await admin.getByRole("textbox", { name: "Arguments" }).fill(FRAGILE);
  await press(admin, "Edit as a form");
  await press(admin, "Call tool");
  const texts = () => result(admin).locator("pre").allTextContents();
  await expect.poll(texts).toEqual([`[${FRAGILE}, ${FRAGILE}]`, indent(FRAGILE)]);
  expect(received.join()).toContain(`"arguments":${FRAGILE}`);
  await expect(admin.getByRole("list", { name: "Logs" })).toContainText(FRAGILE);
  await press(admin, "Indent");
  await admin.getByText("Raw response").click();
  await expect
    .poll(async () => (await texts()).map(compact))
    .toEqual([`[${FRAGILE},${FRAGILE}]`, FRAGILE, expect.stringContaining(`"structuredContent":${FRAGILE}`)]);

  await choose(admin, "priced");
  await press(admin, "Watch");
  await expect(admin.getByText("Watching")).toBeVisible();
  await priced.evaluate((priced) => priced.emit({ fragile: 1 }));
  await expect(admin.locator(".timeline code")).toHaveText(FRAGILE);
});

test("the form sends what it shows, refuses what does not fit, and loses nothing of JSON", async ({
  admin,
  attach,
}) => {
  const properties = {
    note: { type: "string" },
    count: { type: "integer", minimum: 1 },
    size: { type: "number" },
    mail: { type: "string", format: "email" },
    day: { type: "string", format: "date" },
    list: { type: "array" },
    shape: { enum: ["circle"] },
    tags: { type: "array", items: { enum: ["a", "b"] } },
    at: { type: "object", properties: { x: { type: "number" }, label: { type: "string" } }, required: ["label"] },
  };
  attach({ name: "app" }).tool(
    { name: "echo", inputSchema: { properties, required: ["note", "count"] } },
    (args) => args,
  );
  const field = (name: string) => admin.getByLabel(name, { exact: true });
  await choose(admin, "echo");
  await press(admin, "Call tool");
  await expect(problem(admin)).toHaveText("count: is required");
  for (const [name, wrong, said, right] of [
    ["count", "1.5", "count: must be of type integer", "1"],
    ["count", "0", "count: must be at least 1", "+2"],
    ["size", '"x"', "size is not a number, such as 12.5", ".5"],
    ["mail", "ada", "mail: must have the format email, such as ada@example.com", "a@b.c"],
    ["day", "2030-02-30", "day: must have the format date, such as 2030-12-31", ""],
    ["list", "{}", "list: must be of type array", ""],
  ] as const) {
    await field(name).fill(wrong);
    await press(admin, "Call tool");
    await expect(problem(admin)).toHaveText(said);
    await expect(field(name)).toBeFocused();
    await field(name).fill(right);
  }
  await field("x").fill("3");
  await press(admin, "Call tool");
  const sent = '{"note":"","count":2,"size":0.5,"mail":"a@b.c","at":{"x":3,"label":""}}';
  await expect(result(admin).locator("pre").first()).toHaveText(sent);

  const json = admin.getByRole("textbox", { name: "Arguments" });
  for (const typed of [
    '{"note":7,"count":"x","size":null,"mail":"","shape":"square","tags":["b","c"],"at":[1],"other":true}',
    '{"note":"a\\r\\nb","tags":[],"at":{}}',
  ]) {
    await press(admin, "Edit as JSON");
    await json.fill(typed);
    await press(admin, "Edit as a form");
    await press(admin, "Edit as JSON");
    await expect(json).toHaveValue(indent(typed));
    await press(admin, "Edit as a form");
  }
  await expectAccessible(admin);
});

test("progress with no total shows its number", async ({ admin, attach }) => {
  const more = Promise.withResolvers<void>();
  attach({ name: "app" }).tool({ name: "scan" }, async (_, { progress, signal }) => {
    progress(42);
    await more.promise;
    progress(43, 50, "Nearly");
    await new Promise((cancelled) => signal.addEventListener("abort", cancelled));
  });
  await choose(admin, "scan");
  await press(admin, "Call tool");
  await expect(admin.locator(".progress")).toHaveText("42");
  more.resolve();
  await expect(admin.locator(".progress")).toHaveText("43 of 50Nearly");
});

test("an open tool follows its host through a restart, but not to another that ran beside it", async ({
  admin,
  attach,
}) => {
  const start = async (instance: string) => {
    const host = attach({ name: "app", instance });
    const inputSchema = { properties: { word: { type: "string" } } };
    host.tool({ name: "say", inputSchema }, ({ word }) => `${word} from ${instance}`);
    await expect(card(instance).getByRole("button", { name: "say" })).toBeVisible();
    return host;
  };
  const card = (instance: string) => admin.getByRole("region", { name: `Host app, instance ${instance}` });
  const first = await start("first");
  await choose(admin, "say");
  await admin.getByLabel("word").fill("typed");
  await start("beside");
  await first.close();
  await expect(admin.getByText("This host has left.")).toBeVisible();

  await start("second");
  await expect(admin.locator(".tool > .notice")).toContainText("The host is back as instance second");
  await press(admin, "Call tool");
  await expect(result(admin)).toContainText("typed from second");
  await card("beside").getByRole("button", { name: "say" }).click();
  await expect(admin.locator(".tool > .notice")).toBeHidden();
  await press(admin, "Call tool");
  await expect(result(admin)).toContainText("typed from beside");
});

test("a subscribed resource is read again at each update, and after any restart", async ({ bridge, admin, attach }) => {
  let text = "one";
  const start = (instance: string) => {
    const host = attach({ name: "app", instance });
    return {
      host,
      note: host.resource({ name: "note", uriTemplate: "note://{day}" }, ({ day }) => `${text} on ${day}`),
    };
  };
  const { host, note } = start("first");
  const contents = admin.getByRole("region", { name: "Contents" });
  await press(admin, "Resources and prompts");
  await choose(admin, "note://{day}");
  await admin.getByLabel("day", { exact: true }).fill("May 1");
  await press(admin, "Subscribe");
  await expect(contents).toContainText(/Subscribed.*No update yet.*one on May 1/);
  text = "two";
  note.updated("note://May%201");
  await expect(contents).toContainText(/1 update, the last at.*two on May 1/);

  await bridge.stop();
  await expect(contents.getByRole("status")).toHaveText("Reconnecting");
  text = "three";
  await bridge.start();
  await expect(contents).toContainText(/Subscribed.*three on May 1/);
  host.resource({ name: "late", uri: "late://" }, () => "");
  await expect(admin.getByRole("button", { name: "late://" })).toBeVisible();

  await host.close();
  text = "four";
  start("second");
  await expect(contents).toContainText(/Subscribed.*four on May 1/);
  await expectAccessible(admin);
  await press(admin, "Stop");
  await expect(contents.getByRole("status")).toHaveText("Stopped");
});
