/** The ways in which real providers differ, each with a reply written for the test. */
import { Agent, fileStore, mistral, openaiCompatible } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { scratch } from "../support/scratch";
import { echo, fetchOf, generate, modelAt, streamOf } from "../support/wire";

const baseUrl = "http://127.0.0.1/v1";
const read = (body, request?, init?) =>
  generate(openaiCompatible({ model: "m", baseUrl, fetch: fetchOf(body, [], init) }), request);
const refusal = (message) => Response.json({ error: { message } }, { status: 400 });

/** A model whose server is `answer`, a function from a request's body to its deltas or to a response. */
function provider(answer, options = {}) {
  const bodies = [];
  const fetch = async (_, init) => {
    const reply = answer(JSON.parse(init.body), bodies.push(JSON.parse(init.body)) - 1);
    return reply instanceof Response ? reply : new Response(streamOf(reply));
  };
  return { bodies, model: openaiCompatible({ model: "m", baseUrl, fetch, ...options }) };
}

test.each([
  [{ num_cached_tokens: 60 }, { cache_read_tokens: 60 }],
  [{ prompt_cache_hit_tokens: 60 }, { cache_read_tokens: 60 }],
  [
    { prompt_tokens_details: { cached_tokens: 10, cache_write_tokens: 80 } },
    { cache_read_tokens: 10, cache_write_tokens: 80 },
  ],
  [
    { cache_read_input_tokens: 900, total_tokens: 1005 },
    { input_tokens: 1000, output_tokens: 5 },
  ],
  [{ total_tokens: 150, prompt_tokens_details: { audio_tokens: 45 } }, { output_tokens: 5 }],
  [{ total_tokens: 150 }, { output_tokens: 50 }],
  [{ completion_tokens_details: { reasoning_tokens: 40 } }, { output_tokens: 45, reasoning_tokens: 40 }],
  [{ completion_tokens_details: { reasoning_tokens: 4 }, total_tokens: 105 }, { output_tokens: 5 }],
])("usage %j", async (more, expected) => {
  const usage = { prompt_tokens: 100, completion_tokens: 5, ...more };
  for (const last of [{ usage }, { x_groq: { usage } }, { choices: [{ finish_reason: "stop", usage }] }]) {
    expect((await read(streamOf([{ content: "a" }], last))).usage).toMatchObject({ input_tokens: 100, ...expected });
  }
});

test("a reply that says it is done needs no finish reason, if it has a message", async () => {
  expect(await read(streamOf([{ content: "a" }], { choices: [] }))).toMatchObject({ text: "a", finishReason: "stop" });
  const whole = JSON.stringify({ choices: [{ message: { content: "a" }, finish_reason: "" }] });
  expect((await read(whole, {}, { contentType: "application/json" })).text).toBe("a");
  await expect(read("data: [DONE]\n\n")).rejects.toMatchObject({ code: "provider_error", retryable: true });
});

describe("what a provider wants back", () => {
  const called = (more = {}) => ({
    tool_calls: [{ id: "call_1", function: { name: "echo", arguments: "{}" }, ...more }],
  });
  const extra_content = { google: { thought_signature: "signed" } };
  const detail = { type: "reasoning.text", index: 0 };

  test.each([
    ["DeepSeek", [{ reasoning_content: "Hm" }, { reasoning_content: "m." }, called()], { reasoning_content: "Hmm." }],
    ["Gemini's call", [called({ extra_content })], { tool_calls: [{ id: "call_1", extra_content }] }],
    ["Gemini's message", [{ extra_content }, called()], { extra_content }],
    [
      "OpenRouter",
      [
        ...[{ text: "H" }, { text: "m" }, { signature: "s" }].map((piece) => ({
          reasoning_details: [{ ...detail, ...piece }],
        })),
        called(),
      ],
      { reasoning_details: [{ ...detail, text: "Hm", signature: "s" }] },
    ],
  ])("%s: it outlasts a restart, and goes to no other model", async (_name, deltas, expected) => {
    const folder = scratch();
    const turn = async (model) => {
      await using session = new Agent({ model, tools: [echo()], store: fileStore(folder) }).session({ id: "s" });
      await session.runToCompletion("Go");
    };
    const first = provider((_, index) => (index ? [{ content: "ok" }] : deltas));
    const again = provider(() => [{ content: "ok" }]);
    const other = provider(() => [{ content: "ok" }], { model: "other" });
    for (const { model } of [first, again, other]) await turn(model);
    expect(first.bodies[1].messages[1]).toMatchObject(expected);
    expect(again.bodies[0].messages[1]).toEqual(first.bodies[1].messages[1]);
    expect(JSON.stringify(other.bodies)).not.toMatch(/reasoning|extra_content/);
  });

  test("thinking that came in another field stays away", async () => {
    const { model, bodies } = provider((_, index) => (index ? [{ content: "ok" }] : [{ reasoning: "Hm" }, called()]));
    await new Agent({ model, tools: [echo()] }).run("Go");
    expect(JSON.stringify(bodies[1])).not.toContain("Hm");
  });

  test.each([
    [
      "The `reasoning_content` in the thinking mode must be passed back to the API.",
      [],
      (sent) => "reasoning_content" in sent,
    ],
    [
      "Function call is missing a thought_signature in functionCall parts.",
      [],
      (sent) => sent.tool_calls[0].extra_content,
    ],
    ["property 'reasoning_content' is unsupported", [{ reasoning_content: "Hm" }], (sent) => !sent.reasoning_content],
  ])("%j is cured", async (message, thought, accepts) => {
    const { model, bodies } = provider(({ messages }) => {
      if (messages.length === 1) return [...thought, called()];
      return accepts(messages[1]) ? [{ content: "ok" }] : refusal(message);
    });
    expect((await new Agent({ model, tools: [echo()] }).run("Go")).text).toBe("ok");
    expect(bodies).toHaveLength(3);
  });
});

describe("what is learnt of a model", () => {
  const message = "Unknown parameter: 'stream_options'.";
  test.each([
    ["a status", () => refusal(message)],
    ["an event", () => new Response(`data: ${JSON.stringify({ error: { code: 400, message } })}\n\n`)],
  ])("that it refuses stream_options, from %s", async (_, refuse) => {
    const { model, bodies } = provider((body) => (body.stream_options ? refuse() : [{ content: "ok" }]));
    await generate(model);
    expect((await generate(model)).usage.input_tokens).toBeGreaterThan(0);
    expect(bodies.map((body) => "stream_options" in body)).toEqual([true, false, false]);
  });

  test("that it wants max_completion_tokens", async () => {
    const message =
      "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
    const { model, bodies } = provider((body) => (body.max_tokens ? refusal(message) : [{ content: "ok" }]), {
      maxTokens: 9,
    });
    await generate(model);
    await generate(model);
    expect(bodies.map((body) => body.max_completion_tokens)).toEqual([undefined, 9, 9]);

    const azure = provider(() => refusal(message), {
      maxTokens: 9,
      baseUrl: "https://mine.openai.azure.com/openai/v1",
    });
    await expect(generate(azure.model)).rejects.toMatchObject({ code: "invalid_request" });
    expect(azure.bodies.map((body) => body.max_completion_tokens)).toEqual([9, undefined]);
  });

  test.each([
    [
      "reasoning_effort medium is not supported for this model, supported values: [<Effort.high: 'high'>, <Effort.none: 'none'>]",
      "high",
    ],
    ["reasoning_effort is not enabled for this model", undefined],
  ])("its efforts, from %j", async (message, effort) => {
    await using server = await mistralServer([{ status: 400, message }, "ok"], { lenient: true });
    await generate(modelAt(server, { model: "mistral-9", reasoningEffort: "medium" }));
    expect(server.requests.map(({ body }) => body.reasoning_effort)).toEqual(["medium", effort]);
  });

  test("its window, in time to compact before an overflow", async () => {
    await using server = await mistralServer(() => "ok", { models: ["mistral-9"], contextWindow: 4000 });
    const model = mistral({ model: "mistral-9", baseUrl: server.url });
    await using session = new Agent({ model }).session();
    for (let turn = 0; turn < 12; turn++) await session.runToCompletion("word ".repeat(400));
    expect([model.contextWindow, server.refusals]).toEqual([4000, []]);
  });
});
