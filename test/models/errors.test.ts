import { Agent } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { generate, listen, modelAt, user } from "../support/wire";

const failure = (model, request?) => generate(model, request).catch((error) => error);
const wrapped = (error) => JSON.stringify({ error });
const json = (body) => ({ body: JSON.stringify(body), headers: { "content-type": "application/json" } });

test.each([
  [{ status: 401 }, { code: "authentication", retryable: false }, "MISTRAL_API_KEY"],
  [
    { status: 429, message: "Too many tokens for the maximum context length" },
    { code: "rate_limited", retryable: true },
    "fallback",
  ],
  [{ status: 403 }, { code: "invalid_model", retryable: false }, "Your plan does not include mistral-large-4"],
  [
    { status: 403, body: wrapped({ type: "api_key_scope_not_allowed", message: "No" }) },
    { code: "invalid_model" },
    "scope does not cover",
  ],
  [{ status: 402 }, { code: "rate_limited", retryable: false }, "Add credit"],
  [
    { status: 400, message: "Your credit balance is too low" },
    { code: "rate_limited", retryable: false },
    "Add credit",
  ],
  ...[403, 429].map((status) => [
    { status, body: wrapped("Your team has used all available credits") },
    { code: "rate_limited", retryable: false },
    "Add credit",
  ]),
  [{ body: `data: ${wrapped({ type: "insufficient_quota" })}\n\n` }, { retryable: false }, "Add credit"],
  [
    { body: `data: ${wrapped({ type: "ThrottlingException", message: "Too many tokens, please wait." })}\n\n` },
    { code: "rate_limited", retryable: true },
    "later",
  ],
  [json({ error: "Unexpected endpoint or method." }), { code: "invalid_config", retryable: false }, "/v1"],
  [json({ msg: "404 NOT_FOUND" }), { code: "invalid_config", retryable: false }, "NOT_FOUND"],
  [json({ base_resp: { status_msg: "insufficient balance" } }), { retryable: false }, "Add credit"],
  [{ status: 400, body: wrapped({ code: "tool_use_failed", message: "No" }) }, { retryable: true }, "faulty tool call"],
  ...["error: ", "event: error\ndata: "].map((field) => [
    { body: `${field}{"message":"The request exceeds the context size"}\n\ndata: [DONE]\n\n` },
    { code: "context_overflow" },
    "Shorten",
  ]),
  [{ status: 400, message: "API key not valid." }, { code: "authentication" }, "MISTRAL_API_KEY"],
  [
    {
      status: 400,
      body: wrapped({
        message: "Provider returned error",
        metadata: { raw: "prompt is too long: 9 tokens > 8 maximum" },
      }),
    },
    { code: "context_overflow", contextWindow: 8 },
    "Shorten",
  ],
  [{ status: 429, headers: { "retry-after": "7" } }, { retryAfterMs: 7000 }, "in 7 s"],
  [{ status: 429, headers: { "x-ratelimit-limit-req-minute": "0" } }, { retryable: false }, "plan"],
  [{ status: 503, headers: { "mistral-correlation-id": "r-1" } }, { code: "provider_error", retryable: true }, "r-1"],
  [{ status: 502, body: `<html>\n\u001b[2J${"x".repeat(5000)}` }, { retryable: true }, "502"],
  [{ status: 500, body: wrapped({ message: "conversation roles must alternate" }) }, { retryable: false }, "alternate"],
  [{ status: 404, body: wrapped("model 'x' not found") }, { code: "invalid_model" }, "/v1/models"],
  [{ status: 404, body: "Not Found" }, { code: "invalid_config" }, "/v1"],
  [{ body: "<html>Welcome", headers: { "content-type": "text/html" } }, { code: "invalid_config" }, "base URL"],
  [
    {
      status: 400,
      message: "Prompt contains 9 tokens and 0 draft tokens, too large for model with 8 maximum context length",
    },
    { code: "context_overflow", contextWindow: 8 },
    "Shorten",
  ],
  [
    { status: 400, body: wrapped({ message: "This model's maximum context length is 4096 tokens." }) },
    { contextWindow: 4096 },
    "Shorten",
  ],
  [
    {
      body: `data: ${wrapped({ code: 400, message: "request (9 tokens) exceeds the available context size (8 tokens)" })}\n\n`,
    },
    { code: "context_overflow", contextWindow: 8 },
    "Shorten",
  ],
])("error %# is one line, with a code and a remedy", async (step, fields, remedy) => {
  await using server = await mistralServer([step]);
  const error = await failure(modelAt(server));
  expect(error).toMatchObject({ name: "ModelError", ...fields });
  expect(error.message).toContain(remedy);
  expect(error.message).toMatch(/^\P{Cc}{1,700}$/u);
});

test.each([
  ["prompt too long; exceeded max context length by 12 tokens", undefined],
  ["The total length of all messages is too long.", undefined],
  ["Input is too long for requested model.", undefined],
  ["This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072],
  ["The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192],
  ["prompt token count of 9000 exceeds the limit of 8,192", 8192],
  ["The input token count exceeds the maximum number of tokens allowed 8192.", 8192],
  ["Prompt has 9,000 tokens, but the configured context size is 8,192 tokens", 8192],
  ["Your request exceeded model token limit: 8192 (requested: 9000)", 8192],
  ["Range of input length should be [1, 30720]", undefined],
])("%j is an overflow", async (message, contextWindow) => {
  await using server = await mistralServer([{ status: 400, message }]);
  expect(await failure(modelAt(server))).toMatchObject({ code: "context_overflow", contextWindow });
});

test("the server's own refusals are explained", async () => {
  await using server = await mistralServer([], { contextWindow: 100 });
  expect(await failure(modelAt(server, { model: "mistral-lrage" }))).toMatchObject({ code: "invalid_model" });
  expect((await failure(modelAt(server, { extraBody: { user: "u" } }))).message).toContain("body.user: Extra inputs");
  const overflow = await failure(modelAt(server), { messages: [user("word ".repeat(100))] });
  expect(overflow).toMatchObject({ code: "context_overflow", contextWindow: 100 });
});

describe("retries", () => {
  const delaysOf = ({ history }) =>
    history.filter(({ payload }) => payload.type === "agent.retry").map(({ payload }) => payload.content.delay_ms);
  const run = async (model, options?) => {
    await using session = new Agent({ model }).session();
    return await session.runToCompletion("Go", options);
  };

  test("back off, and honour Retry-After", async () => {
    await using server = await mistralServer([
      { status: 503 },
      { status: 500 },
      { status: 429, headers: { "retry-after": "0.1" } },
      "ok",
    ]);
    const [first, second, third] = delaysOf(await run(modelAt(server, { retry: { initialDelayMs: 8 } })));
    expect(second).toBeGreaterThan(first);
    expect(third).toBe(100);
    server.assertConsumed();
  });

  test("a Retry-After of hours fails now, and says how long", async () => {
    await using server = await mistralServer([{ status: 429, headers: { "retry-after": "7200" } }]);
    expect((await run(modelAt(server))).output).toMatchObject({
      code: "rate_limited",
      error: expect.stringContaining("7200 s"),
    });
  });

  test.each([402, 403])("status %i is sent once, and a fallback answers", async (status) => {
    await using server = await mistralServer([{ status }, { status }, "ok"]);
    expect((await run(modelAt(server))).output.status).toBe("failed");
    const state = await run([modelAt(server), modelAt(server, { model: "mistral-small-latest" })]);
    expect([state.output.value.response, server.requests.length]).toEqual(["ok", 3]);
  });

  test("a wait can be aborted", async () => {
    await using server = await mistralServer([{ status: 429, headers: { "retry-after": "100" } }]);
    expect((await run(modelAt(server), { signal: AbortSignal.timeout(200) })).output.status).toBe("canceled");
  });

  test("the fallback answers rather than wait", async () => {
    await using server = await mistralServer([{ status: 429, headers: { "retry-after": "100" } }, "ok"]);
    const state = await run([modelAt(server), modelAt(server, { model: "mistral-small-latest" })]);
    expect(state.output.value.response).toBe("ok");
    expect(server.requests.map(({ body }) => body.model)).toEqual(["mistral-large-4", "mistral-small-latest"]);
  });
});

describe("connections", () => {
  test("a refused one is retried only if the server was there before", async () => {
    const server = await mistralServer(["ok"]);
    const model = modelAt(server);
    await generate(model);
    await server.close();
    const [again, first] = [await failure(model), await failure(modelAt(server))];
    expect(again).toMatchObject({ code: "network", retryable: true, message: expect.not.stringContaining("base URL") });
    expect(first).toMatchObject({ code: "network", retryable: false, message: expect.stringContaining("base URL") });
  });

  test("one is reused, and replaced unnoticed when it has gone stale", async () => {
    const sockets = [];
    const server = await listen((request, response) => {
      if (sockets.push(request.socket) === 2) request.socket.destroy();
      else response.end('data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}\n\n');
    });
    await generate(modelAt(server));
    expect((await generate(modelAt(server))).text).toBe("ok");
    expect(sockets.map((socket) => socket === sockets[0])).toEqual([true, true, false]);
  });
});

describe("a refusal in words never seen", () => {
  const compactions = ({ history }) => history.filter(({ payload }) => payload.type === "agent.compaction");

  test.each([
    ...[400, 422, 500].map((status) => ({ status, message: "Trop!" })),
    { body: `data: ${wrapped({ message: "Trop!" })}\n\n` },
  ])("such as %j is cured by compaction, if the history is its cause", async (refusal) => {
    await using server = await mistralServer(({ raw }) => (raw.length > 20_000 ? refusal : "ok"));
    await using session = new Agent({ model: modelAt(server) }).session();
    let state;
    for (let turn = 0; turn < 12; turn++) {
      state = await session.runToCompletion("word ".repeat(800));
      expect(state.output.status).toBe("completed");
    }
    expect(compactions(state).length).toBeGreaterThan(0);
  });

  test("costs no history, if something else is its cause", async () => {
    await using server = await mistralServer((_, index) => (index < 1 ? "ok" : { status: 400, message: "Trop!" }));
    await using session = new Agent({ model: modelAt(server) }).session();
    await session.runToCompletion("word ".repeat(800));
    const state = await session.runToCompletion("More");
    expect(state.output).toMatchObject({ code: "invalid_request", error: expect.stringContaining("Trop!") });
    expect(compactions(state)).toEqual([]);
    expect(server.requests).toHaveLength(3);
  });
});
