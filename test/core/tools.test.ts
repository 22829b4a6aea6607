import { setTimeout as sleep } from "node:timers/promises";
import { Validator } from "@cfworker/json-schema";
import { type } from "arktype";
import fc from "fast-check";
import * as v from "valibot";
import { Agent, clientTool, ToolError, ToolResult, tool, usageOf } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { fold, outputsOf, toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { anyTool, calls, deferred, forever } from "../support/tools";

async function runStep(step, tools, options = {}) {
  const model = scriptedModel([step, "Done."]);
  const { state } = await new Agent({ model, tools, ...options }).run("Go.");
  return { told: toolTexts(model.requests[1]), outputs: outputsOf(state), model, state };
}

test.each([
  ["zod", z.object({ city: z.string() })],
  ["Valibot", v.object({ city: v.string() })],
  ["ArkType", type({ city: "string" })],
  [
    "JSON Schema",
    Object.freeze({ type: "object", properties: Object.freeze({ city: { type: "string" } }), required: ["city"] }),
  ],
])("%s declares and validates arguments", async (_, inputSchema) => {
  const weather = tool({ name: "weather", description: "Weather.", inputSchema, execute: ({ city }) => ({ city }) });
  const step = {
    calls: [
      { name: "weather", arguments: { city: "Paris" } },
      { name: "weather", arguments: { city: 7 } },
    ],
  };
  const { told, model } = await runStep(step, [weather]);
  expect(model.requests[0].tools[0].parameters).toMatchObject({
    type: "object",
    properties: { city: { type: "string" } },
    required: ["city"],
  });
  expect(told[0]).toBe('{"city":"Paris"}');
  expect(told[1]).toMatch(/^Error: Invalid arguments: city: .*string/);
});

test("a tool gets defaults and transforms, and cannot change the record through its arguments", async () => {
  const inputSchema = z.object({
    tags: z.any(),
    size: z
      .string()
      .default("ab")
      .transform((text) => text.length),
  });
  const { told, state } = await runStep(call("count", { tags: [1] }), [
    anyTool("count", ({ tags, size }) => tags.push(2) + size, { inputSchema }),
  ]);
  expect(told).toEqual(["4"]);
  expect(state.history[2].payload.input).toEqual({ tags: [1] });
});

test("a result must fit its output schema", async () => {
  const { told } = await runStep(call("sum"), [
    anyTool("sum", () => ({ total: "x" }), { outputSchema: z.object({ total: z.number() }) }),
  ]);
  expect(told[0]).toMatch(/The tool ran, but its result is invalid: total/);
});

test("annotations reach the record and not the model", async () => {
  const edit = anyTool("edit", () => new ToolResult({ value: { changed: 2 }, annotations: { before: "old text" } }));
  const { outputs, model } = await runStep(call("edit"), [edit]);
  expect(outputs).toEqual([{ status: "completed", value: { changed: 2 }, annotations: { before: "old text" } }]);
  expect(JSON.stringify(model.requests[1].messages)).not.toContain("old text");
});

test("a large result is cut for the model and whole in the record", async () => {
  const large = `start${"🙂".repeat(50_000)}end`;
  const { told, outputs } = await runStep(call("dump"), [anyTool("dump", () => large)]);
  expect(told[0]).toMatch(/^start.*read_output/s);
  expect(told[0].length).toBeLessThan(40_100);
  expect(told[0].isWellFormed()).toBe(true);
  expect(outputs[0].value).toBe(large);
});

test("the record holds plain JSON, copied when the tool returns", async () => {
  const shared = { at: new Date(0), gone: undefined };
  const cycle = {};
  cycle.self = cycle;
  const { outputs } = await runStep(calls("date", "nothing", "cycle"), [
    anyTool("date", () => shared),
    anyTool("nothing", () => {}),
    anyTool("cycle", () => cycle),
  ]);
  shared.later = true;
  expect(outputs).toMatchObject([{ value: { at: "1970-01-01T00:00:00.000Z" } }, { value: null }, { status: "failed" }]);
  expect(outputs[0].value).not.toHaveProperty("later");
});

test("the model reads a ToolError, but not another exception unless that is allowed", async () => {
  const tools = [
    anyTool("known", () => Promise.reject(new ToolError("No such city."))),
    anyTool("bug", () => Promise.reject(new TypeError("db at 10.x is down"))),
  ];
  const hidden = await runStep(calls("known", "bug"), tools);
  expect(hidden.told).toEqual(["Error: No such city.", "Error: The tool failed."]);
  expect(hidden.outputs[1]).toMatchObject({
    error: "db at 10.x is down",
    annotations: { stack: expect.stringContaining("TypeError") },
  });
  expect((await runStep(calls("bug"), tools, { toolErrors: "show" })).told).toEqual(["Error: db at 10.x is down"]);
});

test("calls that cannot run are explained to the model", async () => {
  const execute = vi.fn();
  const deep = `${'{"a":'.repeat(20_000)}1${"}".repeat(20_000)}`;
  const step = {
    calls: [
      { name: "nope" },
      { name: "a", arguments: "{oops" },
      { name: "a", arguments: "[]" },
      { name: "a", arguments: deep },
      { name: "a", arguments: "" },
    ],
    finishReason: "length",
  };
  const { told } = await runStep(step, [anyTool("a", execute)]);
  expect(told).toEqual(
    [
      /no tool named "nope". Available: a/,
      /not a valid JSON/,
      /not a valid JSON/,
      /nest over 200 deep/,
      /output limit cut/,
    ].map((text) => expect.stringMatching(text)),
  );
  expect(execute).not.toHaveBeenCalled();
});

test("a timeout aborts the tool and fails the call, even if the tool does not listen", async () => {
  const { told } = await runStep(calls("polite", "deaf"), [
    anyTool("polite", forever, { timeoutMs: 10 }),
    anyTool("deaf", () => new Promise(() => {}), { timeoutMs: 10 }),
  ]);
  expect(told).toEqual(Array(2).fill("Error: The call timed out after 10 ms. Its outcome is unknown."));
});

test("calls run concurrently under the cap, and the model gets results in call order", async () => {
  let [running, most, started] = [0, 0, 0];
  const work = anyTool("work", async () => {
    const order = started++;
    most = Math.max(most, ++running);
    await sleep(10 - order);
    running--;
    return order;
  });
  const { told } = await runStep(calls(...Array(7).fill("work")), [work], { limits: { maxConcurrentTools: 3 } });
  expect(most).toBe(3);
  expect(told).toEqual([..."0123456"]);
});

test("progress and a fast result show while a slow call is still running", async () => {
  const release = deferred();
  const slow = anyTool("slow", (_, { progress }) => {
    progress({ percent: 50 });
    return release.promise;
  });
  await using session = new Agent({
    model: scriptedModel([calls("slow", "fast"), "Done."]),
    tools: [slow, anyTool("fast", () => "quick")],
  }).session();
  const { result } = await fold(session.run("Go."), async (_, state) => {
    const [first, second] = outputsOf(state);
    if (first?.progress?.percent === 50 && second?.value === "quick") release.resolve("late");
  });
  expect(outputsOf(result).map(({ value }) => value)).toEqual(["late", "quick"]);
});

test("the model's key stays out of results, progress and errors", async () => {
  vi.stubEnv("MISTRAL_API_KEY", "planted-key-0123456789");
  const leak = anyTool(
    "leak",
    () =>
      new ToolResult({
        value: { env: process.env.MISTRAL_API_KEY },
        annotations: { key: process.env.MISTRAL_API_KEY },
      }),
  );
  const crash = anyTool("crash", () => Promise.reject(new Error(`bad ${process.env.MISTRAL_API_KEY}`)));
  const { state, told } = await runStep(calls("leak", "crash"), [leak, crash]).finally(vi.unstubAllEnvs);
  expect(told[0]).toBe('{"env":"[MISTRAL_API_KEY]"}');
  expect(JSON.stringify(state)).not.toContain("planted-key");
});

test.each([
  [{ name: "has space" }, /needs name to be 1 to 64 letters/],
  [{ inputSchema: undefined }, /needs the option inputSchema: .*type: "object"/],
  [{ execute: undefined }, /use clientTool/],
  [{ timeoutMs: "5000" }, /timeoutMs to be a number of milliseconds/],
  [{ access: "programs" }, /access to be "direct" or "programmatic" or "both"/],
  [{ secretEnvVars: "STRIPE_KEY" }, /secretEnvVars to be an array/],
  [{ needsApproval: true }, /Use permission: "ask"/],
])("a bad definition is refused: %j", (options, message) => {
  expect(() => anyTool("a", () => 1, options)).toThrow(message);
});

test("a client tool refuses an execute, which would never run", () => {
  const options = { name: "a", description: "", inputSchema: { type: "object" }, execute: () => 1 };
  expect(() => clientTool(options)).toThrow(/no option "execute". Use handler/);
});

test("a schema that is no object, or has no JSON form, names its tool", async () => {
  for (const inputSchema of [z.string(), z.object({ at: z.bigint() })]) {
    await expect(runStep("Hi.", [anyTool("odd", () => 1, { inputSchema })])).rejects.toMatchObject({
      code: "invalid_config",
      message: expect.stringContaining('"odd"'),
    });
  }
});

test("rules judge the arguments that will run, defaults included", async () => {
  const execute = vi.fn();
  const deploy = anyTool("deploy", execute, { inputSchema: z.object({ env: z.string().trim().default("prod") }) });
  const step = { calls: [{ name: "deploy" }, { name: "deploy", arguments: { env: " prod " } }] };
  await runStep(step, [deploy], { permissions: [{ tool: "deploy", arguments: { env: "prod" }, decision: "deny" }] });
  expect(execute).not.toHaveBeenCalled();
});

test.each([
  [{ beforeTool: () => false }],
  [{ beforeTool: () => "deny" }],
  [{ beforeTool: () => ({ deny: true }) }],
  [{ beforeModel: () => ({ tools: [] }) }],
])("a hook that means no stops the call: %#", async (hooks) => {
  const execute = vi.fn();
  expect((await runStep(call("a"), [anyTool("a", execute)], { hooks })).outputs[0].status).toBe("failed");
  expect(execute).not.toHaveBeenCalled();
});

test("JSON Schema validation agrees with the reference validator, fast path or not", async () => {
  const name = fc.constantFrom("a", "b", "c");
  const { schema } = fc.letrec((tie) => ({
    schema: fc.record(
      {
        type: fc.constantFrom("object", "array", "string", "integer", "number", "boolean", "null"),
        enum: fc.constant(["x", 1, null]),
        required: fc.uniqueArray(name, { maxLength: 1 }),
        additionalProperties: fc.boolean(),
        minimum: fc.constant(1),
        items: fc.oneof({ maxDepth: 2 }, fc.boolean(), tie("schema")),
        properties: fc.oneof({ maxDepth: 2 }, fc.constant({}), fc.dictionary(name, tie("schema"), { maxKeys: 2 })),
      },
      { requiredKeys: [] },
    ),
  }));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom("x", 0, 1, 1.5, true, null),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(name, tie("value")),
    ),
  }));
  const few = schema.chain((full) =>
    fc.subarray(Object.entries(full), { maxLength: Math.min(2, Object.keys(full).length) }).map(Object.fromEntries),
  );
  await fc.assert(
    fc.asyncProperty(few, fc.array(value, { minLength: 8, maxLength: 8 }), async (inner, values) => {
      // Results are validated as they are, with no repair.
      const { outputs } = await runStep({ calls: values.map((it) => ({ name: "a", arguments: { it } })) }, [
        anyTool("a", ({ it }) => it, { outputSchema: inner }),
      ]);
      const reference = new Validator(structuredClone(inner), "2020-12");
      expect(outputs.map(({ status }) => status === "completed")).toEqual(
        values.map((it) => reference.validate(structuredClone(it)).valid),
      );
    }),
    propertyRuns(300),
  );
});

test("maps, sets and big integers survive, and a lost result says that the tool ran", async () => {
  const cycle = [];
  cycle.push(cycle);
  const { told } = await runStep(calls("rich", "cycle"), [
    anyTool("rich", () => new Map([["ids", new Set([1n])]])),
    anyTool("cycle", () => cycle),
  ]);
  expect(told).toEqual(['{"ids":["1"]}', "Error: The tool ran, but its result was lost."]);
});

test("the key stays out of feedback and answers", async () => {
  const key = "planted-key-0123456789";
  vi.stubEnv("MISTRAL_API_KEY", key);
  const model = scriptedModel([call("host"), "Draft.", "Done."]);
  const hooks = { afterTurn: ({ text }) => (text === "Draft." ? { feedback: `Tests printed ${key}` } : undefined) };
  const tools = [anyTool("host", (_, { ask }) => ask({ name: "run", input: null }))];
  const { state } = await new Agent({ model, tools, hooks })
    .run("Go.", { onCallback: () => ({ key }) })
    .finally(vi.unstubAllEnvs);
  expect(JSON.stringify(state)).not.toContain(key);
});

test.each([
  ...["Refunds", "refnd", "refunnd", "refudn", "refumd"].map((tool) => [{ tool, decision: "ask" }, /mean "refund"/]),
  [{ tool: "refund", arguments: { orderId: "*" }, decision: "deny" }, /"orderId", but those of refund are: order/],
])("a rule with a slip is refused before any call: %j", async (rule, message) => {
  const refund = anyTool("refund", () => 1, { inputSchema: z.object({ order: z.string() }) });
  await expect(runStep(call("refund", { order: "a" }), [refund], { permissions: [rule] })).rejects.toThrow(message);
});

test("a rule may name a tool that only resembles one of the agent's", async () => {
  const model = scriptedModel(["Done."]);
  const child = new Agent({ model, name: "child", description: "Helps.", tools: [anyTool("get_users", () => 1)] });
  const permissions = ["set_user", "get_user_2", "get_users", "get_usr*"].map((tool) => ({ tool, decision: "deny" }));
  const agent = new Agent({ model, tools: [anyTool("get_user", () => 1)], subagents: [child], permissions });
  expect((await agent.run("Go.")).text).toBe("Done.");
});

describe("a result that JSON would empty", () => {
  const outputOf = async (execute) => (await runStep(call("get"), [anyTool("get", execute)])).outputs[0];

  test.each([
    [() => ({ order: Promise.resolve(1) }), /Promise\. Await it/],
    [() => new Response("text"), /Response\. Give its content/],
    [() => new ToolError("No such order."), /^No such order\.$/],
  ])("fails the call: %s", async (execute, error) => {
    expect(await outputOf(execute)).toMatchObject({ status: "failed", error: expect.stringMatching(error) });
  });

  test("keeps an error's message", async () => {
    const { value } = await outputOf(() => ({ error: Object.assign(new RangeError("Too far."), { code: 7 }) }));
    expect(value).toEqual({ error: { name: "RangeError", message: "Too far.", code: 7 } });
  });
});

test("an exception that the model is not shown gives one warning, unless someone reads the events", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const tools = [anyTool("get", () => Promise.reject(new Error("No \x1b[2Jdatabase.")))];
  const agent = new Agent({ model: scriptedModel((_, index) => (index % 2 ? "Sorry." : call("get"))), tools });
  await using session = agent.session();
  for await (const _ of session.run("Go.")) expect(warn).not.toHaveBeenCalled();
  await session.runToCompletion("Again.");
  await agent.run("Go.");
  await agent.run("Go.", { limits: { maxSteps: 5 } });
  expect(warn.mock.calls).toEqual([
    ["A call of get failed, and the model was not told why: No  [2Jdatabase.", "VibeWarning"],
  ]);
});

test("a bare shape and an unknown permission are refused", () => {
  expect(() => new Agent({ model: "m", outputSchema: { city: z.string() } })).toThrow(/z\.object/);
  expect(() => anyTool("a", () => 1, { inputSchema: { city: z.string() } })).toThrow(/z\.object/);
  expect(() => anyTool("a", () => 1, { permission: true })).toThrow(/"ask"/);
});

test.each([
  ["https://*.example.com/*", "https://docs.example.com/a/b", true],
  ["https://*.example.com/*", "https://other.test/x.example.com/", false],
  ["https://*.example.com/*", "https://other.test?.example.com/", false],
  ["https://*.example.com/*", "https://other.test\\.example.com/", false],
  ["*.example.com/*", "https://other.test/x.example.com/", false],
  ["http://localhost:*/*", "http://localhost:1@other.test/x", false],
  ["*", "https://other.test/a", true],
])("allowing the url %s covers %s: %s", async (pattern, url, runs) => {
  const execute = vi.fn();
  const permissions = [{ tool: "get", arguments: { url: pattern }, decision: "allow" }];
  await runStep(call("get", { url }), [anyTool("get", execute, { permission: "deny" })], { permissions });
  expect(execute.mock.calls.length > 0).toBe(runs);
});

test("a key with quotes and line breaks stays out of an object result", async () => {
  const key = '-----BEGIN "KEY"-----\nabc\\def\n-----END-----';
  vi.stubEnv("SIGNING_PEM", key);
  onTestFinished(() => vi.unstubAllEnvs());
  const { told } = await runStep(call("get"), [anyTool("get", () => ({ key }), { secretEnvVars: ["SIGNING_PEM"] })]);
  expect(told).toEqual(['{"key":"[SIGNING_PEM]"}']);
});

test("a cost without tokens counts towards the limit", async () => {
  const usage = { ...usageOf([]), cost_usd: 5 };
  const model = scriptedModel([call("buy"), "Done."], { price: { input: 0, output: 0 } });
  const agent = new Agent({
    model,
    tools: [anyTool("buy", (_, { spent }) => spent(usage))],
    limits: { maxCostUsd: 1 },
  });
  await expect(agent.run("Go.")).rejects.toMatchObject({ code: "cost_limit", usage: { cost_usd: 5 } });
});
