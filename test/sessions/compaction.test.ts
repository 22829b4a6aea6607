import { Agent, fileStore, ModelError } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { fold, outputsOf } from "../support/events";
import { scratch } from "../support/scratch";
import { anyTool, calls, modelAt } from "../support/tools";

const compactions = ({ history }) => history.filter(({ payload }) => payload.type === "agent.compaction");
const isSummary = ({ messages }) => JSON.stringify(messages[0]).includes("Summarise this record");
const read = (size) => anyTool("read", () => "lorem ipsum ".repeat(size / 12));
const plan = anyTool("plan", () => "1. Read everything. 2. Report.", { pinned: true });

/** A model that plans, reads until it has taken `steps` steps, and answers. */
function worker(steps, step = (page) => call("read", { page })) {
  let taken = 0;
  return ({ body }) => {
    if (isSummary(body)) return "Some files were read.";
    if (++taken === 1) return call("plan");
    return taken < steps ? step(taken) : "All read.";
  };
}

test("a 2,000-step turn on a small window finishes, with every request accepted and the goal and plan in the last", {
  tags: "slow",
}, async () => {
  await using server = await mistralServer(worker(2000), { contextWindow: 4000 });
  const agent = new Agent({
    model: modelAt(server, { contextWindow: 4000 }),
    tools: [read(600), plan],
    limits: { maxSteps: 2000 },
  });
  const { text, state, usage } = await agent.run("Audit the archive for GOAL-17.");
  expect(text).toBe("All read.");
  expect(server.refusals).toEqual([]);
  expect(outputsOf(state)).toHaveLength(1999);
  expect(compactions(state).length).toBeGreaterThan(50);
  expect(compactions(state).length).toBeLessThan(400);
  expect(server.requests.at(-1).raw).toMatch(/GOAL-17.*1\. Read everything\. 2\. Report\..*Some files were read/s);
  const replies = state.history
    .filter(({ type }) => type === "message")
    .reduce((sum, { annotations }) => sum + (annotations.usage?.total_tokens ?? 0), 0);
  expect(usage.total_tokens).toBeGreaterThan(replies);
});

test("an overflow teaches the window, so that it happens once", async () => {
  await using server = await mistralServer(worker(60), { contextWindow: 4000 });
  await new Agent({ model: modelAt(server), tools: [read(600), plan] }).run("Go.");
  expect(server.refusals).toHaveLength(1);
});

test("a step many times the window is summarised in pieces that fit", async () => {
  await using server = await mistralServer(
    worker(3, () => calls("read", "read", "read")),
    { contextWindow: 2000 },
  );
  const { state } = await new Agent({
    model: modelAt(server, { contextWindow: 2000 }),
    tools: [read(30_000), plan],
  }).run("Go.");
  expect(server.refusals).toEqual([]);
  expect(server.requests.filter(({ body }) => isSummary(body)).length).toBeGreaterThan(10);
  expect(compactions(state)).toHaveLength(1);
});

test("a prompt too large for the window fails plainly, and the next one works", async () => {
  await using server = await mistralServer(({ body }) => (isSummary(body) ? "A long text." : "Hi."), {
    contextWindow: 2000,
  });
  await using session = new Agent({ model: modelAt(server, { contextWindow: 2000 }) }).session();
  expect((await session.runToCompletion("word ".repeat(5000))).output.code).toBe("context_overflow");
  expect((await session.runToCompletion("Hello")).output.status).toBe("completed");
});

test.each([[" "], [{ error: new ModelError("invalid_request", "No.") }]])(
  "a failed summary hides nothing and is not retried at once: %j",
  async (failure) => {
    const big = { ...call("read"), usage: { input: 1100 } };
    const model = scriptedModel([big, failure, big, "Done."]);
    const readOnce = [read(1200), read(12)];
    const { state } = await new Agent({
      model,
      tools: [anyTool("read", () => readOnce.shift().execute())],
      compaction: { threshold: 1000 },
    }).run("Go.");
    expect(compactions(state)).toMatchObject([{ annotations: { compaction: { status: "failed" } } }]);
    expect(model.requests[3].messages).toHaveLength(5);
  },
);

test("manual compaction keeps the record, resets the count, and holds after a reopening", async () => {
  const model = scriptedModel([{ text: "Noted: blue.", usage: { input: 5000 } }, "The colour is blue.", "Blue."]);
  const agent = new Agent({ model, store: fileStore(scratch()), compaction: { threshold: 1000 } });
  {
    await using session = agent.session({ id: "s" });
    expect(await session.compact()).toBe(false);
    const running = session.runToCompletion("Remember blue.");
    await expect(session.compact()).rejects.toMatchObject({ code: "session_busy" });
    await running;
    expect([await session.compact(), await session.compact()]).toEqual([true, false]);
  }
  await using session = agent.session({ id: "s" });
  const { result, folded } = await fold(session.run("Which colour?"));
  expect(model.requests[2].messages.map(({ content }) => content[0].text)).toEqual([
    expect.stringMatching(/Remember blue.*The colour is blue/s),
    "Which colour?",
  ]);
  expect(JSON.stringify(folded.history)).toContain("Noted: blue.");
  expect(compactions(result)).toHaveLength(1);
});

test("what a hook keeps from the model is kept from the summariser", async () => {
  const model = scriptedModel(["Noted.", "Summary.", "Hi."]);
  const hooks = {
    beforeModel: ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("4111", "####")) }),
  };
  await using session = new Agent({ model, hooks }).session();
  await session.runToCompletion("My card is 4111.");
  await session.compact();
  await session.runToCompletion("Hi");
  expect(JSON.stringify(model.requests.map(({ messages }) => messages))).not.toContain("4111");
});

test("compaction can be turned off", async () => {
  await using server = await mistralServer(worker(60), { contextWindow: 4000 });
  await expect(
    new Agent({ model: modelAt(server), tools: [read(600), plan], compaction: false }).run("Go."),
  ).rejects.toMatchObject({ code: "context_overflow" });
});

test("a goal from a middle turn is carried, and a cut-off summary is refused", async () => {
  const model = scriptedModel([
    "Hi.",
    "On it.",
    "Going on.",
    { text: "The user wa", finishReason: "length" },
    "Summary.",
    "Done.",
  ]);
  await using session = new Agent({ model }).session();
  for (const prompt of ["hi", "THE REAL GOAL", "continue"]) await session.runToCompletion(prompt);
  await expect(session.compact()).rejects.toMatchObject({ code: "output_truncated" });
  await session.compact();
  await session.runToCompletion("And?");
  expect(model.requests[5].messages[0].content[0].text).toContain("THE REAL GOAL");
});

test("a gateway's limit on the body is met by compacting", async () => {
  await using server = await mistralServer(({ raw }, index) =>
    raw.length > 9000 && index > 0 ? { status: 413, message: "Too large" } : "Noted.",
  );
  await using session = new Agent({ model: modelAt(server) }).session();
  await session.runToCompletion("word ".repeat(2000));
  expect((await session.runToCompletion("Hello")).output.status).toBe("completed");
  expect(compactions(session)).toMatchObject([{ annotations: { compaction: { status: "completed" } } }]);
});
