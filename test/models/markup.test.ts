/** Thinking and tool calls that a server without the right parsers leaves in a reply's text. */
import fc from "fast-check";
import { Agent, openaiCompatible } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { propertyRuns } from "../support/property";
import { anyTool } from "../support/tools";
import { echo, fetchOf, generate, modelAt, streamOf } from "../support/wire";

const modelOf = (body) => openaiCompatible({ model: "m", baseUrl: "http://127.0.0.1/v1", fetch: fetchOf(body) });
const read = (body, request?) => generate(modelOf(body), request);
const namesParser = { retryable: false, message: expect.stringContaining("--tool-call-parser") };

describe("thinking and calls", () => {
  const tools = [
    { name: "f", description: "", parameters: { properties: { s: { type: "string" }, n: { type: "number" } } } },
  ];
  const inPieces = (text, cuts) => {
    const ends = [...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b), text.length];
    return streamOf(ends.map((end, index) => ({ content: text.slice(ends[index - 1] ?? 0, end) })));
  };
  const f = (args) => ({ name: "f", arguments: args });
  const unchanged = (text) => [text, text, "", []];

  test.each([
    ["\n<think>a < b</think>\n\n{}", "{}", "a < b", []],
    ["[THINK]Hm[/THINK]Yes", "Yes", "Hm", []],
    ["<thinking>Hm</thinking> Yes", "Yes", "Hm", []],
    ["◁think▷Hm◁/think▷Yes", "Yes", "Hm", []],
    unchanged("It ends with </think> there."),
    unchanged("Like so:\n```\n</think>\n```"),
    unchanged("Like so:\n<think>\nHm\n</think>\n"),
    ['[TOOL_CALLS][{"name":"f","arguments":{"a":1}}]', "", "", [f('{"a":1}')]],
    ['[TOOL_CALLS]f[ARGS]{"a": 1}[TOOL_CALLS]f{}', "", "", [f('{"a": 1}'), f("{}")]],
    ['<think>Hm</think>\n<tool_call>\n{"name":"f","arguments":"{}"}\n</tool_call>\n', "", "Hm", [f("{}")]],
    ['<function=f>{"a":1}</function>', "", "", [f('{"a":1}')]],
    [
      "<tool_call><function=f>\n<parameter=s>\n1\n</parameter>\n<parameter=n>1</parameter>\n</function></tool_call>",
      "",
      "",
      [f('{"s":"1","n":1}')],
    ],
    unchanged("<think>It never closes"),
    unchanged("Use <think>tags</think>."),
    unchanged(" <thinker>"),
    unchanged("[TOOL"),
    unchanged('Point{"x":1}'),
    unchanged("f{x} is a set."),
    unchanged('Mistral writes:\n[TOOL_CALLS]weather[ARGS]{"city":"Paris"}'),
    unchanged("<tool_call> is the tag that Qwen uses."),
    unchanged('Like so:\n```\n<tool_call>{"name":"f","arguments":{}}</tool_call>\n```'),
  ])("%j reads the same however it is split", async (written, text, thinking, toolCalls) => {
    const check = async (cuts) => {
      const reply = await read(inPieces(written, cuts), { tools });
      expect(reply).toMatchObject({ text, streamed: { text }, toolCalls });
      expect(reply.thinking?.thinking ?? "").toBe(thinking);
    };
    await fc.assert(fc.asyncProperty(fc.array(fc.nat(), { maxLength: 30, size: "max" }), check), propertyRuns(15));
  });

  test.each([
    '<tool_call>{"name":"f","arguments":{"a":</tool_call>',
    '<tool_call>{"name":"f","a":1}</tool_call>',
    "[TOOL_CALLS]f(a=1)",
    "[TOOL_CALLS]",
    'f{"a":1}',
    'f[ARGS]{"a":1}',
    'Let me look.[TOOL_CALLS]undeclared[ARGS]{"a":1}',
    'Let me look.\n<tool_call>{"name":"f","arguments":{}}</tool_call>',
  ])("%j fails, naming the tool parser", async (content) => {
    await expect(read(streamOf([{ content }]), { tools })).rejects.toMatchObject(namesParser);
    expect((await read(streamOf([{ content }]))).text).toBe(content);
  });

  test("thinking with a closing tag alone stays out of the answer, a typed one too", async () => {
    const model = modelOf(streamOf([..."Say {a}.\n</think>\n\n", '{"a":1}'].map((content) => ({ content }))));
    await using session = new Agent({ model }).session();
    const state = await session.runToCompletion("Go");
    expect(state.output.value.response).toBe('{"a":1}');
    expect(JSON.stringify(state.history)).toContain('"thinking":"Say {a}."');
    let shown = "";
    await new Agent({ model, outputSchema: { type: "object" } }).run("Go", { onText: (delta) => (shown += delta) });
    expect(shown).toMatch(/\{"a":1\}\s*$/);
  });

  test("an open block that leads to a call is thinking", async () => {
    const reply = await read(streamOf([{ content: "<think>Hm <" }, { tool_calls: [{ function: f("{}") }] }]), {
      tools,
    });
    expect(reply).toMatchObject({ text: "", thinking: { thinking: "Hm <" } });
  });

  test("a recovered call runs, and is replayed as a call", async () => {
    await using server = await mistralServer(['[TOOL_CALLS]echo[ARGS]{"n":1}', "Done."]);
    expect((await new Agent({ model: modelAt(server), tools: [echo()] }).run("Go")).text).toBe("Done.");
    expect(server.requests[1].body.messages.at(-1)).toMatchObject({
      role: "tool",
      content: expect.stringContaining("1"),
    });
  });
});

describe("a call or an answer", () => {
  const fence = (text, language = "") => `\`\`\`${language}\n${text}\n\`\`\``;
  const ARGS = '{"path":"a"}';
  const JSON_CALL = `{"name": "save", "arguments": ${ARGS}}`;
  const HERMES = `<tool_call>${JSON_CALL}</tool_call>`;
  const qwen = (name, values) => {
    const fields = Object.entries(values).map(([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`);
    return `<function=${name}>\n${fields.join("")}</function>\n</tool_call>`;
  };
  const READ = { hermes: HERMES, qwen: qwen("save", { path: "a" }), mistral: `[TOOL_CALLS]save[ARGS]${ARGS}` };
  const UNREAD = {
    "broken JSON": `<tool_call>\n${JSON_CALL.slice(0, -3)}\n</tool_call>`,
    GLM: "<tool_call>save\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
    Kimi: `<|tool_calls_section_begin|><|tool_call_begin|>functions.save:0<|tool_call_argument_begin|>${ARGS}<|tool_call_end|>`,
    Harmony: `<|channel|>commentary to=functions.save <|constrain|>json<|message|>${ARGS}<|call|>`,
    "Harmony without its tokens": `commentary to=functions.save json${ARGS}`,
    "Mistral without its tokens": `save${ARGS}`,
    MiniMax: '<minimax:tool_call>\n<invoke name="save">\n</invoke>\n</minimax:tool_call>',
    "DeepSeek V3": `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>save<｜tool▁sep｜>${ARGS}<｜tool▁call▁end｜>`,
    "DeepSeek V4": '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="save">\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>',
    Granite: `<|tool_call|>[${JSON_CALL}]`,
    Cohere: `<|START_ACTION|>[{"tool_name": "save", "parameters": ${ARGS}}]<|END_ACTION|>`,
    Gemma: '<|tool_call>call:save{path:<|"|>a<|"|>}<tool_call|>',
    "LM Studio": `[TOOL_REQUEST]\n${JSON_CALL}\n[END_TOOL_REQUEST]`,
    "<tools>": `<tools>\n${JSON_CALL}\n</tools>`,
    JSON: JSON_CALL,
    "a JSON list": JSON.stringify([JSON.parse(JSON_CALL)], null, 2),
    Llama: `{"type": "function", "name": "save", "parameters": ${ARGS}}`,
    Python: '[save(path="a")]',
  };

  /** Runs an agent whose model replies with `text`. Gives its answer or its error, and the arguments that `save` got. */
  async function outcome(text, options = {}, inputSchema: z.ZodType = z.object({ path: z.string() })) {
    await using server = await mistralServer([text, "Done."]);
    const saved = [];
    const tools = [anyTool("save", (input) => saved.push(input), { inputSchema, aliases: ["store"] })];
    const result = await new Agent({ model: modelAt(server), tools, ...options }).run("Go").catch((error) => error);
    return { result, saved };
  }
  const expectFailure = async (text, options?) =>
    expect(await outcome(text, options), text).toMatchObject({ result: { message: namesParser.message }, saved: [] });
  const expectAnswer = async (text, options?) =>
    expect(await outcome(text, options), text).toMatchObject({ result: { text }, saved: [] });

  test.each(Object.entries(READ))("a reply that is only a call runs it: %s", async (_, call) => {
    expect(await outcome(call)).toMatchObject({ result: { text: "Done." }, saved: [{ path: "a" }] });
  });

  test.each([
    ...Object.values(UNREAD),
    fence(JSON_CALL, "json"),
    fence('save(path="a")', "tool_code"),
    'save(path="a")',
    `${HERMES}\nDone.`,
    `${HERMES} Done.`,
    `I will save it.\n${HERMES}\nDone.`,
    `I will save it. ${HERMES}`,
    `I will save it. <tool_call>\n${JSON_CALL}\n</tool_call>\nDone.`,
    `I will save it.save${ARGS}`,
    `I will save it.\n${qwen("store", { path: "a" })}`,
    `I will save \`a\`:\n${fence("a")}\n${HERMES}`,
    '<tool_call>{"name": "save", "arguments": {"path": "<b>a</b> and\nb"}}</tool_call>',
    '[save(path="a", at=(48, 2))]',
    '[save(path="a")]<|eot|>',
  ])("%j fails and runs nothing", (text) => expectFailure(text));

  describe.each(Object.entries({ ...READ, ...UNREAD }))("%s", (_, call) => {
    test("fails after prose", () => expectFailure(`I will save it.\n\n${call}`));

    test("is an answer when it is quoted", async () => {
      const quotes = [
        fence(call),
        fence(call, "json"),
        `~~~\n${call}\n~~~`,
        `\`\`\`\`md\n${fence(call)}\n\`\`\`\``,
        `1. First:\n${fence(call).replace(/^/gm, "   ")}`,
        `\`${call}\``,
        `\`\` ${call} \`\``,
        call.replace(/^/gm, "> "),
        call.replace(/^/gm, "    "),
      ];
      for (const quote of quotes) await expectAnswer(`It looks like this:\n\n${quote}`);
    });

    test("is an answer inside JSON", async () => {
      await expectAnswer(JSON.stringify({ example: call }));
      await expectAnswer(fence(JSON.stringify({ example: call }), "json"), { outputSchema: { type: "object" } });
    });
  });

  test.each([
    fence(HERMES),
    fence('save(path="a")', "python"),
    `\`${JSON_CALL}\``,
    `Qwen writes ${HERMES} to save a file.`,
    `${HERMES} is how Qwen saves a file.`,
    `It sent "${HERMES}", which failed. See [1]`,
    `- Qwen: ${HERMES}\n- Mistral: ${READ.mistral}\n\nBoth need a parser.`,
    "<function=save> starts a call.",
    "A call of save starts with <tool_call>",
    'I ran save(path="a")',
    'save(path="a") writes the file.',
    '{"name": "save", "size": 1}',
    '{"name": "Ada", "arguments": {"path": "a"}}',
    '{"name": "save", "parameters": {"type": "object"}}',
    `{"steps": [\n${JSON_CALL}\n]}`,
    '<tools>\n<tool name="save"/>\n</tools>',
    "Changed the return type of parse() to Vec<ToolCall>",
    "fn parse(s: &str) -> Vec<ToolCall> {\n  todo!()\n}",
    "save(): added a limit argument.",
    "save(path=None) raises TypeError (line 12)",
    "[save()](src/save.ts)",
  ])("%j is an answer", (text) => expectAnswer(text));

  test("a typed answer may have the shape of a call, unless its schema has no name", async () => {
    const outputSchema = z.object({ name: z.string(), arguments: z.object({ path: z.string() }) });
    for (const text of [JSON_CALL, fence(JSON_CALL, "json")]) await expectAnswer(text, { outputSchema });
    await expectAnswer(`[${JSON_CALL}]`, { outputSchema: z.array(outputSchema) });
    await expectFailure(UNREAD.GLM, { outputSchema });
    await expectFailure(JSON_CALL, { outputSchema: z.object({ size: z.number().optional() }) });
  });

  test("a call in the thinking fails only if the reply has nothing else", async () => {
    const request = { tools: [{ name: "save", description: "", parameters: {} }] };
    const thought = { reasoning_content: `Hm.\n${HERMES}` };
    await expect(read(streamOf([thought]), request)).rejects.toMatchObject(namesParser);
    expect(await read(streamOf([thought, { content: "No." }]), request)).toMatchObject({ text: "No.", toolCalls: [] });
  });

  test.each(["save", "store"])("the values of Qwen's call of %s get the schema's types", async (name) => {
    const schema = z.object({
      path: z.string(),
      note: z.string().nullable(),
      line: z.number(),
      force: z.boolean(),
      tags: z.array(z.string()),
    });
    const call = qwen(name, { file_path: '"a"', note: '{"b": 1}', line: "2", force: "True", tags: '["c"]' });
    const { saved } = await outcome(call, {}, schema);
    expect(saved).toEqual([{ path: '"a"', note: '{"b": 1}', line: 2, force: true, tags: ["c"] }]);
  });

  test.each([
    ['{"name"', ': "Ada"}'],
    ["```json\n", "{}\n```"],
    ["<tool_call> is the", " tag."],
    ["Use `<tool_call>", "` here."],
  ])("%j streams before the next piece comes", async (...pieces) => {
    const shown = [];
    const model = modelOf(streamOf(pieces.map((content) => ({ content }))));
    const request = { instructions: "", messages: [], conversation: { id: "c" }, signal: new AbortController().signal };
    const tools = [{ name: "save", description: "", parameters: {} }];
    await model.generate({ ...request, tools }, { text: (delta) => shown.push(delta), thinking() {} });
    expect(shown).toEqual(pieces);
  });
});
