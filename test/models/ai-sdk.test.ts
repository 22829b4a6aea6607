import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { Agent, fromAiSdk } from "vibe-sdk";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { echo, generate, listen, PIXEL, user } from "../support/wire";

afterEach(() => vi.unstubAllEnvs());

const usage = { input_tokens: 10, cache_read_input_tokens: 100, cache_creation_input_tokens: 20, output_tokens: 1 };
const START = { type: "message_start", message: { id: "msg_1", role: "assistant", usage } };
const stop = (stop_reason) => [
  { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 5 } },
  { type: "message_stop" },
];
const block = (index, content_block, ...deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
  { type: "content_block_stop", index },
];
const text = (words) => [START, ...block(0, { type: "text", text: "" }, { type: "text_delta", text: words })];
const answer = (words, reason = "end_turn") => [...text(words), ...stop(reason)];
const refuse = (status, message) => (response) =>
  response.writeHead(status).end(JSON.stringify({ type: "error", error: { type: "some_error", message } }));
const write = (response, events, done?) =>
  response.write(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""), done);

/** Anthropic's real provider package, against a loopback server. A reply is a list of events or a handler. */
async function claude(replies, options = {}) {
  const bodies = [];
  const server = await listen(async (request, response) => {
    const reply = replies[bodies.push(await json(request)) - 1];
    if (typeof reply === "function") reply(response);
    else write(response, reply, () => response.end());
  });
  vi.stubEnv("ANTHROPIC_API_KEY", "sk-very-secret");
  const provider = createAnthropic({ baseURL: server.url });
  return { bodies, model: fromAiSdk(provider("claude-sonnet-4-5"), { retry: { initialDelayMs: 0 }, ...options }) };
}

test("a tool loop runs, with signed thinking replayed and cached tokens priced", async () => {
  const calling = [
    START,
    ...block(
      0,
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: "Hm." },
      { type: "signature_delta", signature: "sig" },
    ),
    ...block(1, { type: "redacted_thinking", data: "opaque" }),
    ...block(
      2,
      { type: "tool_use", id: "toolu_01", name: "echo", input: {} },
      { type: "input_json_delta", partial_json: '{"a":1}' },
    ),
    ...stop("tool_use"),
  ];
  const price = { input: 3, output: 15, cachedInput: 0.3, cacheWrite: 4 };
  const { model, bodies } = await claude([calling, answer("Done.")], { price, maxTokens: 99 });
  const { text, usage } = await new Agent({ model, instructions: "Be brief.", tools: [echo()] }).run([
    { type: "text", text: "Go" },
    PIXEL,
  ]);

  expect(text).toBe("Done.");
  expect(usage).toMatchObject({ input_tokens: 260, cache_read_tokens: 200, cache_write_tokens: 40, output_tokens: 10 });
  expect(usage.cost_usd * 1e6).toBeCloseTo(2 * (30 + 30 + 80 + 75));
  expect(bodies[1]).toMatchObject({ max_tokens: 99, system: [{ text: "Be brief." }], tools: [{ name: "echo" }] });
  expect(bodies[1].messages.map(({ content }) => content)).toMatchObject([
    [{ text: "Go" }, { source: { type: "base64", media_type: "image/png", data: "iVBORw0KGgo=" } }],
    [
      { type: "thinking", thinking: "Hm.", signature: "sig" },
      { type: "redacted_thinking", data: "opaque" },
      { type: "tool_use", id: "toolu_01", input: { a: 1 } },
    ],
    [{ type: "tool_result", tool_use_id: "toolu_01", content: '{"a":1}' }],
  ]);
});

test.each([
  ["overload", refuse(529, "Overloaded")],
  ["an early end", text("Half")],
  ["an error event", [...text("Half"), { type: "error", error: { type: "overloaded_error", message: "Overloaded" } }]],
  ["a dropped connection", (response) => write(response, text("Half"), () => response.destroy())],
  ["a stall", (response) => write(response, text("Half"))],
])("%s is retried", async (name, reply) => {
  const { model } = await claude([reply, answer("Whole.")], name === "a stall" ? { stallTimeoutMs: 400 } : {});
  expect((await new Agent({ model }).run("Go")).text).toBe("Whole.");
});

test.each([
  [refuse(401, "Bad key sk-very-secret"), { code: "authentication", message: expect.stringContaining("[redacted]") }],
  [refuse(400, "prompt is too long: 9 tokens > 8 maximum"), { code: "context_overflow" }],
  [answer("Cut", "max_tokens"), { code: "output_truncated" }],
  [answer("No", "refusal"), { code: "refusal" }],
])("failure %# keeps its meaning", async (reply, expected) => {
  const { model } = await claude([reply]);
  await expect(new Agent({ model, compaction: false }).run("Go")).rejects.toMatchObject(expected);
});

test("another model's history is made acceptable, and a refused past image is left out", async () => {
  const { model, bodies } = await claude([refuse(400, "Could not process image"), answer("ok")]);
  const toolCalls = [{ id: "a:b", name: "x.y", arguments: "{}" }];
  const foreign = {
    role: "assistant",
    text: " ",
    thinking: { type: "thinking", thinking: "Hm." },
    toolCalls,
    model: "m",
  };
  await generate(model, { messages: [user(PIXEL), foreign, user("\ud83d")] });
  expect(bodies[1].messages[0].content[0].text).toContain("left out");
  expect(bodies[1].messages[1].content).toMatchObject([{ id: expect.stringMatching(/^\w{9}$/), name: "x_y" }]);
  expect(bodies[1].messages.at(-1).content[0].text).toBe("\ufffd");
});

test("aborting ends the request", async () => {
  const controller = new AbortController();
  const { model } = await claude([
    (response) => write(response, text("a"), () => controller.abort(new Error("Enough"))),
  ]);
  await expect(generate(model, { signal: controller.signal })).rejects.toThrow("Enough");
});

test("a missing key, a wrong argument and the key's variable are named", async () => {
  const { model } = await claude([]);
  vi.stubEnv("ANTHROPIC_API_KEY", undefined);
  await expect(generate(model)).rejects.toMatchObject({ code: "missing_api_key" });
  expect(model.secretEnvVars).toEqual(["ANTHROPIC_API_KEY"]);
  expect(() => fromAiSdk("anthropic/claude")).toThrow("takes a language model");
});

test("an option that the provider ignores is warned of once", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  for (const options of [{}, { seed: 1 }, { seed: 2 }]) {
    await new Agent({ model: (await claude([answer("Hi")], options)).model }).run("Go");
    const expected = options.seed ? [["claude-sonnet-4-5 (anthropic.messages): unsupported seed", "VibeWarning"]] : [];
    expect(warn.mock.calls).toEqual(expected);
  }
});

test.each([
  [
    { type: "unsupported-setting", setting: "topP", details: "Use temperature." },
    "unsupported-setting topP: Use temperature.",
  ],
  [{ type: "unsupported-tool", tool: { name: "echo" } }, "unsupported-tool echo"],
  [{ type: "other", message: "The key sk-very-secret is old." }, "The key [redacted] is old."],
])("the warning %j is put into words", async (warning, words) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  vi.stubEnv("OLD_API_KEY", "sk-very-secret");
  const parts = [
    { type: "stream-start", warnings: [warning] },
    { type: "text-delta", id: "0", delta: "Hi" },
    { type: "finish", finishReason: "stop", usage: {} },
  ];
  const doStream = async () => ({ stream: ReadableStream.from(parts) });
  await new Agent({ model: fromAiSdk({ specificationVersion: "v2", provider: "old", modelId: "m", doStream }) }).run(
    "Go",
  );
  expect(warn.mock.calls).toEqual([[`m (old): ${words}`, "VibeWarning"]]);
});
