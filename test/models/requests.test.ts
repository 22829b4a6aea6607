/** Tool choices, documents and streamed arguments, on each kind of model. */
import { Agent, fromAiSdk, openaiCompatible } from "vibe-sdk";
import { call, mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { generate, modelAt, PIXEL, streamOf, user } from "../support/wire";

const tools = [{ name: "f", description: "", parameters: { type: "object" } }];
const documentOf = (type, bytes, document_name = "file") => ({
  type: "document",
  document_url: `data:${type};base64,${Buffer.from(bytes).toString("base64")}`,
  document_name,
});
const PDF = documentOf("application/pdf", "%PDF-1.4", "a.pdf");

/** An AI SDK model that streams `parts`, and keeps the options of each call. */
function aiSdk(parts = [{ type: "text-delta", id: "t", delta: "{}" }]) {
  const calls = [];
  const finish = { type: "finish", finishReason: "stop", usage: {} };
  const doStream = async (options) => {
    calls.push(options);
    return { stream: ReadableStream.from([...parts, finish]) };
  };
  return { calls, model: fromAiSdk({ specificationVersion: "v3", provider: "p", modelId: "m", doStream }) };
}

describe("toolChoice", () => {
  test.each([
    ["auto", undefined, undefined],
    ["none", "none", { type: "none" }],
    ["required", "required", { type: "required" }],
    [{ tool: "f" }, { type: "function", function: { name: "f" } }, { type: "tool", toolName: "f" }],
  ])("%j", async (toolChoice, onWire, inAiSdk) => {
    await using server = await mistralServer(["ok"]);
    const { model, calls } = aiSdk();
    for (const each of [modelAt(server), model]) await generate(each, { tools, toolChoice });
    expect([server.requests[0].body.tool_choice, calls[0].toolChoice]).toEqual([onWire, inAiSdk]);
  });

  test("that names no offered tool is refused before it is sent", async () => {
    const failed = { code: "invalid_config", message: expect.stringContaining("Offered: f.") };
    await expect(generate(aiSdk().model, { tools, toolChoice: { tool: "g" } })).rejects.toMatchObject(failed);
  });
});

test("a call's arguments stream", async () => {
  await using server = await mistralServer([
    { calls: [...call("f", { a: "one" }).calls, { name: "g" }], fragmentCalls: true },
  ]);
  const { model } = aiSdk([
    { type: "tool-input-start", id: "1", toolName: "f" },
    { type: "tool-input-delta", id: "1", delta: '{"a":' },
    { type: "tool-input-delta", id: "1", delta: '"one"}' },
    { type: "tool-call", toolCallId: "1", toolName: "f", input: '{"a":"one"}' },
    { type: "tool-call", toolCallId: "2", toolName: "g", input: "{}" },
  ]);
  for (const each of [modelAt(server), model]) {
    const streamed = [];
    const toolCall = ({ index, id, name, arguments: piece }) => {
      streamed[index] = { id, name, arguments: (streamed[index]?.arguments ?? "") + piece };
    };
    const request = {
      instructions: "",
      messages: [user("Hi")],
      tools,
      conversation: { id: "c" },
      signal: new AbortController().signal,
    };
    const { toolCalls } = await each.generate(request, { text() {}, thinking() {}, toolCall });
    expect(toolCalls).toMatchObject([{ arguments: '{"a":"one"}' }, { name: "g" }]);
    expect(streamed).toEqual(toolCalls);
  }
});

describe("documents", () => {
  test("a PDF goes in each provider's form", async () => {
    await using server = await mistralServer(["ok"]);
    const { model, calls } = aiSdk();
    let sent;
    const fetch = async (_, { body }) => {
      sent = JSON.parse(body);
      return new Response(streamOf([{ content: "ok" }]));
    };
    for (const each of [modelAt(server), openaiCompatible({ model: "m", baseUrl: server.url, fetch }), model]) {
      await new Agent({ model: each }).run([PDF]);
    }
    expect(server.requests[0].body.messages.at(-1).content).toEqual([{ ...PDF, type: "document_url" }]);
    expect(sent.messages.at(-1).content).toEqual([
      { type: "file", file: { filename: "a.pdf", file_data: PDF.document_url } },
    ]);
    expect(calls[0].prompt.at(-1).content).toEqual([
      { type: "file", mediaType: "application/pdf", filename: "a.pdf", data: btoa("%PDF-1.4") },
    ]);
  });

  test.each([
    documentOf("text/csv", "é,5€ 1%"),
    documentOf("application/vnd.ms-excel", "\ufeffé,5€ 1%"),
    documentOf("", Buffer.from("\ufeffé,5€ 1%", "utf16le")),
    documentOf("text/csv", Buffer.from("é,5\x80 1%", "latin1")),
    { type: "document", document_url: "data:text/csv,%C3%A9,5€%201%", document_name: "file" },
  ])("text goes as text, however it was saved: %#", async (block) => {
    await using server = await mistralServer(["ok"]);
    await new Agent({ model: modelAt(server) }).run([block]);
    expect(server.requests[0].body.messages.at(-1).content).toBe('<document name="file">\né,5€ 1%\n</document>');
  });

  test.each([PDF, PIXEL])("a model that cannot read a $type says so, and the session goes on", async (block) => {
    await using server = await mistralServer(["ok"], { documents: false, maxImages: 0 });
    await using session = new Agent({ model: modelAt(server) }).session();
    expect((await session.runToCompletion([block])).output).toMatchObject({
      code: "invalid_request",
      error: expect.stringContaining(`could not read the prompt's ${block.type}`),
    });
    expect((await session.runToCompletion("Never mind")).output.status).toBe("completed");
    expect(server.requests.at(-1).raw).toContain("was left out");
  });

  test("a text document counts towards the window, and reaches the summary", async () => {
    await using server = await mistralServer(() => "ok");
    await using session = new Agent({ model: modelAt(server, { contextWindow: 8000 }) }).session();
    for (const row of ["first,row\n", "other,row\n"])
      await session.runToCompletion([documentOf("text/csv", row.repeat(1400))]);
    expect(server.requests[1].raw).toMatch(/<record>.*first,row/);
    expect(server.requests.at(-1).raw).not.toContain("first,row");
  });

  test("the session goes on even if the refusal's words say nothing", async () => {
    await using server = await mistralServer(({ raw }) =>
      raw.includes("base64") ? { status: 400, message: "Non" } : "ok",
    );
    await using session = new Agent({ model: modelAt(server) }).session();
    expect((await session.runToCompletion([PDF])).output).toMatchObject({ code: "invalid_request" });
    expect((await session.runToCompletion("Never mind")).output.status).toBe("completed");
  });

  test("a path is no document", async () => {
    const run = new Agent({ model: aiSdk().model }).run([{ type: "document", document_url: "a.pdf" }]);
    await expect(run).rejects.toMatchObject({ code: "invalid_input", message: expect.stringContaining("data: URL") });
  });
});

describe("an AI SDK model", () => {
  test("gets its text's metadata back beside its reasoning", async () => {
    const item = (itemId) => ({ openai: { itemId } });
    const { model, calls } = aiSdk([
      { type: "reasoning-start", id: "0", providerMetadata: item("rs") },
      { type: "text-start", id: "0", providerMetadata: item("msg") },
      { type: "text-delta", id: "0", delta: "Hello" },
    ]);
    await using session = new Agent({ model }).session();
    for (const prompt of ["One", "Two"]) await session.runToCompletion(prompt);
    expect(calls[1].prompt.at(-2).content).toEqual([
      { type: "reasoning", text: "", providerOptions: item("rs") },
      { type: "text", text: "Hello", providerOptions: item("msg") },
    ]);
  });

  test("is given the response format", async () => {
    const { model, calls } = aiSdk();
    await new Agent({ model, outputSchema: { type: "object" } }).run("Go");
    expect(calls[0].responseFormat).toMatchObject({ type: "json", schema: { type: "object" } });
  });
});
