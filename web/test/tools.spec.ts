import { z } from "zod";
import { connect } from "../dist/mcpbridge.js";
import { expect, test } from "./fixtures.ts";

test("tools come and go, and a handler's value becomes a result", async ({ bridge, attach }) => {
  const [host, agent] = [attach({ name: "app" }), await bridge.agent("?session=s1&location=/w")];
  const removeOld = host.tool({ name: "who" }, () => "replaced");
  host.tool({ name: "who" }, (_, { session, location }) => ({ session, location }));
  removeOld();
  host.release("never claimed");
  await host.attached();
  expect(await agent.callTool({ name: "app_who" })).toEqual({
    content: [{ type: "text", text: '{"session":"s1","location":"/w"}' }],
    structuredContent: { session: "s1", location: "/w" },
  });

  let value: () => unknown;
  const remove = host.tool({ name: "give" }, () => value());
  await agent.listed("app_who", "app_give");
  const cases: [() => unknown, string | RegExp][] = [
    [() => undefined, ""],
    [() => [1, null], "[1,null]"],
    [() => ({ content: [{ type: "text", text: "as is" }], isError: true }), "error: as is"],
    [() => ({ content: [{ type: "paragraph" }] }), '{"content":[{"type":"paragraph"}]}'],
    [() => Promise.reject(new Error("no luck")), "error: no luck"],
    [() => Promise.reject("a string"), "error: a string"],
    [() => Promise.reject({ code: 1, message: "not an Error" }), "error: not an Error"],
    [() => () => {}, /^error: The tool ran, but its result is not JSON/],
    [() => Symbol(), /^error: The tool ran, but its result is not JSON/],
    [() => ({ toJSON() {} }), /^error: The tool ran, but its result is not JSON/],
    [() => ({ big: 1n }), /^error: The tool ran, but its result is not JSON: .*BigInt/],
    [() => ({ content: [], big: 1n }), /^error: The tool ran, but its result is not JSON/],
  ];
  for (const [give, want] of cases) {
    value = give;
    expect([await agent.text("app_give")]).toEqual([typeof want === "string" ? want : expect.stringMatching(want)]);
  }
  remove();
  await agent.listed("app_who");
});

test("arguments are typed and checked, by JSON Schema or by Zod", async ({ bridge, attach }) => {
  const [host, agent] = [attach({ name: "app" }), await bridge.agent()];
  host.tool(
    {
      name: "json",
      inputSchema: { properties: { n: { type: "integer", maximum: 9 }, unit: { enum: ["m", "s"] } }, required: ["n"] },
    },
    (args) => {
      const typed: { n: number; unit?: "m" | "s" } = args;
      // @ts-expect-error the schema has no such property
      args.other;
      return `${typed.n + 1}${typed.unit ?? ""}`;
    },
  );
  host.tool(
    {
      name: "zod",
      inputSchema: z.object({ words: z.array(z.string().trim()), glue: z.string().default("+") }),
      outputSchema: z.object({ line: z.string().min(1) }),
    },
    ({ words, glue }) => ({ line: words.join(glue), unlisted: true }),
  );
  const properties = { at: { type: "string" }, share: { type: "number" } } as const;
  host.tool({ name: "dated", outputSchema: { properties } }, ({ of }) => ({ at: new Date(0), share: 1 / Number(of) }));
  await host.attached();
  expect(await agent.text("app_json", { n: 1, unit: "m" })).toBe("2m");
  expect(await agent.text("app_json", {})).toBe("error: Invalid arguments.n: is required");
  expect(await agent.text("app_json", { n: 10 })).toBe("error: Invalid arguments.n: must be at most 9");
  expect(await agent.text("app_zod", { words: [" a", "b "] })).toBe('{"line":"a+b"}');
  expect(await agent.text("app_zod", { words: ["a", 2] })).toMatch(/^error: Invalid arguments.words.1: /);
  expect(await agent.text("app_zod", { words: [] })).toMatch(/^error: Invalid result.line: /);
  expect(await agent.text("app_dated", { of: 2 })).toBe('{"at":"1970-01-01T00:00:00.000Z","share":0.5}');
  expect(await agent.text("app_dated", { of: 0 })).toBe("error: Invalid result.share: must be of type number");
  const { tools } = await agent.listTools();
  expect(tools.find((tool) => tool.name === "app_zod")?.inputSchema.required).toEqual(["words"]);
  expect(() => host.tool({ name: "bad", inputSchema: z.string() }, () => "")).toThrow("must describe an object");
});

test("progress, logs and questions reach only the agent that called", async ({ bridge, attach }) => {
  const host = attach({ name: "app" });
  const both = Promise.withResolvers<void>();
  let running = 0;
  host.tool({ name: "work" }, async (_, { session, progress, log, elicit, sample }) => {
    if (++running === 2) both.resolve();
    await both.promise;
    progress(1, 2, `for ${session}`);
    log("info", `for ${session}`);
    const { content } = await elicit({ message: "Name?", requestedSchema: { type: "object", properties: {} } });
    return `${content?.name} ${(await sample({ messages: [], maxTokens: 1 })).content.text}`;
  });
  await host.attached();
  const converse = async (name: string) => {
    const [agent, heard] = [await bridge.agent(`?session=${name}`), [] as unknown[]];
    agent.setNotificationHandler("notifications/message", ({ params }) => void heard.push(params.data));
    agent.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name } }));
    agent.setRequestHandler("sampling/createMessage", () => ({
      role: "assistant",
      model: "m",
      content: { type: "text", text: name },
    }));
    const { content } = await agent.callTool(
      { name: "app_work" },
      { onprogress: ({ message }) => heard.push(message) },
    );
    expect([heard, content]).toEqual([[`for ${name}`, `for ${name}`], [{ type: "text", text: `${name} ${name}` }]]);
  };
  await Promise.all([converse("a"), converse("b")]);
});

test("the signal is aborted when the agent cancels, and when the bridge goes", async ({ bridge, attach }) => {
  const [host, agent] = [attach({ name: "app" }), await bridge.agent()];
  let started = Promise.withResolvers<AbortSignal>();
  host.tool({ name: "hang" }, (_, { signal }) => new Promise(() => started.resolve(signal)));
  await host.attached();
  const cancel = new AbortController();
  for (const [end, why] of [
    [() => cancel.abort("enough"), /enough/],
    [() => bridge.stop(), /lost/],
  ] as const) {
    started = Promise.withResolvers();
    agent.callTool({ name: "app_hang" }, cancel.signal.aborted ? {} : { signal: cancel.signal }).catch(() => {});
    const signal = await started.promise;
    await Promise.all([new Promise((aborted) => signal.addEventListener("abort", aborted)), end()]);
    expect(signal.reason.message).toMatch(why);
  }
});

test("a call that waits for the user outlasts the call timeout", async ({ bridge, attach }) => {
  await bridge.start("--call-timeout", "900ms");
  const answers: (() => boolean | Promise<boolean>)[] = [];
  const [host, agent] = [attach({ name: "app", confirm: () => answers.shift()?.() ?? false }), await bridge.agent()];
  let runs = 0;
  host.tool({ name: "risky" }, () => `run ${++runs}`);
  host.tool({ name: "safe", confirm: false }, () => "safe");
  await host.attached();

  // The bridge's first reminder comes after a second, which is past the timeout.
  const decision = Promise.withResolvers<boolean>();
  answers.push(
    () => decision.promise,
    () => Promise.reject(new Error("no screen")),
  );
  const onprogress = ({ message }: { message?: string }) =>
    decision.resolve(!!message?.includes("Waiting for the user"));
  expect((await agent.callTool({ name: "app_risky" }, { onprogress })).content).toEqual([
    { type: "text", text: "run 1" },
  ]);
  expect(await agent.text("app_risky")).toBe("error: The user could not be asked, so the tool did not run: no screen");
  expect(await agent.text("app_risky")).toBe("error: The user declined, so the tool did not run.");
  expect([await agent.text("app_safe"), runs]).toEqual(["safe", 1]);
});

test("claims route sessions, and outlive the socket with a fresh token", async ({ bridge, attach }) => {
  let tokens = 0;
  const token = async () => {
    if (++tokens === 1) throw new Error("the token service is down");
    return bridge.token;
  };
  const host = attach({ name: "app", sessions: ["a"], token });
  host.tool({ name: "hi" }, () => "hi");
  await host.attached();
  host.claim("b", "c");
  host.release("a");
  await bridge.start();
  await host.attached();
  expect(tokens).toBeGreaterThan(2);
  expect(await (await bridge.agent("?session=b")).text("app_hi")).toBe("hi");
  expect(await (await bridge.agent("?session=a")).text("app_hi")).toContain("only the sessions that it claims");
  expect(() => host.claim("line\nbreak")).toThrow("plain text");
});

test("a host that is refused stops, and says why without quoting its token", async ({ bridge, attach }) => {
  const refused = async (options: object, reason: string, message: RegExp) => {
    const host = attach({ name: "app", ...options });
    await expect(host.attached()).rejects.toMatchObject({ reason, message: expect.stringMatching(message) });
    expect([host.state, host.error?.message]).toEqual(["stopped", expect.not.stringContaining("s3cret")]);
  };
  await refused({ token: "s3cret" }, "unauthorized", /token is missing or wrong/);
  await refused({ token: "s3cret=/" }, "bad_token", /cannot carry/);
  await refused({ token: undefined }, "unauthorized", /only a web page can pair/);
  await refused({ name: "bridge" }, "conflict", /reserved/);
  expect(() => connect({ name: "My App" })).toThrow("a-z, 0-9 and -");
  expect(() => connect({ name: "app", bridge: `${bridge.url}?token=x` })).toThrow("base URL");
});
