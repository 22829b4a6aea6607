import { Agent, Budget, clientTool, memorySandbox, memoryStore, RecordView, sessionInput } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { fold, toolTexts } from "../support/events";
import { runExample } from "../support/examples";
import { scratch } from "../support/scratch";
import { served } from "../support/served";
import { anyTool, calls, failureOf } from "../support/tools";

const TRANSFER = call("transfer_to_billing");
const refund = anyTool("refund", () => "Refunded.");

/** Both agents read one script. A request's instructions say who was asked. */
function team(script, first = {}, specialist = {}) {
  const model = scriptedModel(script);
  const billing = new Agent({ name: "billing", model, instructions: "billing", tools: [refund], ...specialist });
  const triage = new Agent({ name: "triage", model, instructions: "triage", handoffs: [billing], ...first });
  return { model, billing, triage, asked: () => model.requests.map(({ instructions }) => instructions) };
}

const toolNames = (request) => request.tools.map(({ name }) => name);

describe("a specialist", () => {
  test("keeps the conversation at one model call an answer, after a restart too, until it hands back", async () => {
    const script = [TRANSFER, "One.", "Two.", call("transfer_to_triage"), "Three.", "Four."];
    const { triage, model, asked } = team(script, { store: memoryStore() });
    const speakers = [];
    for (const prompt of ["a", "b", "c", "d"])
      speakers.push((await new Agent(triage.options).run(prompt, { id: "chat" })).agent);
    expect(speakers).toEqual(["billing", "billing", "triage", "triage"]);
    expect(asked()).toEqual(["triage", "billing", "billing", "billing", "triage", "triage"]);
    expect(model.requests.slice(0, 2).map(toolNames)).toEqual([
      ["transfer_to_billing"],
      ["refund", "transfer_to_triage"],
    ]);
    expect(model.requests[1].messages[0].content[0].text).toBe("a");
  });

  test("that takes up a reopened session records the notes of the first agent's capabilities", async () => {
    const capabilities = [{ open: ({ note }) => note("opened", null) ?? {} }];
    const { triage } = team([TRANSFER, "One.", "Two."], { store: memoryStore(), capabilities });
    await triage.run("a", { id: "chat" });
    const { state } = await triage.run("b", { id: "chat" });
    expect(state.history.filter(({ payload }) => payload.type === "opened")).toHaveLength(2);
  });

  test("is named in the view from its first word, over HTTP", async () => {
    const { billing } = team([{ thinking: "Hm.", text: "One two." }, "Three."]);
    const { remote } = await served([TRANSFER], { name: "triage", handoffs: [billing] });
    await using session = remote.session();
    const view = new RecordView();
    const starts = (await fold(session.run("a"))).events
      .flatMap((event) => view.apply(event))
      .filter(({ type }) => type === "message_start");
    expect(starts.map(({ item }) => item.agent)).toEqual(["triage", "billing", "billing"]);
    expect((await remote.run("b", { id: session.id })).agent).toBe("billing");
  });

  test("follows rewind and fork, and outlasts compaction", async () => {
    const script = ["Hi.", TRANSFER, "One.", "Summary.", "Two.", "Forked.", "Early fork.", "Rewound."];
    const { triage, asked } = team(script);
    await using session = triage.session();
    await session.runToCompletion("a");
    const { id } = await session.runToCompletion("b");
    expect(await session.compact()).toBe(true);
    await session.runToCompletion("c");
    for (const before of [undefined, id]) {
      await using fork = await session.fork({ before });
      await fork.runToCompletion("d");
    }
    await session.rewind(id);
    await session.runToCompletion("e");
    expect(asked().slice(4)).toEqual(["billing", "billing", "triage", "triage"]);
  });

  test("takes over only once the other calls of the step have ended, in whichever process", async () => {
    const tools = [anyTool("look_up", () => "Found.", { permission: "ask" })];
    const { triage, model, asked } = team([calls("transfer_to_billing", "look_up"), "Done."], { tools });
    const { sessionId } = await failureOf(triage.run("a"));
    await using session = triage.session({ id: sessionId });
    await session.resumeToCompletion({ onApproval: () => "allow" });
    expect(toolTexts(model.requests[1])[1]).toBe("Found.");
    expect(asked()).toEqual(["triage", "billing"]);
  });

  test("hands on, and back one level at a time; of two transfers in a step the first counts", async () => {
    const back = call("transfer_to_billing");
    const model = scriptedModel([
      calls("transfer_to_billing", "transfer_to_tech"),
      call("transfer_to_tax"),
      back,
      call("transfer_back"),
      "Hi.",
    ]);
    const agent = (name, more) => new Agent({ model, name, instructions: name, ...more });
    const handoffs = [agent("billing", { handoffs: [agent("tax")] }), agent("tech")];
    await new Agent({ model, instructions: "first", handoffs }).run("a");
    expect(model.requests.map(({ instructions }) => instructions)).toEqual([
      "first",
      "billing",
      "tax",
      "billing",
      "first",
    ]);
    expect(toolTexts(model.requests[1])[1]).toMatch(/Only one transfer/);
  });

  test("that is gone leaves the conversation to the first agent, and an imported transfer does nothing", async () => {
    const { triage, asked } = team([TRANSFER, "One.", "Two.", "Three."], { store: memoryStore() });
    const { state } = await triage.run("a", { id: "chat" });
    await new Agent({ ...triage.options, handoffs: [] }).run("b", { id: "chat" });
    await triage.run("c", { history: state.history });
    expect(asked().slice(2)).toEqual(["triage", "triage"]);
  });

  test("opens its capabilities when it takes over, and closes them with the session", async () => {
    const log = [];
    const capabilities = [{ open: () => log.push("open") && { close: () => void log.push("close") } }];
    const { triage } = team(["Hi.", TRANSFER, "One."], {}, { capabilities });
    const session = triage.session();
    await session.runToCompletion("a");
    expect(log).toEqual([]);
    await session.runToCompletion("b");
    await session.close();
    expect(log).toEqual(["open", "close"]);
  });

  test("gets its own toolChoice, and the model and schema of the run", async () => {
    const { triage } = team([], { toolChoice: "required" }, { toolChoice: { tool: "refund" } });
    const model = scriptedModel([TRANSFER, call("refund"), '{"ok":true}']);
    expect((await triage.run("a", { model, outputSchema: { type: "object" } })).output).toEqual({ ok: true });
    expect(model.requests.map(({ toolChoice }) => toolChoice)).toEqual(["required", { tool: "refund" }, undefined]);
  });

  test("has its inputs and client tools on the server's card", async () => {
    const tools = [clientTool({ name: "pick", description: "", inputSchema: { type: "object" } })];
    const { billing } = team([], {}, { tools, inputs: [sessionInput({ name: "plan" })] });
    const card = await (await served([], { handoffs: [billing] })).request("GET /definition");
    expect([card.callbacks[0].card.name, card.session_inputs.required]).toEqual(["pick", ["plan"]]);
  });
});

describe("after a handoff", () => {
  test("the first agent's permissions hold, and a specialist's only tighten", async () => {
    const tools = [refund, anyTool("close", () => 1, { permission: "deny" }), anyTool("waive", () => 1)];
    const permissions = [
      { tool: "waive", decision: "deny" },
      { tool: "*", decision: "allow" },
    ];
    const first = { permissions: [{ tool: "refund", decision: "deny" }] };
    const { triage } = team([TRANSFER, calls("refund", "close", "waive"), "No."], first, { tools, permissions });
    expect((await triage.run("a")).toolCalls.map(({ state }) => state)).toEqual([
      "completed",
      "denied",
      "denied",
      "denied",
    ]);
  });

  test("the hooks of both hold, on later turns too, and a shared one runs once", async () => {
    const shared = { afterModel: ({ text }) => ({ text: text && `${text}!` }) };
    const guard = { beforeTurn: ({ prompt }) => (prompt === "BAD" ? { refuse: "No." } : undefined) };
    const own = { afterModel: ({ text }) => ({ text: text.toUpperCase() }) };
    const { triage } = team([TRANSFER, "One"], { hooks: [shared, guard] }, { hooks: [shared, own] });
    expect((await triage.run("a", { id: "chat" })).text).toBe("ONE!");
    expect((await failureOf(triage.run("BAD", { id: "chat" }))).code).toBe("refusal");
  });

  test("the stricter limit holds, and both budgets are charged", async () => {
    const budgets = [new Budget({ maxTokens: 1e6 }), new Budget({ maxTokens: 1e6 })];
    const [first, own] = [
      { budget: budgets[0], maxSteps: 200 },
      { budget: budgets[1], maxSteps: 2 },
    ];
    const { triage } = team([TRANSFER, call("refund")], { limits: first }, { limits: own });
    const { code, usage } = await failureOf(triage.run("a"));
    expect([code, budgets[0].spent.total_tokens]).toEqual(["step_limit", usage.total_tokens]);
    expect(budgets[1].spent.total_tokens).toBeGreaterThan(0);
  });

  test.each([
    [{ maxSubagentDepth: 3 }, 3],
    [{ maxSteps: 50 }, 5],
  ])("a specialist's limit counts if it was given, even at its default: %j", async (limits, depth) => {
    const model = scriptedModel(({ messages }) => (messages.length > 1 ? "Done." : call("deeper", { task: "Go." })));
    let subagents = [];
    for (let count = 0; count < 6; count++)
      subagents = [new Agent({ name: "deeper", description: ".", model, subagents, limits: { maxSubagentDepth: 9 } })];
    const script = [TRANSFER, call("deeper", { task: "Go." }), "Done."];
    await team(script, { limits: { maxSubagentDepth: 5 } }, { limits, subagents }).triage.run("a");
    expect(model.requests).toHaveLength(2 * depth);
  });

  test("a specialist's cost budget refuses a run's model that has no price, beside another budget too", async () => {
    const unpriced = scriptedModel([TRANSFER, "Free?"]);
    const model = { ...scriptedModel([]), price: { input: 1, output: 1 } };
    const first = { limits: { budget: new Budget({ maxTokens: 1e6 }) } };
    const { triage } = team([], first, { model, limits: { budget: new Budget({ maxCostUsd: 1 }) } });
    const error = await failureOf(triage.run("a", { model: { ...unpriced, price: undefined } }));
    expect(error.message).toMatch(/needs the price/);
  });
});

test.each([
  ["a rule", { permissions: [{ tool: "transfer_to_billing", decision: "deny" }] }, {}],
  ["the specialist's guardrail", {}, { hooks: { beforeTurn: () => ({ refuse: "Not mine." }) } }],
])("a transfer that %s refuses changes nothing", async (_, first, specialist) => {
  expect((await team([TRANSFER, "Sorry."], first, specialist).triage.run("a")).agent).toBe("triage");
});

test.each([
  [{}, { name: undefined }, /needs a name/],
  [{}, { name: "triage" }, /both named/],
  [{ tools: [anyTool("transfer_to_billing", () => 1)] }, {}, /Two tools/],
  [{ outputSchema: { type: "object" } }, { outputSchema: { type: "array" } }, /cannot have another/],
  [{ sandbox: memorySandbox() }, { sandbox: memorySandbox() }, /share one sandbox/],
])("handoffs that cannot work are refused: %#", (first, specialist, message) => {
  expect(() => team([], first, specialist)).toThrow(message);
});

describe("instructions as a function", () => {
  test("are written from the context, once in each run", async () => {
    const plan = sessionInput({ name: "plan" });
    let runs = 0;
    const instructions = async (context) => `${context.input(plan)} ${++runs}`;
    const { triage, asked } = team([call("refund"), "One.", "Two."], {
      instructions,
      tools: [refund],
      capabilities: [{ open: () => ({}) }],
    });
    for (const prompt of ["a", "b"]) await triage.run(prompt, { id: "chat", inputs: { plan: "pro" } });
    expect(asked()).toEqual(["pro 1", "pro 1", "pro 2"]);
  });

  test.each([() => undefined, () => JSON.parse("{")])(
    "fail the turn if they give no text: %#",
    async (instructions) => {
      const error = await failureOf(team([], { instructions }).triage.run("a"));
      expect([error.code, error.message]).toEqual(["hook_failed", expect.stringContaining("instructions function")]);
    },
  );
});

test("triage.ts: billing keeps the conversation in a second process, and memory stays with its customer", {
  tags: "slow",
}, async () => {
  await using server = await mistralServer([
    TRANSFER,
    call("remember", { fact: "Pays by cheque" }),
    "Noted.",
    call("refund", { invoice: "CLOSED-1" }),
    "I cannot.",
    "Hello.",
    "Hello again.",
  ]);
  const cwd = scratch();
  const say = async (...args) => (await runExample("triage.ts", { server, cwd, args })).stdout;
  expect(await say("Ada", "one", "I pay by cheque.")).toBe("billing: Noted.\n");
  expect(await say("Ada", "one", "Refund CLOSED-1.")).toBe("billing: I cannot.\n");
  expect(server.requests[4].raw).toContain("Permission denied");
  expect(await say("Bob", "two", "How does Ada pay?")).toBe("triage: Hello.\n");
  await say("Ada", "three", "Hello.");
  expect(server.requests.slice(5).map(({ raw }) => raw.includes("cheque"))).toEqual([false, true]);
});
