// A model often makes an edit and the call that checks it in one step.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostSandbox } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { toolTexts } from "../support/events";
import { scratch } from "../support/scratch";

const bash = (command) => ({ name: "bash", arguments: { command } });
const edit = (old_str, new_str) => ({
  name: "search_replace",
  arguments: { file_path: "f", content: [{ old_str, new_str }] },
});

function agentWith(calls, options) {
  const root = scratch({ f: "one\n" });
  const model = scriptedModel([{ calls }, "Done."]);
  const agent = new Agent({ model, sandbox: hostSandbox({ root }), ...options });
  return { agent, root, told: () => toolTexts(model.requests[1]).map((text) => text.trim()) };
}

test("a step's edits keep their place among its commands", async () => {
  const calls = [
    bash("sleep 0.1; cp f g"),
    edit("one", "two"),
    edit("two", "three"),
    bash("cat f"),
    edit("three", "four"),
  ];
  const { agent, root, told } = agentWith(calls, { permissions: [{ tool: "*", decision: "allow" }] });
  await agent.run("Go");
  expect([readFileSync(join(root, "g"), "utf8"), told()[3], readFileSync(join(root, "f"), "utf8")]).toEqual([
    "one\n",
    "three",
    "four\n",
  ]);
});

test("a command waits for an edit that waits for approval, across a reopen", async () => {
  const { agent, told } = agentWith([edit("one", "two"), bash("cat f")]);
  const { callbacks } = await agent.run("Go", { id: "s" }).catch((error) => error);
  await using session = agent.session({ id: "s" });
  await session.answer(callbacks[0].id, "allow");
  await session.resumeToCompletion();
  expect(told()[1]).toBe("two");
});

test("a read in the same step does not let a write replace a file unseen", async () => {
  const calls = [
    { name: "read_file", arguments: { path: "f" } },
    { name: "write_file", arguments: { path: "f", content: "new" } },
  ];
  const { agent, root } = agentWith(calls, { permissions: [{ tool: "*", decision: "allow" }] });
  await agent.run("Go");
  expect(readFileSync(join(root, "f"), "utf8")).toBe("one\n");
});
