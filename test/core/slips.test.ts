// What programs and models get slightly wrong must be read as it was meant, or refused by name.
import { Readable } from "node:stream";
import { Agent, pricedUsage, ToolResult, tool } from "vibe-sdk";
import { mistralServer, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { runCall } from "../support/tool-calls";
import { anyTool, modelAt } from "../support/tools";

const told = async (execute) => (await runCall({ tools: [anyTool("t", execute)], toolErrors: "show" }, "t", {})).text;

test.each([
  ["a stream", () => Readable.from(["text"]), "JSON cannot hold a stream"],
  ["a function", () => () => "text", "JSON cannot hold a function"],
  ["a RegExp", () => ({ rule: /a+/i }), '{"rule":"/a+/i"}'],
  ["a ToolResult of bare text", () => new ToolResult("text"), "ToolResult takes an object"],
  ["a ToolResult with a misspelt field", () => new ToolResult({ content: "text" }), 'no option "content"'],
])("a tool that returns %s does not seem to have given nothing", async (_, execute, text) => {
  expect(await told(execute)).toContain(text);
});

test.each([
  [{ code: "42P01", message: "no such table" }, "Error: no such table"],
  [
    new AggregateError([new Error("refused ::1"), new Error("refused 127.0.0.1")]),
    "Error: refused ::1; refused 127.0.0.1",
  ],
])("what a library throws keeps its words: %#", async (thrown, text) => {
  expect(await told(() => Promise.reject(thrown))).toBe(text);
});

describe("a whole number that a double cannot hold never becomes another", () => {
  const ID = "1234567890123456789";
  const callWith = (id, written) => {
    const echo = tool({ name: "echo", description: "", inputSchema: z.object({ id }), execute: (args) => args });
    return runCall({ tools: [echo] }, "echo", `{"id": ${written}}`);
  };

  test("in a call, it fits a string and not a number", async () => {
    expect((await callWith(z.string(), ID)).value).toEqual({ id: ID });
    expect((await callWith(z.number(), ID)).text).toContain("Invalid arguments: id");
  });

  test.each(["9007199254740991", "-1000000000000000000", "0.12345678901234567891", "1e21"])(
    "%s stays a number",
    async (written) => {
      expect((await callWith(z.number(), written)).value).toEqual({ id: Number(written) });
    },
  );

  test("digits inside a string are left alone", async () => {
    const text = `say "${ID}" \\ ${ID}`;
    expect((await callWith(z.string(), JSON.stringify(text))).value).toEqual({ id: text });
  });

  test("in a typed answer", async () => {
    const agent = new Agent({ model: scriptedModel([`{"id":${ID}}`]), outputSchema: z.object({ id: z.string() }) });
    expect((await agent.run("Which?")).output).toEqual({ id: ID });
  });
});

test("one of a schema's words is an answer without its quotes, but prose about it is sent back", async () => {
  const model = scriptedModel(["It is not spam.", "Not spam\n"]);
  const { output, steps } = await new Agent({ model, outputSchema: z.enum(["spam", "not_spam"]) }).run("Classify.");
  expect([output, steps.length]).toEqual(["not_spam", 2]);
});

test.each(["", "Hel"])("onText gets all of a reply of which the model streamed %j", async (streamed) => {
  const usage = pricedUsage({ input: 1, output: 1 });
  async function generate(_, sink) {
    if (streamed) sink.text(streamed);
    return { text: "Hello.", toolCalls: [], finishReason: "stop", usage };
  }
  let shown = "";
  await new Agent({ model: { id: "own", provider: "own", generate } }).run("Hi", { onText: (text) => (shown += text) });
  expect(shown).toBe("Hello.");
});

test("a capability that gives nothing, or misspells what it gives, is refused", async () => {
  const run = (provision) =>
    new Agent({ model: scriptedModel(["Hi."]), capabilities: [{ open: () => provision }] }).run("Hi");
  await expect(run(undefined)).rejects.toThrow("must return an object");
  await expect(run({ instruction: "Be brief." })).rejects.toThrow('Name it "instructions"');
  expect((await run({ closed: false, close() {} })).text).toBe("Hi.");
});

test("a field that a prompt's block does not have is refused by name", async () => {
  const block = { type: "document", document_url: "data:text/plain,hi", filename: "a.txt" };
  await expect(new Agent({ model: scriptedModel(["Hi"]) }).run([block])).rejects.toThrow(
    /no "filename".*document_name/,
  );
});

describe("a chat API's messages with tool calls", () => {
  const call = (city) => ({ id: "call_0", function: { name: "weather", arguments: JSON.stringify({ city }) } });
  const run = async (history) => {
    await using server = await mistralServer(["Warm."]);
    await new Agent({ model: modelAt(server) }).run("And so?", { history });
    return server.requests[0].body.messages;
  };

  test.each([
    ["tool_calls", "tool_call_id"],
    ["toolCalls", "toolCallId"],
  ])("are imported from %s, even if an id is reused", async (calls, id) => {
    const sent = await run([
      { role: "user", content: "Weather?" },
      { role: "assistant", content: null, [calls]: [call("Paris")] },
      { role: "tool", [id]: "call_0", content: "20 C" },
      { role: "assistant", content: "And Rome.", [calls]: [call("Rome")] },
      { role: "tool", [id]: "call_0", content: "30 C" },
      { role: "assistant", content: "20 and 30." },
    ]);
    expect(sent.map((message) => message.tool_calls?.[0].function.arguments ?? message.content)).toEqual([
      "Weather?",
      '{"city":"Paris"}',
      "20 C",
      '{"city":"Rome"}',
      "30 C",
      "20 and 30.",
      "And so?",
    ]);
  });

  test.each([
    [{ role: "tool", tool_call_id: "gone", content: "20 C" }, "not among the tool_calls"],
    [{ role: "assistant", content: [{ type: "tool-call", toolName: "weather" }] }, "Give its calls as tool_calls"],
    [{ role: "assistant", tool_calls: [{ id: "a", function: { name: "f", arguments: "{" } }] }, "a JSON object"],
  ])("are refused where a part would be lost: %#", async (message, problem) => {
    await expect(run([{ role: "user", content: "Weather?" }, message])).rejects.toThrow(problem);
  });
});

test.each([
  { role: "user", content: "Note" },
  { role: "system", content: "Rule" },
])("a hook's message in another form is refused: %j", async (message) => {
  const hooks = { beforeModel: ({ messages }) => ({ messages: [...messages, message] }) };
  await expect(new Agent({ model: scriptedModel(["Hi."]), hooks }).run("Hi")).rejects.toThrow("must give messages as");
});

test("a result of NaN does not fit a number", async () => {
  const outputSchema = { type: "number" };
  const mean = tool({
    name: "mean",
    description: "",
    inputSchema: { type: "object" },
    outputSchema,
    execute: () => Number.NaN,
  });
  expect((await runCall({ tools: [mean] }, "mean", {})).text).toContain("its result is invalid");
});

test("an imported reply may have no content", async () => {
  const history = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: null },
  ];
  expect((await new Agent({ model: scriptedModel(["Yes."]) }).run("There?", { history })).text).toBe("Yes.");
});

describe("arguments that are not quite JSON", () => {
  const echo = tool({
    name: "echo",
    description: "",
    inputSchema: z.object({ text: z.string() }),
    execute: (args) => args,
  });

  test.each([
    ['{"text": "a,}\n\tb"}', "a,}\n\tb"],
    ['{"text": "a, ]",\n}', "a, ]"],
    [JSON.stringify('{"text": "a"}'), "a"],
    ['{}{"text": "a"}', "a"],
  ])("%j has one meaning", async (written, text) => {
    expect((await runCall({ tools: [echo] }, "echo", written)).value).toEqual({ text });
  });

  test.each(['{"text": "a"}{"text": "b"}', '{"text": "C:\\dir"}', '{"text": "cut', '{"text": "a\n\\n"}'])(
    "%j is explained",
    async (written) => {
      expect((await runCall({ tools: [echo] }, "echo", written)).text).toMatch(/not a valid JSON object \(.+\)/);
    },
  );

  test.each(["default_api.echo", "echo<|channel|>commentary"])("%s is the tool's name", async (name) => {
    expect((await runCall({ tools: [echo] }, name, { text: "a" })).value).toEqual({ text: "a" });
  });
});

test("one reply cannot make the same call without end", async () => {
  let runs = 0;
  const send = tool({ name: "send", description: "", inputSchema: { type: "object" }, execute: () => ++runs });
  const model = scriptedModel([{ calls: Array(150).fill({ name: "send" }) }, "Done."]);
  await new Agent({ model, tools: [send], limits: { maxRepeats: 3 } }).run("Go");
  expect(runs).toBe(4);
});

test("a command that fails alike but for the time in its log's name makes no progress", async () => {
  let second = 10;
  const execute = () => ({ stdout: "", stderr: `See 2030-01-31T09_00_${second++}_120Z-debug-0.log`, returncode: 1 });
  const tools = [tool({ name: "npm", description: "", inputSchema: { type: "object" }, execute })];
  const agent = new Agent({
    model: scriptedModel(() => ({ calls: [{ name: "npm" }] })),
    tools,
    limits: { maxRepeats: 3 },
  });
  await expect(agent.run("Go")).rejects.toMatchObject({ code: "no_progress" });
});
