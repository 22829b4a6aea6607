import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { mistral, openaiCompatible } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { machine } from "../support/vibe";
import { fetchOf, generate } from "../support/wire";

const ERROR_CODES = {
  invalid_model: "invalid_model",
  exceed_context_size: "context_overflow",
  "Invalid API Key": "authentication",
};

const FOLDER = "../shared/recordings";
const missing = !existsSync(FOLDER);
/** Without the folder there is one empty row, so that the report shows a skipped test. */
const rowsOf = (file) =>
  missing
    ? [{ name: `needs ${FOLDER}`, provider: "needs", path: FOLDER }]
    : readFileSync(join(FOLDER, file), "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
const cutsOf = fc.array(fc.nat(), { minLength: 1, maxLength: 300, size: "max" });

describe.skipIf(missing).each([
  ["mistral.jsonl", mistral],
  ["llama-cpp.jsonl", openaiCompatible],
])("%s", (file, factory) => {
  test.each(rowsOf(file))("$name", async ({ status, contentType, body, expected }) => {
    async function check(options) {
      const reply = await generate(factory({ model: "mistral-large-4", ...options })).catch((error) => error);
      if (!expected) {
        const code = Object.entries(ERROR_CODES).find(([mark]) => body.includes(mark))?.[1] ?? "invalid_request";
        const { message, error = { message }, detail = error.message } = JSON.parse(body);
        return void expect(reply).toMatchObject({
          code,
          status,
          retryable: false,
          message: expect.stringContaining(detail),
        });
      }
      const { text, thinking, toolCalls, finishReason, usage } = expected;
      expect(reply).toMatchObject({
        text,
        streamed: { text, thinking },
        toolCalls,
        finishReason,
        usage: { input_tokens: usage.input, output_tokens: usage.output, cache_read_tokens: usage.cached },
      });
      expect(reply.thinking?.thinking ?? "").toBe(thinking);
    }

    await using server = await mistralServer([{ status, body, headers: { "content-type": contentType } }]);
    await check({ baseUrl: server.url });
    const split = (cuts) => check({ baseUrl: server.url, fetch: fetchOf(body, cuts, { status, contentType }) });
    await fc.assert(fc.asyncProperty(cutsOf, split), propertyRuns(5));
  });
});

describe.skipIf(missing)("providers.jsonl", () => {
  test.each(rowsOf("providers.jsonl"))("$provider $path", async ({ provider, status, contentType, body, expected }) => {
    const factory = provider === "mistral" ? mistral : openaiCompatible;
    const tools = [{ name: "any", description: "", parameters: { type: "object" } }];
    async function check(cuts) {
      const fetch = fetchOf(body, cuts, { status, contentType });
      const model = factory({ model: "m", baseUrl: "http://127.0.0.1/v1", fetch });
      const reply = await generate(model, { tools }).catch((error) => error);
      if (expected.error) return void expect(reply.code).toBe(expected.error);
      const { text, thinking, toolCalls, finishReason, usage } = expected;
      expect(reply).toMatchObject({ text, streamed: { text }, toolCalls, finishReason });
      expect(reply.thinking?.thinking ?? "").toBe(thinking);
      if (!usage) return;
      expect(reply.usage).toMatchObject({
        input_tokens: usage.input,
        output_tokens: usage.output,
        cache_read_tokens: usage.cached,
        cache_write_tokens: usage.cacheWrite,
        reasoning_tokens: usage.reasoning,
      });
    }
    await fc.assert(fc.asyncProperty(cutsOf, check), propertyRuns(3));
  });
});

test.skipIf(missing)("vibe -p finishes a tool task on Mistral's recorded replies", async () => {
  const replies = rowsOf("mistral.jsonl").filter(({ name }) =>
    name.includes("/parallel_tool_calls_single_turn_streaming"),
  );
  const user = await machine(
    replies.map(({ body, contentType }) => ({ body, headers: { "content-type": contentType } })),
    {
      "home/config.toml": `[[mcp_servers]]
name = "lookup"
transport = "stdio"
command = '"${process.execPath}" "${resolve("test/system/recorded-lookup.mjs")}"'
startup_timeout_sec = 50`,
    },
  );
  const run = await user.vibe(["-p", "Look up both labels.", "--auto-approve"]);
  expect(run).toMatchObject({ code: 0, stdout: `${replies[1].expected.text}\n` });
  expect(user.results()).toEqual([
    expect.stringContaining("crimson-harbor"),
    expect.stringContaining("silver-orchard"),
  ]);
  expect(user.server.refusals).toEqual([]);
  user.server.assertConsumed();
});
