import { Agent, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { fold, toolTexts } from "../support/events";
import { served } from "../support/served";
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
    const store = memoryStore();
    await using session = new Agent({ model, store, hooks: refusing }).session({ history });
    for (const prompt of ["One.", "Two."])
      await expect(session.runToCompletion(prompt)).rejects.toMatchObject({ code: "refusal", refusedBy: "guardrail" });
    expect(model.requests).toEqual([]);
    expect(await store.read(session.id)).toBeUndefined();
  });

  test("rewrites an imported history before the store sees it, and not again after a reopen or a rewind", async () => {
    const store = memoryStore();
    const beforeTurn = ({ prompt, source }) => source && { prompt: `<${prompt.replace("4242", "")}>` };
    const agent = new Agent({ model: scriptedModel(() => "Hi."), store, hooks: { beforeTurn } });
    const created = agent.session({ id: "s", history: [{ role: "user", content: "Card 4242" }] });
    await created.saved();
    await created.close();
    expect(JSON.stringify(await store.read("s"))).not.toContain("Card 4242");
    await using session = agent.session({ id: "s" });
    await session.rewind((await session.runToCompletion("One.")).id);
    await session.runToCompletion("Two.");
    expect(session.history[0].payload.content[0].text).toBe("<Card >");
  });

  test("screens an imported history with the first run's context", async () => {
    const seen = [];
    const beforeTurn = ({ source }, { context }) => void seen.push([source, context.user]);
    const history = [{ role: "user", content: "Hello." }];
    await new Agent({ model: scriptedModel(["Hi."]), hooks: { beforeTurn } }).run("Go.", {
      history,
      context: { user: "ada" },
    });
    expect(seen).toEqual([
      ["history", "ada"],
      [undefined, "ada"],
    ]);
  });

  test("over HTTP, a refused history leaves its session's id free", async () => {
    const { remote, model } = await served(["Hi."], { hooks: refusing });
    const run = (content) => remote.run("Go.", { id: "s", history: [{ role: "user", content }] });
    await expect(run("BAD")).rejects.toMatchObject({ code: "refusal" });
    expect((await run("Fine.")).text).toBe("Hi.");
    expect(model.requests[0].messages[0].content[0].text).toBe("Fine.");
  });

  test("screens a history that was stored without it", async () => {
    const [store, model] = [memoryStore(), scriptedModel(() => "Hi.")];
    const created = new Agent({ model, store }).session({ id: "s", history: [{ role: "user", content: "BAD" }] });
    await created.saved();
    await created.close();
    await expect(new Agent({ model, store, hooks: refusing }).run("Go.", { id: "s" })).rejects.toThrow("No.");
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

  test("a reply that is sent back with feedback reaches nobody", async () => {
    const afterModel = ({ text }) => (text.includes("4242") ? { feedback: "No card numbers." } : undefined);
    const agent = () => {
      const model = scriptedModel([{ thinking: "Say it.", text: "It is 4242." }, "I cannot say."]);
      return new Agent({ model, hooks: { afterModel } });
    };
    expect(await allEvents(agent())).not.toContain("is 4242");
    let heard = "";
    await agent().run("Go.", { onText: (delta) => (heard += delta) });
    expect(heard).toBe("I cannot say.");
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

describe("read_output gives nothing that was kept from the model", () => {
  const found = () => "card 4242";
  const afterTool = (change) => ({ afterTool: ({ name }) => (name === "look" ? change : undefined) });
  test.each([
    ["a value that a hook replaced", found, { hooks: afterTool({ value: "card" }) }],
    ["a value that a hook refused", found, { hooks: afterTool({ refuse: "No." }) }],
    ["a hidden error", () => Promise.reject(new Error(found())), { toolErrors: "hide" }],
    ["a denied call", found, { permissions: [{ tool: "look", decision: "deny" }] }],
  ])("%s", async (_, execute, options) => {
    const reads = Array.from({ length: 6 }, (_, id) => call("read_output", { id }));
    const model = scriptedModel([call("look"), ...reads, "Done."]);
    await new Agent({ model, tools: [anyTool("look", execute, { foldNoise: true })], ...options }).run("Go.");
    const [first, ...read] = toolTexts(model.requests.at(-1));
    expect(read).toContain(first.split("\n")[0]);
    expect(read.join()).not.toContain("4242");
  });
});
