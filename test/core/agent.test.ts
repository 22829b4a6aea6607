import { once } from "node:events";
import { inspect } from "node:util";
import { Agent, Harness, ModelError, RunError, stdioMcp } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fold } from "../support/events";
import { anyTool, failureOf, forever } from "../support/tools";

const ping = anyTool("ping", () => "pong");

test("answers with text, usage and the record", async () => {
  const model = scriptedModel([call("ping"), "It said pong."], { price: { input: 1e5, output: 2e5 } });
  const deltas = [];
  const { text, usage, state } = await new Agent({ model, instructions: "Be brief.", tools: [ping] }).run("Ping.", {
    onText: (delta) => deltas.push(delta),
  });
  expect(text).toBe("It said pong.");
  expect(deltas).toEqual(["It", " said", " pong."]);
  expect(usage).toMatchObject({ input_tokens: 20, output_tokens: 10, cost_usd: 4 });
  expect(state).toMatchObject({
    input: "Ping.",
    output: { status: "completed", value: { response: "It said pong." } },
  });
  expect(state.history.map(({ type }) => type)).toEqual(["message", "message", "task_call", "task_result", "message"]);
  expect(state.history[2].payload.id).toMatch(/^llm:"call_0_0":[0-9a-f]{32}$/);
  expect(model.requests[0].instructions).toBe("Be brief.");
});

test("a session remembers earlier turns, images and thinking", async () => {
  const model = scriptedModel([{ thinking: "Hm.", text: "A cat." }, "Grey."]);
  await using session = new Agent({ model }).session();
  const prompt = [
    { type: "text", text: "What is it?" },
    { type: "image", image_url: "data:image/png;base64,AAAA" },
  ];
  await session.runToCompletion(prompt);
  await session.runToCompletion("Colour?");
  expect(model.requests[1].messages).toMatchObject([
    { content: prompt },
    { text: "A cat.", thinking: { thinking: "Hm." } },
    { role: "user" },
  ]);
  expect(session.history.map(({ payload }) => payload.channel)).toEqual([null, "thinking", "message", null, "message"]);
});

test("an agent adds its own slots to its harness's", async () => {
  const model = scriptedModel(["Hi."]);
  await new Agent({
    model,
    harness: new Harness({ tools: [ping] }),
    tools: [anyTool("more", () => 1), anyTool("off", () => 1)],
    toolFilter: (name) => name !== "off",
  }).run("Hi");
  expect(model.requests[0].tools.map(({ name }) => name)).toEqual(["ping", "more"]);
});

test("a toolFilter offers only what it says yes to", async () => {
  const model = scriptedModel(["Hi."]);
  const tools = [ping, anyTool("unlisted", () => 1)];
  await new Agent({ model, tools, toolFilter: (name) => ({ ping: true })[name] }).run("Hi");
  expect(model.requests[0].tools.map(({ name }) => name)).toEqual(["ping"]);
  expect(() => new Agent({ model, tools, toolFilter: async () => false })).toThrow("not async");
});

test("a capability gives tools and prompt text, opens once and is closed", async () => {
  const log = [];
  const capability = {
    open({ note }) {
      note("clock", { zone: "UTC" });
      log.push("open");
      return {
        tools: [ping],
        instructions: "It is noon.",
        refresh: () => void log.push("refresh"),
        close: () => void log.push("close"),
      };
    },
  };
  const model = scriptedModel([call("ping"), "One.", "Two."]);
  const session = new Agent({ model, instructions: "Be brief.", capabilities: [capability] }).session();
  await session.runToCompletion("1");
  const { history } = await session.runToCompletion("2");
  await session.close();
  expect(log).toEqual(["open", "refresh", "close"]);
  expect(model.requests[2].instructions).toBe("Be brief.\n\nIt is noon.");
  expect(history[1].payload).toEqual({ type: "clock", content: { zone: "UTC" } });
});

test("a capability that fails to open fails the turn, and is tried again", async () => {
  let attempts = 0;
  const capability = { open: () => (attempts++ === 0 ? Promise.reject(new Error("no disk")) : {}) };
  await using session = new Agent({ model: scriptedModel(["Hi."]), capabilities: [capability] }).session();
  expect((await session.runToCompletion("1")).output).toMatchObject({ status: "failed", error: "no disk" });
  expect((await session.runToCompletion("2")).output.status).toBe("completed");
});

describe("a turn without an answer is never completed, and reports its usage", () => {
  const looping = () => call("ping");
  test.each([
    ["step_limit", looping, { maxSteps: 3 }, 45],
    ["step_limit", looping, { maxRepeats: Infinity }, 1500],
    ["no_progress", looping, {}, 465],
    ["token_limit", looping, { maxTokens: 31 }, 45],
    ["cost_limit", looping, { maxCostUsd: 25 }, 30],
    ["time_limit", [call("wait")], { maxTimeMs: 100 }, 15],
    ["output_truncated", [{ text: "Half a", finishReason: "length" }], {}, 15],
    ["refusal", [{ text: "No.", finishReason: "refusal" }], {}, 15],
    ["empty_reply", [" "], {}, 15],
    ["invalid_request", [call("ping"), { error: new ModelError("invalid_request", "Refused.") }], {}, 15],
  ])("%s", async (code, script, limits, tokens) => {
    const agent = () =>
      new Agent({
        model: scriptedModel(script, { price: { input: 1e6, output: 1e6 } }),
        tools: [ping, anyTool("wait", forever)],
        limits,
      });
    const error = await failureOf(agent().run("Go."));
    expect(error).toBeInstanceOf(RunError);
    expect(error).toMatchObject({ code, usage: { total_tokens: tokens, cost_usd: tokens } });
    expect(error.state.output).toMatchObject({ status: "failed", code });
    expect(inspect(error)).not.toContain("generation_status");

    await using session = agent().session();
    const { result, folded } = await fold(session.run("Go."));
    expect(result.output).toMatchObject({ status: "failed", code });
    expect(folded.history).toEqual(result.history);
  });
});

test("limits count each turn afresh", async () => {
  const model = scriptedModel((_, index) => (index % 2 ? "Done." : call("ping")));
  await using session = new Agent({ model, tools: [ping], limits: { maxSteps: 2 } }).session();
  for (const prompt of "abc")
    expect((await session.runToCompletion(prompt)).output).toMatchObject({
      status: "completed",
      usage: { total_tokens: 30 },
    });
});

describe("mistakes are refused at once, by name", () => {
  const model = scriptedModel([]);
  test.each([
    [{}, /needs a model/],
    [{ model, systemPrompt: "x" }, /no option "systemPrompt"/],
    [{ model, limits: { maxTurns: 1 } }, /no option "maxTurns"/],
    [{ model, limits: { maxSteps: Number.NaN } }, /limits needs maxSteps to be a number/],
    [{ model, limits: { maxCostUsd: 1 } }, /needs the price of scripted/],
    [{ model, tools: [ping, anyTool("ping", () => 1)] }, /Two tools are named "ping"/],
    [{ model, tools: { ping } }, /tools to be an array/],
    [{ model, tools: [() => {}] }, /each item made by tool/],
    [{ model, instructions: ["Be brief."] }, /instructions to be a string/],
    [{ model, toolErrors: "shown" }, /toolErrors to be "hide" or "show"/],
    [{ model, harness: { tools: [ping] } }, /harness to be a new Harness/],
    [{ model, sandbox: "host" }, /such as hostSandbox/],
    [{ model, telemetry: { contents: true } }, /telemetry has no option "contents"/],
    [undefined, /Agent takes an object of options/],
    [{ model, hooks: { beforeToolCall() {} } }, /no option "beforeToolCall"/],
  ])("%#", (options, message) => expect(() => new Agent(options)).toThrow(message));

  test.each([[""], ["  "], [[]], [undefined], [42], [[{ type: "image", image_url: "/etc/passwd" }]]])(
    "the prompt %j",
    async (prompt) => {
      await expect(new Agent({ model }).run(prompt)).rejects.toMatchObject({ code: "invalid_input" });
    },
  );
});

test("a session runs one turn at a time, and none once closed", async () => {
  const session = new Agent({ model: scriptedModel([call("wait")]), tools: [anyTool("wait", forever)] }).session();
  const first = session.runToCompletion("1");
  await expect(session.runToCompletion("2")).rejects.toMatchObject({ code: "session_busy" });
  await session.close();
  expect((await first).output.status).toBe("canceled");
  await expect(session.runToCompletion("3")).rejects.toMatchObject({ code: "session_closed" });
});

test("options that other SDKs have are refused, not ignored", async () => {
  const agent = new Agent({ model: scriptedModel([]) });
  expect(() => anyTool("a", () => 1, { needsApproval: true })).toThrow(/no option "needsApproval"/);
  expect(() => anyTool("a", async function* () {})).toThrow(/context.progress/);
  expect(() => agent.session("abc")).toThrow(/such as { id }/);
  expect(() => agent.session({ sessionId: "abc" })).toThrow(/no option "sessionId"/);
  await expect(agent.run("Hi", { abortSignal: null })).rejects.toThrow(/no option "abortSignal"/);
  await expect(agent.run("Hi", { signal: new AbortController() })).rejects.toThrow(/controller.signal/);
});

test("agent.run with the same key runs once", async () => {
  const agent = new Agent({ model: scriptedModel(["Once."]) });
  const send = () => agent.run("Hi", { idempotencyKey: "k", history: [{ role: "user", content: "Earlier." }] });
  expect(await send()).toEqual(await send());
});

test("a failed clean-up is reported with the finished turn", async () => {
  const capabilities = [{ open: () => ({ close: () => Promise.reject(new Error("disk gone")) }) }];
  const error = await failureOf(new Agent({ model: scriptedModel(["Hi."]), capabilities }).run("Hi"));
  expect([error.code, error.state.output.value]).toEqual(["cleanup_failed", { response: "Hi." }]);
});

test("a fallback that has answered takes the turn's later steps", async () => {
  const dead = scriptedModel(() => ({ error: new ModelError("authentication", "No.") }));
  await new Agent({ model: [dead, scriptedModel([call("ping"), call("ping"), "Done."])], tools: [ping] }).run("Go.");
  expect(dead.requests).toHaveLength(1);
});

test("agent.run continues a named session", async () => {
  const model = scriptedModel(["One.", "Two."]);
  const agent = new Agent({ model });
  for (const prompt of "12") await agent.run(prompt, { id: "kept" });
  expect(model.requests[1].messages).toHaveLength(3);
});

test("agent.run warns of an MCP server that was down", async () => {
  const warned = once(process, "warning");
  await new Agent({ model: scriptedModel(["Hi."]), mcps: { docs: stdioMcp({ command: "no-such-command" }) } }).run(
    "Hi",
  );
  expect((await warned)[0].message).toMatch(/without the MCP server "docs".*no-such-command/);
});

test("a run that was not kept cannot be continued as if it had been", async () => {
  const model = scriptedModel(() => "Hello.");
  const agent = new Agent({ model });
  const { sessionId: id } = await agent.run("One.");
  await expect(agent.run("Two.", { id })).rejects.toMatchObject({
    code: "not_found",
    message: expect.stringContaining("give the agent a store"),
  });
  expect(model.requests).toHaveLength(1);
});

test("a stream that is awaited in place of being read says so", async () => {
  vi.useFakeTimers();
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => [vi.useRealTimers(), warn.mockRestore()]);
  await using session = new Agent({ model: scriptedModel(["Hello."]) }).session();
  for await (const _ of await session.run("Read.")) vi.runAllTimers();
  expect(warn).not.toHaveBeenCalled();
  await session.run("Unread.");
  vi.runAllTimers();
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("runToCompletion"));
});

test("a scripted step with an unknown field is refused by name", async () => {
  const agent = new Agent({ model: scriptedModel([{ toolCalls: [{ name: "ping" }] }]) });
  await expect(agent.run("Go.")).rejects.toThrow(/Step 1 of the script has no option "toolCalls"/);
});

test("concurrent runs with one idempotency key share one turn", async () => {
  const agent = new Agent({ model: scriptedModel([{ text: "Only once.", delayMs: 1 }]) });
  const answers = await Promise.all([1, 2, 3].map(() => agent.run("Go.", { idempotencyKey: "once" })));
  expect(answers.map(({ text }) => text)).toEqual(Array(3).fill("Only once."));
});

test("a fallback that has taken over keeps all its retries", async () => {
  const [retry, busy] = [
    { initialDelayMs: 0 },
    { error: new ModelError("rate_limited", "Busy.", { retryable: true }) },
  ];
  const primary = scriptedModel(() => ({ error: new ModelError("authentication", "Bad key.") }));
  const fallback = scriptedModel([call("ping"), busy, busy, busy, "Done."], { retry });
  expect((await new Agent({ model: [primary, fallback], tools: [ping] }).run("Go.")).text).toBe("Done.");
});
