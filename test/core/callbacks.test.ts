import { setTimeout as sleep } from "node:timers/promises";
import { Agent, clientTool, fileStore, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { fold, outputsOf, toolTexts } from "../support/events";
import { scratch } from "../support/scratch";
import { anyTool, calls, deferred, failureOf } from "../support/tools";

const pick = (options = {}) =>
  clientTool({
    name: "pick",
    description: "Pick.",
    inputSchema: z.object({ n: z.number() }),
    outputSchema: z.string(),
    ...options,
  });
const twoPicks = { calls: [1, 2].map((n) => ({ name: "pick", arguments: { n } })) };

test("a bound handler answers without a callback", async () => {
  await using session = new Agent({
    model: scriptedModel([call("pick", { n: 1 }), "Done."]),
    tools: [pick({ handler: ({ n }) => `#${n}` })],
  }).session();
  const { events, result } = await fold(session.run("Go."));
  expect(events.filter(({ type }) => type === "callback_call")).toEqual([]);
  expect(outputsOf(result)[0].value).toBe("#1");
});

test("a reader of events answers in any order, and the run goes on", async () => {
  const model = scriptedModel([twoPicks, "Done."]);
  await using session = new Agent({ model, tools: [pick()] }).session();
  const asked = [];
  const { result, folded } = await fold(session.run("Go."), async ({ type, payload }) => {
    if (type !== "callback_call" || asked.unshift(payload) < 2) return;
    for (const { id, input } of asked) await session.answer(id, `#${input.n}`);
  });
  expect(toolTexts(model.requests[1])).toEqual(["#1", "#2"]);
  expect(folded.history).toEqual(result.history);
});

test("an unanswered callback parks the turn, and agent.run's error says how to go on", async () => {
  const agent = new Agent({ model: scriptedModel([twoPicks, "Done."]), tools: [pick()] });
  const error = await failureOf(agent.run("Go."));
  expect(error).toMatchObject({
    code: "callback_pending",
    usage: { total_tokens: 15 },
    callbacks: [{ name: "pick", input: { n: 1 } }, { input: { n: 2 } }],
  });

  await using session = agent.session({ id: error.sessionId });
  const [first, second] = error.callbacks;
  await expect(session.answer(first.id, 5)).rejects.toThrow(/does not fit/);
  await expect(session.answer("nope", "x")).rejects.toMatchObject({ code: "not_found" });
  expect([await session.answer(first.id, "a"), await session.answer(first.id, "b")]).toEqual([true, false]);
  await expect(session.resumeToCompletion()).rejects.toMatchObject({ callbacks: [second] });
  await session.reject(second.id, "The user left.");
  expect(outputsOf(await session.resumeToCompletion())).toMatchObject([{ value: "a" }, { error: "The user left." }]);
});

test("an approval outlasts the agent, and the finished sibling does not run again", async () => {
  const [safe, risky] = [vi.fn(() => "safe"), vi.fn(() => "risky")];
  const directory = scratch();
  const agent = (script) =>
    new Agent({
      model: scriptedModel(script),
      store: fileStore(directory),
      tools: [anyTool("safe", safe), anyTool("risky", risky, { permission: "ask" })],
    });
  const { sessionId } = await failureOf(agent([calls("safe", "risky")]).run("Go."));

  await using session = agent(["Done."]).session({ id: sessionId });
  const [{ id, input }] = await session.callbacks();
  expect(input).toEqual({ tool: "risky", arguments: {} });
  await expect(session.answer(id, "yes")).rejects.toThrow(/"allow"/);
  await session.answer(id, "allow");
  expect((await session.resumeToCompletion()).output).toMatchObject({
    status: "completed",
    usage: { total_tokens: 30 },
  });
  expect([safe.mock.calls.length, risky.mock.calls.length]).toEqual([1, 1]);
});

test("an answer restarts its call while a sibling is still running", async () => {
  const release = deferred();
  const tools = [
    anyTool("slow", () => release.promise),
    anyTool("risky", () => release.resolve("freed"), { permission: "ask" }),
  ];
  await using session = new Agent({ model: scriptedModel([calls("slow", "risky"), "Done."]), tools }).session();
  await session.subscribe(
    ({ type, payload }) => type === "callback_call" && setTimeout(() => session.answer(payload.id, "allow"), 20),
  );
  expect(outputsOf(await session.runToCompletion("Go."))[0].value).toBe("freed");
});

test("a handler that throws leaves the callback open, and its error is reported", async () => {
  await using session = new Agent({
    model: scriptedModel([call("pick", { n: 1 }), "Done."]),
    tools: [pick()],
  }).session();
  await expect(
    session.runToCompletion("Go.", { onCallback: () => Promise.reject(new Error("no screen")) }),
  ).rejects.toThrow(/no screen/);
  expect((await session.resumeToCompletion({ onCallback: () => "a" })).output.status).toBe("completed");
});

test("a tool that cannot safely run again is not parked", async () => {
  const execute = vi.fn((_, { ask }) => ask({ name: "confirm", input: null }));
  const { state } = await new Agent({
    model: scriptedModel([call("pay"), "Done."]),
    tools: [anyTool("pay", execute)],
  }).run("Go.");
  expect(outputsOf(state)[0].error).toBe("Nobody answered confirm.");
  expect(execute).toHaveBeenCalledOnce();
});

test("a tool that asks twice gets its earlier answer from the record", async () => {
  const survey = anyTool(
    "survey",
    async (_, { ask }) => [await ask({ name: "q", input: null }), await ask({ name: "q", input: null })],
    { idempotent: true },
  );
  await using session = new Agent({ model: scriptedModel([call("survey"), "Done."]), tools: [survey] }).session();
  await session.answer((await failureOf(session.runToCompletion("Go."))).callbacks[0].id, "first");
  await session.answer((await failureOf(session.resumeToCompletion())).callbacks[0].id, "second");
  expect(outputsOf(await session.resumeToCompletion())[0].value).toEqual(["first", "second"]);
});

test("a new prompt cancels a parked turn", async () => {
  const model = scriptedModel([call("pick", { n: 1 }), "Fine."]);
  await using session = new Agent({ model, tools: [pick()] }).session();
  const { callbacks } = await failureOf(session.runToCompletion("Go."));
  const { folded, result } = await fold(session.run("Never mind."));
  expect(folded.history).toEqual(result.history);
  expect(toolTexts(model.requests[1])[0]).toMatch(/interrupted/);
  expect(await session.answer(callbacks[0].id, "late")).toBe(false);
});

test("a handler is told to stop when the call that asked has ended", async () => {
  const shown = deferred();
  const fickle = anyTool("fickle", (_, { ask }) =>
    Promise.race([ask({ name: "q", input: null }), shown.promise.then(() => "gave up")]),
  );
  const onCallback = (_, signal) => new Promise(() => shown.resolve(signal));
  await new Agent({ model: scriptedModel([call("fickle"), "Done."]), tools: [fickle] }).run("Go.", { onCallback });
  expect((await shown.promise).aborted).toBe(true);
});

test("an approved call runs with the defaults that were approved", async () => {
  const inputSchema = z.object({ key: z.number().default(Math.random) });
  await using session = new Agent({
    model: scriptedModel([call("pay"), "Done."]),
    tools: [anyTool("pay", ({ key }) => key, { inputSchema, permission: "ask" })],
  }).session();
  const [{ id, input }] = (await failureOf(session.runToCompletion("Go."))).callbacks;
  await session.answer(id, "allow");
  expect(outputsOf(await session.resumeToCompletion())[0].value).toBe(input.arguments.key);
});

test("a reader can answer and resume on the run's last event", async () => {
  await using session = new Agent({
    model: scriptedModel([call("pick", { n: 1 }), "Done."]),
    tools: [pick()],
  }).session();
  for await (const { type } of session.run("Go."))
    if (type === "task_result") await session.resumeToCompletion({ onCallback: () => "a" });
  expect((await session.state()).output.status).toBe("completed");
});

test("an answer that arrives while the turn is parking is not stranded", async () => {
  for (let delayMs = 0; delayMs < 12; delayMs += 3) {
    const inner = memoryStore();
    const open = async (header) => ({ ...(await inner.open(header)), append: () => sleep(5) });
    await using session = new Agent({
      model: scriptedModel([call("pick", { n: 1 }), "Done."]),
      tools: [pick()],
      store: { ...inner, open },
    }).session();
    const answered = deferred();
    await session.subscribe(({ type, payload }) => {
      if (type !== "callback_call") return;
      session.steer("Keep the store busy.");
      setTimeout(() => answered.resolve(Promise.all([session.running, session.answer(payload.id, "a")])), delayMs);
    });
    const ending = await session.runToCompletion("Go.").then(
      ({ output }) => output.status,
      ({ code }) => code,
    );
    const [wasRunning] = await answered.promise;
    expect(ending).toBe(wasRunning ? "completed" : "callback_pending");
  }
});

test("another process checks the answer to a subagent's client tool", async () => {
  const store = fileStore(scratch());
  const child = new Agent({
    name: "child",
    description: "Helps.",
    model: scriptedModel([call("pick", { n: 1 })]),
    tools: [pick()],
  });
  const agent = new Agent({ model: scriptedModel([call("child", { task: "x" })]), subagents: [child], store });
  const { sessionId, callbacks } = await failureOf(agent.run("Go."));
  await using session = agent.session({ id: sessionId });
  await expect(session.answer(callbacks[0].id, 5)).rejects.toThrow(/does not fit/);
});

test("a question with a misspelt field is not asked without it", async () => {
  const onCallback = vi.fn(() => "any");
  const tools = [anyTool("quiz", (_, { ask }) => ask({ name: "q", input: null, schema: { type: "number" } }))];
  const model = scriptedModel([call("quiz", {}), "Done."]);
  await new Agent({ model, tools, toolErrors: "show" }).run("Go.", { onCallback });
  expect(model.requests[1].messages.at(-1).text).toContain('context.ask() has no option "schema"');
  expect(onCallback).not.toHaveBeenCalled();
});
