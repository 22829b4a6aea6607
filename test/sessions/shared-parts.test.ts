// Agents, runs and rules that share a key, a budget or a tool.
import { hash } from "node:crypto";
import { Agent, approvalChoices, Budget, hostSandbox, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { scratch } from "../support/scratch";
import { anyTool } from "../support/tools";

const KEY = { idempotencyKey: "doc-1" };

test("agents on one store each do their work once under one key", async () => {
  const store = memoryStore();
  const agents = [undefined, "b", "c"].map((name) => new Agent({ name, store, model: scriptedModel([name ?? "a"]) }));
  let answers = "";
  for (const agent of [...agents, ...agents]) answers += (await agent.run("The text", KEY)).text;
  expect(answers).toBe("abcabc");
});

test("a run that was stored under its key alone is not done again by an agent with a name", async () => {
  const store = memoryStore();
  await new Agent({ store, model: scriptedModel(["Done."]) }).run("Pay", {
    ...KEY,
    id: `run-${hash("sha256", "doc-1")}`,
  });
  expect((await new Agent({ name: "payer", store, model: scriptedModel([]) }).run("Pay", KEY)).text).toBe("Done.");
});

test("a key's answer is never typed by another schema", async () => {
  const agent = new Agent({ model: scriptedModel(['{"a":1}']) });
  await agent.run("Go", { ...KEY, outputSchema: z.object({ a: z.number() }) });
  await expect(agent.run("Go", { ...KEY, outputSchema: z.object({ b: z.string() }) })).rejects.toThrow("Use a new key");
});

test("a run's budget is drawn on beside the agent's", async () => {
  const [company, customer] = [new Budget({ maxTokens: 100_000 }), new Budget({ maxTokens: 100_000 })];
  const agent = new Agent({ model: scriptedModel(["Hi."]), limits: { budget: company } });
  const { usage } = await agent.run("Hi", { limits: { budget: customer } });
  expect([company.spent, customer.spent]).toEqual([usage, usage]);
});

test.each([
  ["stands", () => "deny", 0],
  ["is only a default if it is not a function's", "deny", 1],
])("under a rule that allows a tool, its own denial %s", async (_, permission, runs) => {
  const execute = vi.fn(() => "ran");
  await new Agent({
    model: scriptedModel([call("wipe"), "Done."]),
    tools: [anyTool("wipe", execute, { permission })],
    permissions: [{ tool: "*", decision: "allow" }],
  }).run("Wipe");
  expect(execute).toHaveBeenCalledTimes(runs);
});

test("a hook that an agent and its subagent share runs once on a call, and again if another changes it", async () => {
  const onRead = (change) => ({ beforeTool: (it) => (it.name === "read" ? change(it.arguments.path) : undefined) });
  const prefix = onRead((path) => ({ arguments: { path: `acme/${path}` } }));
  const guard = onRead((path) => (path.startsWith("acme/") ? { refuse: "Not that." } : undefined));
  const pathsRead = async (shared, own) => {
    const execute = vi.fn(() => "read");
    const model = scriptedModel([call("read", { path: "file" }), "Read."]);
    const tools = [anyTool("read", execute)];
    const reader = new Agent({ name: "reader", description: "Reads.", model, hooks: [...own, shared], tools });
    const script = [call("reader", { task: "Go" }), "Done."];
    await new Agent({ model: scriptedModel(script), hooks: shared, subagents: [reader] }).run("Go");
    return execute.mock.calls.map(([{ path }]) => path);
  };
  expect(await pathsRead(prefix, [])).toEqual(["acme/file"]);
  expect(await pathsRead(guard, [prefix])).toEqual([]);
});

test("a saved grant that is revoked while its call waits stays revoked", async () => {
  const saved = new Set();
  const savedGrants = {
    list: () => [...saved],
    add: ([one]) => void saved.add(one),
    remove: (one) => void saved.delete(one),
  };
  const deploy = anyTool("deploy", (_, { ask }) => ask({ name: "code", input: null }), {
    idempotent: true,
    permission: () => ({ decision: "ask", parts: [{ arguments: {}, decision: "ask", pattern: "deploy *" }] }),
  });
  await using session = new Agent({
    model: scriptedModel([call("deploy"), "Done."]),
    tools: [deploy],
    savedGrants,
  }).session();
  const onApproval = () => ({ decision: "allow", scope: "always", similar: true });
  const { callbacks } = await session.runToCompletion("Go", { onApproval }).catch((error) => error);
  await expect(session.answer(callbacks[0].path[0], "1234")).rejects.toMatchObject({ code: "not_found" });
  expect(await session.revokeGrant({ name: "deploy *", scope: "always" })).toBe(true);
  await session.resumeToCompletion({ onCallback: () => "1234" });
  expect(await session.grants()).toEqual([]);
});

test.each([
  [{ similar: true }, "write_file", { path: "a", content: "", overwrite: true }],
  [{}, "bash", { command: "truncate -s 0 a" }],
  [{ allArguments: true }, "bash", { command: "truncate -s 0 a" }],
])("a grant %j holds in the sandbox where it was given", async (grant, name, args) => {
  const questionsWith = async (sandbox) => {
    const model = scriptedModel([call(name, args), call(name, args), "Done."]);
    const helper = new Agent({ name: "helper", description: "Helps.", model, sandbox });
    const onApproval = vi.fn(() => ({ decision: "allow", scope: "session", ...grant }));
    await new Agent({
      model: scriptedModel([call("helper", { task: "Go" }), call(name, args), "Done."]),
      sandbox: hostSandbox({ root: scratch({}) }),
      subagents: [helper],
    }).run("Go", { onApproval });
    return onApproval.mock.calls.map(([request]) => request.sandbox);
  };
  expect(await questionsWith(hostSandbox({ root: scratch({}) }))).toEqual([
    expect.stringMatching(/^helper at \S+$/),
    undefined,
  ]);
  expect(await questionsWith(undefined)).toEqual([undefined]);
});

test("a remote agent's shell is not offered as a whole", () => {
  const labels = approvalChoices({ tool: "far/bash", arguments: { command: "make" } }).map(({ label }) => label);
  expect(labels).toEqual(["Allow once", "Allow this command for the session"]);
});
