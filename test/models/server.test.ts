import { Mistral } from "@mistralai/mistralai";
import { Agent } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { runExample } from "../support/examples";

const model = "mistral-large-4";
const hi = { role: "user", content: "Hi" };
const said = { role: "assistant", content: "Hello" };
const calling = (...ids) => ({
  role: "assistant",
  tool_calls: ids.map((id) => ({ id, function: { name: "f", arguments: "{}" } })),
});
const answer = (id) => ({ role: "tool", tool_call_id: id, content: "r" });
const declared = (name, parameters = {}) => ({ type: "function", function: { name, parameters } });
const thinking = { type: "thinking", thinking: [{ type: "text", text: "Hm" }] };
const picture = { role: "user", content: [{ type: "image_url", image_url: "data:," }] };
const [A, B] = ["aaaaaaaaa", "bbbbbbbbb"];

async function post(body, options?) {
  await using server = await mistralServer(["ok"], options);
  const response = await fetch(`${server.url}/chat/completions`, {
    method: "POST",
    body: JSON.stringify({ model, messages: [hi], ...body }),
  });
  await response.json();
  return `${response.status} ${server.refusals[0]?.message}`;
}

test.each([
  [{ seed: 1 }, "422 body.seed: Extra"],
  [{ messages: [hi, { ...said, reasoning_content: "" }, hi] }, "422 body.messages.1.assistant.reasoning_content"],
  [{ messages: undefined }, "422 body.messages: Field required"],
  [{ messages: [{ role: "user", content: "\ud83d" }] }, "422 body.messages.0.user.content"],
  [{ temperature: 2 }, "422 body.temperature"],
  [{ tools: Array.from({ length: 129 }, (_, index) => declared(`t${index}`)) }, "at most 128"],
  [{ tools: [declared("a.b")] }, "400 Function name was a.b"],
  [{ tools: [declared("a", { properties: { x: null } })] }, "400 Invalid tool schema"],
  [{ model: "nope" }, "400 Invalid model: nope"],
  [{ messages: [hi, answer(A)] }, "Unexpected role 'tool' after role 'user'"],
  [{ messages: [hi, calling(A), answer(A), hi] }, "Unexpected role 'user' after role 'tool'"],
  [{ messages: [hi, said] }, "Expected last role User or Tool"],
  [{ messages: [hi, calling(A, B), answer(A)] }, "Not the same number"],
  [{ messages: [hi, calling(A), answer(B)] }, "Unexpected tool call id"],
  [{ messages: [hi, calling(A, A), answer(A)] }, "Duplicate tool call id"],
  [{ messages: [hi, calling("call_1"), answer("call_1")] }, "with a length of 9"],
  [{ messages: [hi, { ...said, content: "" }, hi] }, "either content or tool_calls"],
  [{ messages: [hi, { ...said, content: [thinking, thinking] }, hi] }, "at most one leading ThinkChunk"],
  [{ temperature: 0, top_p: 0.5 }, "greedy sampling"],
  [{ model: "mistral-large-2512", reasoning_effort: "none" }, "reasoning_effort is not enabled"],
  [{ model: "mistral-small-latest", reasoning_effort: "low" }, "reasoning_effort low is not supported"],
  [{ model: "codestral-2508", messages: [picture] }, "Image input is not enabled"],
  [{ messages: Array(9).fill(picture) }, "maximum allowed of 8"],
  [{ tools: [declared("a")], tool_choice: "any", response_format: { type: "json_schema" } }, "tool_choice: auto"],
])("refusal %#", async (body, expected) => {
  expect(await post(body)).toContain(expected);
});

test("its options loosen and tighten the rules", async () => {
  const loose = { model: "any", messages: [hi, calling("call_1"), answer("call_1"), hi] };
  expect(await post(loose, { lenient: true })).toMatch(/^200/);
  expect(await post(loose, { lenient: true, alternateRoles: true })).toMatch(/^500 .*roles must alternate/);
  expect(await post({ model: "mine" }, { models: ["mine"] })).toMatch(/^200/);
  expect(await post({}, { contextWindow: 2 })).toMatch(/^400 Prompt \d+ > 2 maximum context length/);
  expect(await post({}, { apiKey: "k" })).toBe("401 Invalid API Key");
});

describe("Mistral's own client", () => {
  const step = {
    thinking: "Let me see.",
    text: "Two words",
    ...call("f", { city: "Zürich" }),
    usage: { input: 9, output: 4 },
  };
  const clientOf = (server) => new Mistral({ apiKey: "k", serverURL: new URL(server.url).origin });

  test.each([false, true])("reads a stream (fragments: %s)", async (fragmentCalls) => {
    await using server = await mistralServer([{ ...step, fragmentCalls }]);
    const frames = [];
    for await (const { data } of await clientOf(server).chat.stream({ model, messages: [hi] })) frames.push(data);
    const deltas = frames.map(({ choices }) => choices[0].delta);
    expect(deltas.map(({ content }) => (typeof content === "string" ? content : "")).join("")).toBe("Two words");
    expect(
      deltas
        .flatMap(({ toolCalls }) => toolCalls ?? [])
        .map((call) => call.function.arguments)
        .join(""),
    ).toBe('{"city":"Zürich"}');
    expect(frames.at(-1)).toMatchObject({ usage: { totalTokens: 13 }, choices: [{ finishReason: "tool_calls" }] });
  });

  test("reads a whole reply, replays it, and lists the models", async () => {
    await using server = await mistralServer([step, "Done."]);
    const client = clientOf(server);
    const { message } = (await client.chat.complete({ model, messages: [hi] })).choices[0];
    const messages = [hi, message, { role: "tool", toolCallId: message.toolCalls[0].id, content: "r" }];
    expect((await client.chat.complete({ model, messages })).choices[0].message.content).toBe("Done.");
    expect((await client.models.list()).data[0]).toMatchObject({ id: model, maxContextLength: 1_048_576 });
  });
});

test("both doubles report a script that is too short or too long", async () => {
  await using server = await mistralServer(["unused"]);
  expect(() => server.assertConsumed()).toThrow("used 0 of the script's 1 steps");
  expect(() => scriptedModel(["unused"]).assertConsumed()).toThrow("used 0");
  await expect(new Agent({ model: scriptedModel([]) }).run("Hi")).rejects.toThrow("asked for another");
});

test("the example runs", { tags: "slow" }, async () => {
  expect((await runExample("testing.ts", { server: { url: "" } })).stdout).toBe("It is sunny.\n");
});

test("the doubles refuse an option that they do not know", async () => {
  await expect(mistralServer([], { apikey: "k" })).rejects.toThrow('has no option "apikey"');
  expect(() => scriptedModel([], { prices: {} })).toThrow('has no option "prices"');
  const model = scriptedModel([{ text: "Hi", usage: { input_tokens: 5 } }]);
  await expect(new Agent({ model }).run("Hi")).rejects.toThrow('has no option "input_tokens"');
});
