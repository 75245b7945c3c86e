import { expect, test } from "./fixtures.ts";

test("a resource's value becomes its contents, and a template gets its variables", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  host.resource({ name: "text", uri: "note://text", mimeType: "text/markdown" }, () => "# Hi");
  host.resource({ name: "json", uri: "note://json" }, (_, { session }) => ({ session, contents: ["a"] }));
  host.resource({ name: "blob", uri: "note://blob" }, () => new Blob([new Uint8Array([0, 255])], { type: "a/b" }));
  host.resource({ name: "whole", uri: "note://whole" }, () => ({ contents: [{ uri: "note://part", text: "as is" }] }));
  host.resource({ name: "broken", uri: "note://broken" }, () => Promise.reject(new Error("no luck")));
  host.resource({ name: "file", uriTemplate: "file.v1://{disk}/{+path}" }, (variables) => {
    // @ts-expect-error the template has no such variable
    variables.other;
    return variables.disk === "none" ? undefined : `${variables.disk} has ${variables.path}`;
  });
  await host.attached();
  const agent = await bridge.agent("/app?session=s1");
  const read = async (uri: string) => (await agent.readResource({ uri })).contents;

  expect((await agent.listResources()).resources).toHaveLength(5);
  expect((await agent.listResourceTemplates()).resourceTemplates).toMatchObject([{ name: "file" }]);
  expect(await read("note://text")).toEqual([{ uri: "note://text", mimeType: "text/markdown", text: "# Hi" }]);
  expect(await read("note://json")).toMatchObject([
    { mimeType: "application/json", text: '{"session":"s1","contents":["a"]}' },
  ]);
  expect(await read("note://blob")).toMatchObject([{ mimeType: "a/b", blob: "AP8=" }]);
  expect(await read("note://whole")).toEqual([{ uri: "note://part", text: "as is" }]);
  expect(await read("file.v1://my%20disk/a/b.txt")).toMatchObject([{ text: "my disk has a/b.txt" }]);
  await expect(read("note://broken")).rejects.toThrow("no luck");
  for (const uri of ["note://other", "file.v1://none/a", "fileXv1://disk/a"]) {
    await expect(read(uri)).rejects.toThrow("No such resource");
  }
  expect(() => host.resource({ name: "bad", uriTemplate: "a://b{?query}" }, () => "")).toThrow("{name} or {+name}");
});

test("subscribers hear of updates, and agents of a removal", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  const today = host.resource({ name: "today", uri: "note://today" }, () => "");
  const days = host.resource({ name: "day", uriTemplate: "day://{n}" }, () => "");
  await host.attached();
  const [agent, heard] = [await bridge.agent("/app"), [] as string[]];
  agent.setNotificationHandler("notifications/resources/updated", ({ params }) => void heard.push(params.uri));
  await agent.subscribeResource({ uri: "note://today" });
  await agent.subscribeResource({ uri: "day://1" });
  days.updated("day://2");
  days.updated("day://1");
  today.updated();
  await expect.poll(() => heard).toEqual(["day://1", "note://today"]);
  expect(() => days.updated()).toThrow("Give the URI");

  const changed = new Promise((told) => agent.setNotificationHandler("notifications/resources/list_changed", told));
  today.remove();
  await changed;
  expect((await agent.listResources()).resources).toEqual([]);
});

test("a first resource that comes late is offered, and cuts no call short", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  const link = { type: "resource_link", name: "site", uri: "https://example.com/" };
  host.tool({ name: "link" }, () => ({ content: [link] }));
  host.tool({ name: "navigate" }, async () => {
    host.resource({ name: "late", uri: "note://late" }, () => "here");
    await host.attached();
    return "done";
  });
  await host.attached();
  const agent = await bridge.agent();
  expect((await agent.callTool({ name: "app_link" })).content).toEqual([link]);
  expect(await agent.text("app_navigate")).toBe("done");
  await host.attached();
  expect((await agent.readResource({ uri: "mcpbridge://app/note://late" })).contents).toMatchObject([{ text: "here" }]);
});

test("the page's state is one tool, and a resource for each part", async ({ bridge, attach }) => {
  const host = attach({ name: "app", confirm: () => false });
  const items: string[] = [];
  const cart = host.pageState({ name: "cart", description: "What the user will buy." }, () => items);
  const route = host.pageState({ name: "the route" }, async () => "/shop");
  await host.attached();
  const agent = await bridge.agent();
  items.push("tea");
  expect(await agent.text("app_get_state")).toBe('{"cart":["tea"],"the route":"/shop"}');
  const tool = (await agent.listTools()).tools.find(({ name }) => name === "app_get_state");
  expect(tool?.description).toContain("- cart: What the user will buy.\n- the route");
  const { contents } = await agent.readResource({ uri: "mcpbridge://app/state://page/the%20route" });
  expect(contents).toMatchObject([{ mimeType: "application/json", text: '"/shop"' }]);

  route.remove();
  expect(await agent.text("app_get_state")).toBe('{"cart":["tea"]}');
  cart.remove();
  await agent.listed();
});

test("a prompt gets its arguments, and is refused without those that it requires", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  host.prompt({ name: "plan", arguments: [{ name: "city", required: true }, { name: "days" }] }, ({ city, days }) => {
    return `Plan ${days ?? 2} days in ${city.toUpperCase()}.`;
  });
  const messages = [{ role: "assistant", content: { type: "text", text: "as is" } }];
  host.prompt({ name: "whole" }, () => ({ messages }));
  const remove = host.prompt({ name: "bad" }, () => 1);
  await host.attached();
  const agent = await bridge.agent();
  expect((await agent.getPrompt({ name: "app_plan", arguments: { city: "Lisbon" } })).messages).toEqual([
    { role: "user", content: { type: "text", text: "Plan 2 days in LISBON." } },
  ]);
  expect((await agent.getPrompt({ name: "app_whole" })).messages).toEqual(messages);
  await expect(agent.getPrompt({ name: "app_plan" })).rejects.toThrow("arguments.city: is required");
  await expect(agent.getPrompt({ name: "app_bad" })).rejects.toThrow("a string or { messages }");
  remove();
  await expect.poll(async () => (await agent.listPrompts()).prompts).toHaveLength(2);
});
