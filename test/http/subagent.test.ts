import { Agent, clientTool, mistral } from "vibe-sdk";
import { remoteAgent, remoteTask } from "vibe-sdk/client";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { outputsOf, toolTexts } from "../support/events.js";
import { eventually, served } from "../support/served.js";
import { anyTool, risky } from "../support/tools.js";

const named = { name: "far", description: "An agent elsewhere." };

const parentOf = (tool, steps = ["Over"], more = []) =>
  new Agent({ model: scriptedModel([call("far", { task: "Do it" }), ...steps]), tools: [tool, ...more] });

test("a remote subagent gives a typed result", async () => {
  const outputSchema = z.object({ total: z.number() });
  const { remote } = await served(['{"total":3}', '{"total":3}'], { outputSchema });
  const { state } = await parentOf(remote.asTool({ ...named, outputSchema })).run("Go");
  expect(outputsOf(state)).toMatchObject([
    { value: { total: 3 }, annotations: { remote: { usage: { total_tokens: 15 } } } },
  ]);
  const wrong = await parentOf(remote.asTool({ ...named, outputSchema: z.string() })).run("Go");
  expect(outputsOf(wrong.state)).toMatchObject([{ status: "failed" }]);
});

test("its approval parks the root, which a later session answers without starting it again", async () => {
  const execute = vi.fn(() => "ran");
  const { remote, model } = await served([call("risky"), "Done there."], { tools: [risky(execute)] });
  const agent = parentOf(remote.asTool(named));
  const { callbacks, sessionId } = await agent.run("Go").catch((error) => error);
  expect(callbacks).toMatchObject([{ input: { tool: "far/risky" } }]);

  await using session = agent.session({ id: sessionId });
  await session.answer(callbacks[0].id, "allow");
  expect(outputsOf(await session.resumeToCompletion())).toMatchObject([{ value: "Done there." }]);
  expect([execute.mock.calls.length, model.requests.length, (await remote.sessions()).length]).toEqual([1, 2, 1]);
});

test("a grant for its tool is no grant for the root's tool of that name", async () => {
  const { remote } = await served([call("risky"), "Done"], { tools: [risky()] });
  const onApproval = vi.fn(() => ({ decision: "allow", scope: "session", allArguments: true }));
  await parentOf(remote.asTool(named), [call("risky"), "Over"], [risky()]).run("Go", { onApproval });
  expect(onApproval.mock.calls.map(([{ tool }]) => tool)).toEqual(["far/risky", "risky"]);
});

test.each(["session", "always"])(
  "a pattern that is allowed there (%s) holds there, and nowhere else",
  async (scope) => {
    const ran = [];
    const permission = () => ({ decision: "ask", parts: [{ arguments: {}, decision: "ask", pattern: "deploy *" }] });
    const deploy = (where) => anyTool("deploy", () => void ran.push(where), { permission });
    const saved = { there: [], here: [] };
    const savingTo = (list) => ({ list: () => list, add: (patterns) => void list.push(...patterns) });
    const { remote } = await served([call("deploy", { n: 1 }), call("deploy", { n: 2 }), "Done"], {
      tools: [deploy("there")],
      savedGrants: savingTo(saved.there),
    });
    const { options } = parentOf(remote.asTool(named), [call("deploy"), "Over"], [deploy("here")]);
    const onApproval = vi.fn(({ tool }) => (tool === "deploy" ? "deny" : { decision: "allow", scope, similar: true }));
    await new Agent({ ...options, savedGrants: savingTo(saved.here) }).run("Go", { onApproval });
    expect(onApproval.mock.calls.map(([{ patterns }]) => patterns)).toEqual([["deploy * (at far)"], ["deploy *"]]);
    expect([ran, saved]).toEqual([["there", "there"], { there: scope === "always" ? ["deploy *"] : [], here: [] }]);
  },
);

test("an answer that it refuses fails the call, and leaves no question open there", async () => {
  const inputSchema = z.object({ count: z.number() });
  const tools = [anyTool("order", () => "ran", { inputSchema, permission: "ask" })];
  const { remote } = await served([call("order", { count: 1 })], { tools });
  const onApproval = () => ({ decision: "allow", arguments: { count: "many" } });
  const { state } = await parentOf(remote.asTool(named)).run("Go", { onApproval });
  expect(outputsOf(state)).toMatchObject([{ status: "failed", error: expect.stringContaining("does not fit") }]);
  await eventually(() => remote.sessions()).toMatchObject([{ status: "canceled" }]);
});

test.each(["session", "task"])("a rejection at the root reaches the remote model (%s)", async (kind) => {
  const tools = [clientTool({ name: "pick", description: "Pick.", inputSchema: { type: "object" } })];
  const { remote, server, model } = await served([call("pick"), "Fine."], { tools });
  await using session = parentOf((kind === "task" ? remoteTask(server) : remote).asTool(named)).session();
  const state = await session.runToCompletion("Go", { onCallback: ({ id }) => session.reject(id, "No idea.") });
  expect([outputsOf(state)[0].value, toolTexts(model.requests[1])]).toEqual([
    "Fine.",
    [expect.stringContaining("No idea.")],
  ]);
});

test("a question that cannot park is held open through a served root", async () => {
  const far = await served([call("login"), "In"], {
    tools: [anyTool("login", (_, { ask }) => ask({ name: "code", input: null }))],
  });
  const root = await served([call("far", { task: "Log in" }), "Over"], { tools: [far.remote.asTool(named)] });
  await root.remote.run("Go", { onCallback: () => new Promise((resolve) => setTimeout(resolve, 100, "1234")) });
  expect(toolTexts(far.model.requests[1])).toEqual(["1234"]);
});

test("cancelling the root cancels it", async () => {
  const controller = new AbortController();
  const { remote } = await served(() => {
    controller.abort();
    return { text: "word ".repeat(10_000), delayMs: 10 };
  });
  await expect(parentOf(remote.asTool(named)).run("Go", { signal: controller.signal })).rejects.toMatchObject({
    code: "canceled",
  });
  await eventually(() => remote.sessions()).toMatchObject([{ status: "canceled" }]);
});

test("cancelling a root that is parked on its approval cancels it", async () => {
  const execute = vi.fn();
  const { remote } = await served([call("risky")], { tools: [risky(execute)] });
  await using session = parentOf(remote.asTool(named)).session();
  await expect(session.runToCompletion("Go")).rejects.toMatchObject({ code: "callback_pending" });
  await session.cancel();
  expect([(await session.state()).output.status, execute.mock.calls]).toEqual(["canceled", []]);
  await eventually(() => remote.sessions()).toMatchObject([{ status: "canceled" }]);
});

test("its usage counts once towards the root's, though the root parks", async () => {
  const { remote } = await served([call("risky"), "Done"], { tools: [risky()] });
  await using session = parentOf(remote.asTool(named)).session();
  const { callbacks, usage } = await session.runToCompletion("Go").catch((error) => error);
  await session.answer(callbacks[0].id, "allow");
  expect([usage.total_tokens, (await session.resumeToCompletion()).output.usage.total_tokens]).toEqual([30, 60]);
});

test.each(["session", "task"])("the root's token limit stops it (%s)", async (kind) => {
  const tools = [anyTool("again", () => new Promise((resolve) => setTimeout(resolve, 20)))];
  const { remote, server, model } = await served(() => call("again"), { tools });
  const root = parentOf((kind === "task" ? remoteTask(server) : remote).asTool(named));
  await expect(new Agent({ ...root.options, limits: { maxTokens: 50 } }).run("Go")).rejects.toMatchObject({
    code: "token_limit",
  });
  expect(model.requests.length).toBeLessThan(100);
});

test("an agent with no known price cannot lift the root's cost limit", async () => {
  await using provider = await mistralServer(["Done"], { lenient: true });
  const { remote } = await served([], { model: mistral({ model: "local", baseUrl: provider.url }) });
  const { options } = parentOf(remote.asTool(named));
  const model = Object.assign(options.model, { price: { input: 1, output: 1 } });
  const { state, usage } = await new Agent({ ...options, model, limits: { maxCostUsd: 1 } }).run("Go");
  expect([outputsOf(state)[0].error, usage.cost_usd]).toEqual([expect.stringContaining("price"), expect.any(Number)]);
});

test("the root's model is not told why an agent cannot be reached", async () => {
  const { server } = await served([]);
  const tool = remoteAgent({ url: server.url, token: "wrong" }).asTool(named);
  expect(outputsOf((await parentOf(tool).run("Go")).state)).toMatchObject([
    { hidden: true, error: expect.stringContaining("token") },
  ]);
});

test("its failure reaches the root's model", async () => {
  const { remote } = await served([{ text: "Half", finishReason: "length" }]);
  const { state } = await parentOf(remote.asTool(named)).run("Go");
  expect(outputsOf(state)).toMatchObject([{ status: "failed", error: expect.stringContaining("cut off") }]);
});
