// Agents, runs and rules that share a key, a budget or a tool.
import { Agent, Budget, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { anyTool } from "../support/tools";

const KEY = { idempotencyKey: "doc-1" };

test("two agents on one store each do their work once under one key", async () => {
  const store = memoryStore();
  const agents = ["summary", "translation"].map((name) => new Agent({ name, store, model: scriptedModel([name]) }));
  const answers = await Promise.all([...agents, ...agents].map((agent) => agent.run("The text", KEY)));
  expect(answers.map(({ text }) => text)).toEqual(["summary", "translation", "summary", "translation"]);
});

test("a run that was stored under its key alone is not done again by an agent with a name", async () => {
  const store = memoryStore();
  await new Agent({ store, model: scriptedModel(["Done."]) }).run("Pay", KEY);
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
