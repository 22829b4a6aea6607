import fc from "fast-check";
import { Agent, Budget, clientTool, ModelError, memoryStore, ToolError, tool } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { propertyRuns } from "../support/property";
import { modelAt } from "../support/wire";

const define = (name, more = {}) => tool({ name, description: name, inputSchema: {}, execute: () => "done", ...more });
const choices = (model) => model.requests.map(({ toolChoice }) => toolChoice ?? "auto");
const down = { error: new ModelError("provider_error", "Down.") };

test("a forced choice holds for the first step of each turn", async () => {
  await using server = await mistralServer([call("a"), "One", call("a"), "Two"]);
  await using session = new Agent({ model: modelAt(server), tools: [define("a")], toolChoice: "required" }).session();
  for (const prompt of ["1", "2"]) await session.runToCompletion(prompt);
  expect(server.requests.map(({ body }) => body.tool_choice)).toEqual(["required", undefined, "required", undefined]);
});

test("a server that ignores a named tool is offered that tool alone, and no other call runs", async () => {
  const execute = vi.fn();
  const model = scriptedModel(["Chat", call("b"), call("a"), "Done"]);
  const onDiscard = vi.fn();
  const agent = new Agent({ model, tools: [define("a"), define("b", { execute })], toolChoice: { tool: "a" } });
  expect((await agent.run("Go", { onText() {}, onDiscard })).text).toBe("Done");
  expect(choices(model)).toEqual([{ tool: "a" }, "required", "required", "auto"]);
  expect(model.requests.map(({ tools }) => tools.length)).toEqual([2, 1, 1, 2]);
  expect([execute.mock.calls, onDiscard.mock.calls]).toEqual([[], [["Chat"]]]);
});

test.each([
  ["required", "Chat"],
  ["none", call("a")],
])("a model that keeps ignoring %s fails the turn", async (toolChoice, step) => {
  const execute = vi.fn();
  const model = scriptedModel(() => step);
  const run = new Agent({ model, tools: [define("a", { execute })], toolChoice }).run("Go");
  await expect(run).rejects.toMatchObject({ code: "invalid_output", message: expect.stringContaining("ignored") });
  expect([model.requests.length, execute.mock.calls.length]).toEqual([3, 0]);
});

test("a choice that cannot be met is refused", async () => {
  const agent = (options) => new Agent({ model: scriptedModel([]), tools: [define("a")], ...options });
  expect(() => agent({ toolChoice: { type: "tool", toolName: "a" } })).toThrow('{ tool: "its_name" }');
  await expect(agent({ toolChoice: { tool: "b" } }).run("Go")).rejects.toThrow("Offered: a");
  await expect(agent({ hooks: { beforeModel: () => ({ toolChoice: "a" }) } }).run("Go")).rejects.toMatchObject({
    code: "hook_failed",
  });
});

test("a hook picks the model and the choice of one step, which is recorded and priced as itself", async () => {
  const cheap = scriptedModel([call("a"), "Done"], { id: "cheap", price: { input: 1, output: 0 } });
  const dear = scriptedModel([call("a")], { id: "dear", price: { input: 100, output: 0 } });
  const hooks = { beforeModel: ({ step }) => (step === 2 ? { model: dear, toolChoice: "required" } : undefined) };
  const { steps, usage } = await new Agent({ model: cheap, tools: [define("a")], hooks }).run("Go");
  expect(steps.map(({ reply }) => reply.usage.model)).toEqual(["cheap", "dear", "cheap"]);
  expect([choices(cheap), choices(dear)]).toEqual([["auto", "auto"], ["required"]]);
  expect(usage.cost_usd).toBeCloseTo(0.00102, 8);
});

test("a tool ends the turn only if it succeeds and fits the schema, after the step's other calls", async () => {
  const execute = ({ total }) => (total < 0 ? Promise.reject(new ToolError("Negative.")) : { total });
  const other = vi.fn();
  const last = { calls: [{ name: "submit", arguments: { total: 2 } }, { name: "other" }] };
  await using server = await mistralServer([
    call("submit", { total: -1 }),
    call("submit", { total: 0.5 }),
    last,
    "Next",
  ]);
  const tools = [define("submit", { execute, endsTurn: true }), define("other", { execute: other })];
  const agent = new Agent({ model: modelAt(server), tools });
  const answer = await agent.run("Go", { id: "s", outputSchema: z.object({ total: z.int() }) });
  expect([answer.output, answer.steps.length, other.mock.calls.length]).toEqual([{ total: 2 }, 3, 1]);
  expect((await agent.run("And?", { id: "s" })).text).toBe("Next");
});

test("a client tool can end the turn after a restart, and a guardrail screens its result", async () => {
  const tools = [clientTool({ name: "pick", description: "Pick.", inputSchema: {}, endsTurn: true })];
  const hooks = { afterModel: ({ text }) => ({ text: text.replace("secret", "***") }) };
  const options = { model: scriptedModel([call("pick")]), tools, hooks, store: memoryStore() };
  const { sessionId, callbacks } = await new Agent(options).run("Go").catch((error) => error);
  await using session = new Agent(options).session({ id: sessionId });
  await session.answer(callbacks[0].id, "a secret");
  expect((await session.resumeToCompletion()).output.value).toEqual({ response: "a ***", output: "a ***" });
});

test("a run's stored settings outlast a restart, and what cannot be stored must be given again", async () => {
  const own = scriptedModel([call("a"), '{"n":"x"}', '{"n":1}']);
  const options = { model: scriptedModel([]), tools: [define("a", { permission: "ask" })], store: memoryStore() };
  const budget = new Budget({ maxTokens: 1e9 });
  const settings = { model: own, limits: { budget, maxSteps: Infinity }, outputSchema: z.object({ n: z.number() }) };
  const { sessionId } = await new Agent(options).run("Go", settings).catch((error) => error);
  await using session = new Agent({ ...options, limits: { maxSteps: 1 } }).session({ id: sessionId });
  await expect(session.resumeToCompletion()).rejects.toThrow("had its own limits.budget");
  await expect(session.resumeToCompletion({ limits: { budget } })).rejects.toThrow("had its own model");
  const { output } = await session.resumeToCompletion({ model: own, limits: { budget }, onApproval: () => "allow" });
  expect([output.value.output, budget.spent.total_tokens]).toEqual([{ n: 1 }, 45]);
});

test("bad settings are refused before the prompt is recorded", async () => {
  await using session = new Agent({ model: scriptedModel([]) }).session();
  for (const bad of [{ limits: { maxStep: 1 } }, { model: {} }, { limits: { maxCostUsd: 1 } }, { outputSchema: 3 }])
    await expect(session.runToCompletion("Go", bad)).rejects.toMatchObject({ code: "invalid_config" });
  expect(session.history).toEqual([]);
});

test("a retry gets new repairs, and never takes an interrupted reply for the answer", async () => {
  await using typed = new Agent({
    model: scriptedModel(["a", "b", "c", "d", "{}"]),
    outputSchema: { type: "object" },
  }).session();
  expect((await typed.runToCompletion("Go")).output.code).toBe("invalid_output");
  expect((await typed.retry()).output.value.output).toEqual({});

  const slow = {
    id: "slow",
    provider: "test",
    generate: ({ signal }, sink) =>
      new Promise((_, reject) => {
        sink.text("Half");
        signal.addEventListener("abort", () => reject(signal.reason));
      }),
  };
  await using session = new Agent({ model: slow, limits: { maxTimeMs: 200 } }).session();
  expect((await session.runToCompletion("Go")).output.code).toBe("time_limit");
  const { output } = await session.retry({ model: scriptedModel(["Whole"]), limits: { maxTimeMs: 60_000 } });
  expect(output.value.response).toBe("Whole");
});

test("a prompt that a hook did not pass is never retried without the hook", async () => {
  const beforeTurn = vi.fn().mockRejectedValueOnce(new Error("Moderation is down."));
  const model = scriptedModel(["Done"]);
  await using session = new Agent({ model, hooks: { beforeTurn } }).session();
  expect((await session.runToCompletion("Go", { idempotencyKey: "k" })).output.code).toBe("hook_failed");
  await expect(session.retry()).rejects.toThrow("Send the prompt again");
  expect((await session.runToCompletion("Go", { idempotencyKey: "k" })).output.status).toBe("completed");
  expect([beforeTurn.mock.calls.length, model.requests[0].messages.length]).toEqual([2, 1]);
});

test("a failed turn that others have followed stays failed", async () => {
  await using session = new Agent({ model: scriptedModel([down, "Two"]) }).session();
  await session.runToCompletion("One", { idempotencyKey: "k" });
  await session.runToCompletion("Two");
  expect((await session.runToCompletion("One", { idempotencyKey: "k" })).output.status).toBe("failed");
});

/** Whether `whole` can grow out of `part`. */
function grows(part, whole) {
  if (typeof part === "string") return whole.startsWith(part) && (part === whole || part.isWellFormed());
  if (typeof part !== "object" || part === null) return part === whole;
  return Object.keys(part).every((key) => Object.hasOwn(whole, key) && grows(part[key], whole[key]));
}

test("each partial answer is a part of the final one, however the JSON is written and split", async () => {
  const value = fc.dictionary(fc.string({ unit: "grapheme" }), fc.jsonValue({ maxDepth: 3, stringUnit: "grapheme" }));
  const property = fc.asyncProperty(value, fc.boolean(), fc.boolean(), async (object, isFenced, isEscaped) => {
    let json = JSON.stringify(object, null, isFenced ? 1 : 0);
    if (isEscaped)
      json = json.replace(/[^\0-\x7f]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
    const model = scriptedModel([{ text: (isFenced ? `\`\`\`json\n${json}\n\`\`\`` : json).split("") }]);
    const partials = [];
    await new Agent({ model, outputSchema: { type: "object" } }).run("Go", {
      onPartial: (each) => partials.push(each),
    });
    const whole = JSON.parse(json);
    expect([partials[0], partials.at(-1)]).toEqual([{}, whole]);
    expect(partials.filter((partial) => !grows(partial, whole))).toEqual([]);
  });
  await fc.assert(property, propertyRuns(60));
});

test("a long answer gives few partials, and an open string shows as far as it goes", async () => {
  const model = scriptedModel([{ text: ['{"a":"', ...Array(50_000).fill("word "), '"}'] }]);
  const partials = [];
  await new Agent({ model }).run("Go", { onPartial: (each) => partials.push(each) });
  expect(partials.slice(0, 2)).toEqual([{ a: "" }, { a: "word " }]);
  expect(partials.length).toBeLessThan(1000);
});
