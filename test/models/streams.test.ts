import { Readable } from "node:stream";
import fc from "fast-check";
import { Agent, openaiCompatible } from "vibe-sdk";
import { call, mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { fold } from "../support/events";
import { propertyRuns } from "../support/property";
import { echo, fetchOf, generate, listen, modelAt } from "../support/wire";

const frame = (delta, finish_reason = null, rest = {}) => ({
  id: "abc",
  object: "chat.completion.chunk",
  created: 1,
  model: "mistral-large-4",
  choices: [{ index: 0, delta, finish_reason }],
  ...rest,
});
const events = (frames, gap = "\n\n") => frames.map((data) => `data: ${JSON.stringify(data)}${gap}`).join("");
const DONE = "data: [DONE]\n\n";
const replyTo = (body, cuts?, init?) =>
  generate(modelAt({ url: "http://127.0.0.1/v1" }, { fetch: fetchOf(body, cuts, init) }));
const parse = (...deltas) => replyTo(events([...deltas.map((delta) => frame(delta)), frame({}, "stop")]) + DONE);
const fragment = (id, index, name, args) => ({ tool_calls: [{ id, index, function: { name, arguments: args } }] });

describe("a broken stream", () => {
  test.each(["drop", "eof", "error", "stall"])(
    "%s: only that step is retried, and no text is doubled",
    async (fault) => {
      await using server = await mistralServer([
        call("echo", { n: 1 }),
        { text: "Half an", ...call("echo", { n: "never" }), fragmentCalls: true, fault },
        "Whole answer.",
      ]);
      const inputs = [];
      const model = modelAt(server, fault === "stall" ? { stallTimeoutMs: 400 } : {});
      await using session = new Agent({ model, tools: [echo((input) => inputs.push(input))] }).session();
      const { folded, result } = await fold(session.run("Go"));

      expect(result.output).toMatchObject({ status: "completed", value: { response: "Whole answer." } });
      expect(JSON.stringify(folded.history)).not.toContain("Half an");
      expect(inputs).toEqual([{ n: 1 }]);
      expect(server.requests[2].raw).toBe(server.requests[1].raw);
    },
  );

  test("a call cut by the output limit does not run, and is replayed as valid JSON", async () => {
    await using server = await mistralServer([
      { ...call("echo", '{"text": "unfini'), finishReason: "length" },
      "Sorry.",
    ]);
    const inputs = [];
    await new Agent({ model: modelAt(server), tools: [echo((input) => inputs.push(input))] }).run("Go");
    const [, assistant, result] = server.requests[1].body.messages;
    expect(inputs).toEqual([]);
    expect(JSON.parse(assistant.tool_calls[0].function.arguments)).toBeTypeOf("object");
    expect(result.content).toContain("cut this call off");
  });

  test("no strict prefix of a reply passes for the whole", async () => {
    const body = events([frame({ content: "é🙂" }), frame({ content: "b" }, "stop")]).trimEnd();
    for (let length = 0; length < body.length; length += 7) {
      await expect(replyTo(body.slice(0, length))).rejects.toMatchObject({ code: "provider_error", retryable: true });
    }
    expect((await replyTo(body)).text).toBe("é🙂b");
  });

  test("the finish reason `error` is retried", async () => {
    await expect(replyTo(events([frame({ content: "a" }, "error")]) + DONE)).rejects.toMatchObject({ retryable: true });
  });

  test("a server that never answers is given up on", async () => {
    const server = await listen(() => {});
    const error = await generate(modelAt(server, { startTimeoutMs: 50 })).catch((error) => error);
    expect(error).toMatchObject({ code: "stalled", message: expect.stringContaining("startTimeoutMs") });
  });

  test("a reply counts once it says [DONE], even if the connection stays open", { tags: "slow" }, async () => {
    const server = await listen((_, response) => response.write(events([frame({ content: "a" }, "stop")]) + DONE));
    expect((await generate(modelAt(server))).text).toBe("a");
  });

  test("aborting closes the connection", async () => {
    const controller = new AbortController();
    let closed;
    const server = await listen((_, response) => {
      closed = new Promise((resolve) => response.on("close", () => resolve("closed")));
      response.write(events([frame({ content: "a" })]), () => controller.abort(new Error("Enough")));
    });
    await expect(generate(modelAt(server), { signal: controller.signal })).rejects.toThrow("Enough");
    expect(await closed).toBe("closed");
  });
});

describe("parsing", () => {
  test("any text survives any framing and any split into bytes", async () => {
    const deltas = fc.array(fc.oneof(fc.string(), fc.string({ unit: "binary" })));
    const gap = fc.constantFrom("\n\n", "\r\n\r\n", "\n\n: ping\n\n");
    await fc.assert(
      fc.asyncProperty(deltas, gap, fc.array(fc.nat()), async (deltas, gap, cuts) => {
        const frames = [...deltas.map((content) => frame({ content }, null, { p: "abc" })), frame({}, "stop")];
        const reply = await replyTo(events(frames, gap) + DONE, cuts);
        expect([reply.text, reply.streamed.text]).toEqual([deltas.join(""), deltas.join("")]);
      }),
      propertyRuns(),
    );
  });

  test("any JSON in a frame gives a well-typed reply or a ModelError", async () => {
    const junk = fc.jsonValue({ maxDepth: 2 });
    const called = fc.oneof(
      junk,
      fc.record({ id: junk, index: junk, function: fc.record({ name: junk, arguments: junk }) }),
    );
    const delta = fc.record({ content: junk, reasoning: junk, tool_calls: fc.oneof(junk, fc.array(called)) });
    const frames = fc.array(
      fc.oneof(
        junk,
        fc.tuple(delta, junk).map(([delta, usage]) => frame(delta, null, { usage })),
      ),
    );
    await fc.assert(
      fc.asyncProperty(frames, async (frames) => {
        const reply = await replyTo(events([...frames, frame({}, "stop")])).catch((error) => error);
        if (reply instanceof Error) return void expect(reply.name).toBe("ModelError");
        expect(reply.text).toBe(reply.streamed.text);
        expect(reply.usage.cost_usd).toBeGreaterThanOrEqual(0);
        for (const field of reply.toolCalls.flatMap(Object.values)) expect(field).toBeTypeOf("string");
      }),
      propertyRuns(),
    );
  });

  test.each([
    [
      "placeholder ids and empty names",
      [fragment("A", 0, "f", '{"a"'), fragment("null", 0, "", ":"), fragment(undefined, 0, "", "1}")],
      ['f{"a":1}'],
    ],
    [
      "interleaved indexes",
      [fragment("A", 0, "f", "{"), fragment("B", 1, "g", "{"), fragment("", 0, "", "}"), fragment("", 1, "", "}")],
      ["f{}", "g{}"],
    ],
    ["a new id at the same index", [fragment("A", 0, "f", ""), fragment("B", 0, "f", "{}")], ["f", "f{}"]],
    [
      "whole calls with neither id nor index",
      [fragment("null", undefined, "f", "{}"), fragment("null", undefined, "f", "{}")],
      ["f{}", "f{}"],
    ],
    [
      "the id and name in every fragment",
      [fragment("A", 0, "f", '{"a":'), fragment("A", 0, "f", "{}}")],
      ['f{"a":{}}'],
    ],
    ["arguments as an object", [fragment("A", 0, "f", { a: 1 })], ['f{"a":1}']],
  ])("calls: %s", async (_name, deltas, expected) => {
    const { toolCalls, finishReason } = await parse(...deltas);
    expect(toolCalls.map((call) => call.name + call.arguments)).toEqual(expected);
    expect(finishReason).toBe("tool_calls");
  });

  test("thinking stays one block apart from the text, and a citation leaves its mark", async () => {
    const thinking = (text, rest = {}) => ({ type: "thinking", thinking: [{ type: "text", text }], ...rest });
    const reply = await parse(
      { content: [thinking("Let me ")] },
      { content: "" },
      { content: [thinking("see.", { signature: "s" }), { type: "text", text: "Paris" }] },
      {
        content: [
          { type: "reference", reference_ids: [1] },
          { type: "text", text: " it is." },
        ],
      },
      { content: null },
    );
    expect(reply.text).toBe("Paris[1] it is.");
    expect(reply.thinking).toEqual({ type: "thinking", thinking: "Let me see.", signature: "s" });
  });

  test.each([
    [frame({ content: "a" }, "model_length"), "length"],
    [frame({ content: "a" }, "content_filter"), "refusal"],
    [frame({ refusal: "No." }, "stop"), "refusal"],
  ])("finish reasons %#", async (last, expected) => {
    expect((await replyTo(events([last]))).finishReason).toBe(expected);
  });

  test.each(["text/event-stream", "application/json", "text/html", "text/plain"])(
    "a reply is read as what it is, if it is labelled %s",
    async (contentType) => {
      const read = (body) => replyTo(`\n\n${body}`, [1], { contentType });
      const whole = JSON.stringify({ choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] });
      const streamed = events([frame({ content: "Hi" }, "stop")]) + DONE;
      for (const body of [whole, streamed, `: waiting\n\n${streamed}`]) expect((await read(body)).text).toBe("Hi");
      await expect(read('{"error":{"message":"Bad key","code":401}}')).rejects.toMatchObject({
        code: "authentication",
      });
      await expect(read("<html>Sign in</html>")).rejects.toMatchObject({ code: "invalid_config" });
    },
  );

  test("a fetch may give a Node stream, as node-fetch does", async () => {
    const body = Readable.from([Buffer.from(events([frame({ content: "Hi" }, "stop")]))]);
    const fetch = async () => ({ status: 200, headers: new Headers(), body });
    expect((await generate(modelAt({ url: "http://127.0.0.1/v1" }, { fetch }))).text).toBe("Hi");
  });

  test("a server that ignores `stream` is understood", async () => {
    const body = JSON.stringify({ choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] });
    expect((await replyTo(body, [5], { contentType: "application/json" })).streamed.text).toBe("Hi");
  });
});

describe("usage", () => {
  test("cached tokens cost a tenth", async () => {
    await using server = await mistralServer([{ text: "a", usage: { input: 1e6, cached: 5e5, output: 1e6 } }]);
    const { usage } = await new Agent({ model: modelAt(server) }).run("Go");
    expect(usage).toMatchObject({ input_tokens: 1e6, cache_read_tokens: 5e5 });
    expect(usage.cost_usd).toBeCloseTo(0.35 + 0.035 + 2.1);
  });

  test("is estimated when the server gives none, and has no cost without a price", async () => {
    const fetch = fetchOf(events([frame({ content: "12345678" }, "stop")]));
    const { usage } = await generate(openaiCompatible({ model: "m", baseUrl: "http://127.0.0.1/v1", fetch }));
    expect(usage).toMatchObject({ output_tokens: 2, cost_usd: null });
    expect(usage.input_tokens).toBeGreaterThan(0);
  });
});
