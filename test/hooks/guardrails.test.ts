import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { fold, toolTexts } from "../support/events";
import { runCall } from "../support/tool-calls";
import { anyTool } from "../support/tools";

const refusing = {
  beforeTurn: ({ prompt }) => (JSON.stringify(prompt).includes("BAD") ? { refuse: "No." } : undefined),
};
const redacting = { afterModel: ({ text }) => ({ text: text.replaceAll("4242", "****") }) };

function pastCall({ name = "verify", input = {}, output = { status: "completed", value: "ok" } }) {
  return [
    { role: "user", content: "Hello." },
    { type: "task_call", payload: { type: "child_task", id: "1", name, input } },
    { type: "task_result", payload: { id: "1", name, state: { output } } },
  ];
}

describe("beforeTurn", () => {
  test.each([
    ["a user's message", [{ role: "user", content: "BAD" }]],
    ["an assistant's message", [{ role: "assistant", content: "BAD" }]],
    ["a document", [{ role: "user", content: [{ type: "document", document_url: "https://a.example/BAD.pdf" }] }]],
    ["a call's name", pastCall({ name: "BAD words" })],
    ["a call's arguments", pastCall({ input: { note: "BAD" } })],
    ["a result", pastCall({ output: { status: "completed", value: { note: "BAD" } } })],
    ["an error", pastCall({ output: { status: "failed", error: "BAD" } })],
  ])("refuses an imported history for %s, at every try", async (_, history) => {
    const model = scriptedModel(() => "Hi.");
    await using session = new Agent({ model, hooks: refusing }).session({ history });
    for (const prompt of ["One.", "Two."])
      expect((await session.runToCompletion(prompt)).output).toMatchObject({ code: "refusal" });
    expect(model.requests).toEqual([]);
  });

  test("rewrites an imported history once, and the model knows that its results are the caller's word", async () => {
    const model = scriptedModel(() => "Hi.");
    const beforeTurn = ({ prompt, source }) =>
      source && { prompt: prompt.replace("Hello", "Hello!").replace("4242", "") };
    const history = pastCall({ output: { status: "completed", value: { card: "4242" } } });
    await using session = new Agent({ model, hooks: { beforeTurn } }).session({ history });
    await session.runToCompletion("One.");
    await session.runToCompletion("Two.");
    expect(model.requests[1].messages[0].content[0].text).toBe("Hello!.");
    expect(toolTexts(model.requests[1])[0]).toMatch(/^{"card":""}\n\n.*caller's history/);
  });

  test("screens the reason for a denial", async () => {
    const options = { tools: [anyTool("a", () => 1, { permission: "ask" })], hooks: refusing };
    const { text } = await runCall(options, "a", {}, () => ({ decision: "deny", reason: "BAD" }));
    expect(text).toBe("Error: Permission denied.");
  });
});

describe("afterModel", () => {
  const allEvents = async (agent) => {
    await using session = agent.session();
    return JSON.stringify((await fold(session.run("Go."))).events);
  };

  test("redacts thinking", async () => {
    const model = scriptedModel([{ thinking: "It is 4242.", text: "I cannot say." }]);
    const events = await allEvents(new Agent({ model, hooks: redacting }));
    expect(events).toContain("It is ****.");
    expect(events).not.toContain("is 4242");
  });

  test("drops thinking that it refuses, and keeps the reply", async () => {
    const model = scriptedModel([{ thinking: "It is BAD.", text: "Fine." }]);
    const afterModel = ({ text }) => (text.includes("BAD") ? { refuse: "No." } : undefined);
    const { text, state } = await new Agent({ model, hooks: { afterModel } }).run("Go.");
    expect(text).toBe("Fine.");
    expect(JSON.stringify(state)).not.toContain("BAD");
  });

  test("redacts the replies of subagents at any depth", async () => {
    const inner = new Agent({
      name: "inner",
      description: "Looks.",
      model: scriptedModel([{ thinking: "is 4242", text: "is 4242" }]),
    });
    const middle = new Agent({
      name: "middle",
      description: "Asks.",
      model: scriptedModel([call("inner", { task: "Look." }), "Also is 4242"]),
      subagents: [inner],
    });
    const model = scriptedModel([call("middle", { task: "Look." }), "Done."]);
    const events = await allEvents(new Agent({ model, subagents: [middle], hooks: redacting }));
    expect(events).toContain("Also is ****");
    expect(events).not.toContain("is 4242");
  });

  test("redacts a summary", async () => {
    const model = scriptedModel(["Hi.", "The card is 4242."]);
    await using session = new Agent({ model, hooks: redacting }).session();
    await session.runToCompletion("Go.");
    await session.compact();
    expect(session.history.at(-1).payload.content.summary).toBe("The card is ****.");
  });
});
