import { Agent, Harness, ToolResult, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { fold, outputsOf, toolTexts } from "../support/events";

function setUp(hooks, steps = [call("echo", { text: "hi" }), "Done."], options = {}) {
  const ran = [];
  const echo = tool({
    name: "echo",
    description: "Echoes.",
    inputSchema: z.object({ text: z.string() }),
    execute: ({ text }) => ran.push(text) && `echo ${text}`,
  });
  const model = scriptedModel(steps);
  return { ran, model, agent: new Agent({ model, tools: [echo], hooks, ...options }) };
}

const POINTS = ["beforeTurn", "beforeModel", "afterModel", "beforeTool", "afterTool", "afterTurn"];
const sent = (model) => JSON.stringify(model.requests.map(({ messages }) => messages));
const fail = () => {
  throw new Error("broken");
};

test.each([
  [{ error: "Out of date." }, "Out of date.", "Out of date."],
  [{ error: "Out of date.", value: "new" }, "both a value and an error", "The tool ran"],
])("a call fails when afterTool returns %j", async (change, recorded, told) => {
  const { agent, model } = setUp({ afterTool: () => change });
  await using session = agent.session();
  const state = await session.runToCompletion("Go.");
  expect(outputsOf(state)).toMatchObject([{ status: "failed", error: expect.stringContaining(recorded) }]);
  expect(sent(model)).toContain(told);
  expect(sent(model)).not.toContain("echo hi");
});

test("hooks run at each point, in order", async () => {
  const seen = [];
  await setUp(Object.fromEntries(POINTS.map((point) => [point, () => void seen.push(point)]))).agent.run("Go.");
  expect(seen).toEqual([...POINTS.slice(0, 5), "beforeModel", "afterModel", "afterTurn"]);
});

test("each hook sees the changes of those before it, the harness's first", async () => {
  const append = (suffix) => ({ beforeTool: ({ arguments: { text } }) => ({ arguments: { text: text + suffix } }) });
  const { agent, ran } = setUp([append("2"), append("3")], undefined, { harness: new Harness({ hooks: append("1") }) });
  await agent.run("Go.");
  expect(ran).toEqual(["hi123"]);
});

test("what beforeTurn removes from a prompt or a steering message reaches neither record nor model", async () => {
  const steer = async () => (await session.steer("and 4111")) && "Wait.";
  const { agent, model } = setUp({ beforeTurn: ({ prompt }) => ({ prompt: prompt.replace("4111", "[card]") }) }, [
    steer,
    "Done.",
  ]);
  await using session = agent.session();
  const { events } = await fold(session.run("Charge 4111"));
  expect(sent(model)).toMatch(/Charge \[card\].*and \[card\]/);
  expect(sent(model) + JSON.stringify(events)).not.toMatch(/ 4111/);
});

test("a refused prompt is never sent, and the session goes on", async () => {
  const { agent, model } = setUp(
    { beforeTurn: ({ prompt }) => (prompt === "forbidden" ? { refuse: "No." } : undefined) },
    ["Done."],
  );
  await using session = agent.session();
  expect((await session.runToCompletion("forbidden")).output).toMatchObject({
    status: "failed",
    code: "refusal",
    error: "No.",
  });
  expect((await session.runToCompletion("fine")).output.status).toBe("completed");
  expect(sent(model)).not.toContain("forbidden");
});

test("beforeModel changes one request only", async () => {
  let step = 0;
  const beforeModel = ({ instructions }) => (step++ === 0 ? { instructions: `${instructions} Hurry.` } : { tools: [] });
  const { agent, model } = setUp({ beforeModel }, undefined, { instructions: "Help." });
  await agent.run("Go.");
  expect(model.requests.map(({ instructions, tools }) => [instructions, tools.length])).toEqual([
    ["Help. Hurry.", 1],
    ["Help.", 0],
  ]);
});

test("the host sees only the reply that afterModel passed", async () => {
  const { agent } = setUp({ afterModel: ({ text }) => ({ text: text.replace("hunter2", "***") }) }, [
    "It is hunter2 now",
  ]);
  let streamed = "";
  await using session = agent.session();
  const { events } = await fold(session.run("Go.", { onText: (text) => (streamed += text) }));
  expect(streamed).toBe("It is *** now");
  expect(JSON.stringify(events)).not.toContain("hunter2");
});

test("feedback from afterModel drops the reply's calls", async () => {
  const { agent, model, ran } = setUp({
    afterModel: ({ toolCalls }) => (toolCalls.length ? { feedback: "No tools." } : undefined),
  });
  expect((await agent.run("Go.")).text).toBe("Done.");
  expect(ran).toEqual([]);
  expect(sent(model)).toContain("No tools.");
});

test("afterTurn sends an answer back, as often as the step limit lets it", async () => {
  const afterTurn = ({ text }) => (text === "Good." ? undefined : { feedback: "Try again." });
  expect((await setUp({ afterTurn }, ["Bad.", "Good."]).agent.run("Go.")).text).toBe("Good.");
  const endless = setUp({ afterTurn }, () => "Bad.", { limits: { maxSteps: 3 } });
  await expect(endless.agent.run("Go.")).rejects.toMatchObject({ code: "step_limit" });
});

test("a refused call does not run, and the model reads why", async () => {
  const { agent, model, ran } = setUp({ beforeTool: () => ({ refuse: "Not today." }) });
  await agent.run("Go.");
  expect(ran).toEqual([]);
  expect(toolTexts(model.requests[1])[0]).toContain("Not today.");
});

test("new arguments are validated, and are what permissions and the approver see", async () => {
  const rewriting = (text, options) => setUp({ beforeTool: () => ({ arguments: { text } }) }, undefined, options);
  const invalid = rewriting(1);
  await invalid.agent.run("Go.");
  expect(invalid.ran).toEqual([]);

  const watched = rewriting("new", { permissions: [{ tool: "echo", arguments: { text: "new" }, decision: "ask" }] });
  const { callbacks } = await watched.agent.run("Go.").catch((error) => error);
  expect(callbacks[0].input.arguments).toEqual({ text: "new" });
});

test.each([
  ["replaces", () => ({ value: "clean" }), "completed"],
  ["refuses", () => ({ refuse: "Withheld." }), "failed"],
  ["throws on", fail, "failed"],
  ["answers with a bare string", () => "clean", "failed"],
  ["answers with a misspelt field", () => ({ result: "clean" }), "failed"],
  ["rewrites as its output", ({ output }) => ({ output: { ...output, value: "clean" } }), "failed"],
  ["replaces with a bare ToolResult", () => new ToolResult({ value: "clean" }), "completed"],
])("a result that afterTool %s reaches neither host nor model", async (_, afterTool, status) => {
  const { agent, model } = setUp({ afterTool });
  await using session = agent.session();
  const { events, result } = await fold(session.run("Go."));
  expect(outputsOf(result)[0].status).toBe(status);
  expect(sent(model) + JSON.stringify(events)).not.toContain("echo hi");
});

test.each([
  ["beforeTurn", 0],
  ["beforeModel", 0],
  ["afterModel", 0],
  ["afterTurn", 1],
])("a %s that throws ends the turn", async (point, calls) => {
  const { agent, ran } = setUp({ [point]: fail });
  await expect(agent.run("Go.")).rejects.toMatchObject({
    code: "hook_failed",
    message: expect.stringContaining(point),
  });
  expect(ran).toHaveLength(calls);
});

test("a beforeTool that throws stops its call", async () => {
  const { agent, ran } = setUp({ beforeTool: fail });
  expect(outputsOf((await agent.run("Go.")).state)[0].status).toBe("failed");
  expect(ran).toEqual([]);
});

test("tool hooks see a subagent's calls", async () => {
  const child = setUp([], undefined, { name: "child", description: "Helps." });
  const beforeTool = ({ name }) => (name === "echo" ? { refuse: "No." } : undefined);
  await setUp({ beforeTool }, [call("child", { task: "Echo." }), "Done."], { subagents: [child.agent] }).agent.run(
    "Go.",
  );
  expect(child.ran).toEqual([]);
  expect(toolTexts(child.model.requests[1])[0]).toContain("No.");
});

test("a hook that hangs does not hold up cancellation", async () => {
  const controller = new AbortController();
  const { agent } = setUp({ beforeModel: () => new Promise(() => controller.abort()) });
  await expect(agent.run("Go.", { signal: controller.signal })).rejects.toMatchObject({ code: "canceled" });
});

test("a misspelt hook is refused", () => {
  expect(() => setUp({ beforeToll: fail })).toThrow(/no option "beforeToll"/);
  expect(() => setUp(fail)).toThrow(/an object of options/);
});

test.each([
  ["afterTurn", () => ({ text: "[redacted]" }), 'cannot change "text". Return nothing, or an object with feedback or'],
  ["afterModel", (reply) => ({ ...reply, finishReason: "length" }), 'cannot change "finishReason"'],
  ["afterModel", () => ({ text: null }), "must give text as a string"],
  ["afterTurn", () => ({ feedback: true }), "must give feedback as a string"],
  ["beforeModel", () => ({ instructions: ["Be brief."] }), "must give instructions as a string"],
])("a change that %s cannot make fails the turn, and is not dropped", async (point, hook, problem) => {
  await expect(setUp({ [point]: hook }).agent.run("Go.")).rejects.toMatchObject({
    code: "hook_failed",
    message: expect.stringContaining(problem),
  });
});

test("a call that beforeTool would send to another tool does not run", async () => {
  const { agent, ran } = setUp({ beforeTool: (made) => ({ ...made, name: "dry_run" }) });
  const { state } = await agent.run("Go.");
  expect(outputsOf(state)[0].error).toContain('cannot change "name"');
  expect(ran).toEqual([]);
});

test("a hook may return a copy of its subject, or a condition that is false as feedback", async () => {
  const hooks = Object.fromEntries(POINTS.map((point) => [point, (subject) => structuredClone(subject)]));
  const { agent, ran } = setUp([hooks, { afterTurn: ({ text }) => ({ feedback: text.length > 99 && "Shorter." }) }]);
  expect((await agent.run("Go.")).text).toBe("Done.");
  expect(ran).toEqual(["hi"]);
});
