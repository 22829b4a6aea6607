import { expect, test } from "vitest";
import { served } from "../support/served";

const keyed = (key) => ({ "idempotency-key": key, accept: "application/json, text/event-stream", ...JSON_BODY });
const JSON_BODY = { "content-type": "application/json" };

/** A server whose model numbers its answers, and a function that posts to `path` and gives the whole reply. */
async function counting(path) {
  let count = 0;
  const { raw } = await served(() => `answer-${++count}`);
  return async (body, key) => (await raw(`POST ${path}`, body, keyed(key))).text();
}

const toolCall = (id, args) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name: "agent", arguments: args },
});

test("/mcp runs a message once for each key", async () => {
  const post = await counting("/mcp");
  const first = await post(toolCall(1, { message: "Hi" }), "a");
  expect(await post(toolCall(2, { message: "Hi" }), "a")).toContain("answer-1");
  expect(await post(toolCall(3, { message: "Other" }), "a")).toContain("used for another prompt");
  const next = { message: "More", session_id: /"session_id":"(\w+)"/.exec(first)[1] };
  expect(await post(toolCall(4, next), "b")).toContain("answer-2");
  expect(await post(toolCall(5, next), "b")).toContain("answer-2");
  expect(await post(toolCall(6, { message: "Hi" }), "a")).toContain("has gone on since");
});

test.each([
  [
    "/chat",
    {
      id: "c",
      trigger: "regenerate-message",
      messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Hi" }] }],
    },
  ],
  ["/ag-ui", { threadId: "c", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] }],
])("%s regenerates an answer once for each key", async (path, body) => {
  const post = await counting(path);
  for (const [key, answer] of ["a1", "a1", "b2", "b2"]) expect(await post(body, key)).toContain(`answer-${answer}`);
  expect(await post(body, "a")).toContain("has gone on since");
});

test("/run refuses a key that has started a run, and not one whose request was refused", async () => {
  const post = await counting("/run");
  expect(await post({}, "a")).toContain("no input");
  expect(await post({ input: "Hi" }, "a")).toContain("answer-1");
  expect(await post({ input: "Hi" }, "a")).toContain("has started already");
  expect(await post({ input: "Hi" }, "b")).toContain("answer-2");
});
