import { json } from "node:stream/consumers";
import { Mistral } from "@mistralai/mistralai";
import { Agent, webSearch } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { site, use } from "./site";

const KEY = "search-key-0123456789";
const reference = (title, url) => ({ type: "tool_reference", tool: "web_search", title, url });
const REPLY = {
  conversation_id: "conv_1",
  usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 },
  outputs: [
    { type: "tool.execution", name: "web_search", arguments: "{}" },
    {
      type: "message.output",
      content: [
        { type: "text", text: "Paris" },
        reference("Atlas", "https://example.com/a"),
        reference("Atlas again", "https://example.com/a"),
        reference("No address", null),
        { type: "text", text: " it is." },
      ],
    },
  ],
};

async function api(status = 200, reply = REPLY, headers = {}) {
  const bodies = [];
  const server = await site(async (request, response) => {
    bodies.push(await json(request));
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(reply));
  });
  vi.stubEnv("MISTRAL_BASE_URL", `${server.url}/v1`);
  return { ...server, bodies };
}

beforeEach(() => void vi.stubEnv("MISTRAL_API_KEY", KEY));
afterEach(() => void vi.unstubAllEnvs());

test("gives the answer with each source once, over the wire that Mistral's client speaks", async () => {
  const { url, requests, bodies } = await api();
  expect((await use(webSearch(), { query: "capital" })).value).toEqual({
    answer: "Paris it is.",
    sources: [{ title: "Atlas", url: "https://example.com/a" }],
  });

  const { outputs } = await new Mistral({ apiKey: KEY, serverURL: url }).beta.conversations.start({
    model: "mistral-large-4-0",
    instructions: bodies[0].instructions,
    inputs: "capital",
    tools: [{ type: "web_search" }],
    store: false,
  });
  expect(outputs[1].content[1]).toEqual(REPLY.outputs[1].content[1]);
  expect(bodies[0]).toEqual(bodies[1]);
  const [ours, theirs] = requests.map((request) => [request.method, request.url, request.headers.authorization]);
  expect(ours).toEqual(theirs);
});

test("options come before the environment", async () => {
  const given = await api(200, { outputs: [REPLY.outputs[0], { type: "message.output", content: "Plain." }] });
  const other = await api();
  vi.stubEnv("SEARCH_KEY", "another");
  const search = webSearch({ baseUrl: `${given.url}/v1/`, apiKeyEnvVar: "SEARCH_KEY" });
  expect((await use(search, { query: "x" })).value).toEqual({ answer: "Plain.", sources: [] });
  expect(given.requests[0].headers.authorization).toBe("Bearer another");
  expect(other.requests).toEqual([]);
});

test("a failure names its cause, and the key goes nowhere else", async () => {
  const failure = async () => (await use(webSearch(), { query: "x" })).error;
  await api(401, { message: `bad key ${KEY}` });
  expect(await failure()).toMatch(/answered 401.*bad key \[redacted\]/);
  const elsewhere = await api(200, { outputs: [] });
  expect(await failure()).toMatch(/no answer/);
  await api(307, {}, { location: `${elsewhere.url}/v1/conversations` });
  expect(await failure()).toMatch(/answered 307/);
  expect(elsewhere.requests).toHaveLength(1);
  vi.stubEnv("MISTRAL_API_KEY", "");
  expect(await failure()).toMatch(/key in MISTRAL_API_KEY/);
});

test("a search that times out closes its connection", { tags: "slow" }, async () => {
  const { url, requests } = await site(() => {});
  expect((await use(webSearch({ baseUrl: url, timeoutMs: 500 }), { query: "x" })).error).toMatch(/timed out/);
  await expect.poll(() => requests.every(({ socket }) => socket.destroyed)).toBe(true);
});

test("a search counts towards usage and limits", async () => {
  const usage = {
    prompt_tokens: 400_000,
    connector_tokens: 600_000,
    completion_tokens: 0,
    connectors: { web_search: 2 },
  };
  await api(200, { ...REPLY, usage });
  const run = (limits) => {
    const model = { ...scriptedModel([call("web_search", { query: "x" }), "Done."]), price: { input: 0, output: 0 } };
    return new Agent({ model, tools: [webSearch()], limits }).run("Go.", { onApproval: () => "allow" });
  };
  const { usage: used } = await run({});
  expect(used.input_tokens).toBeGreaterThanOrEqual(1_000_000);
  expect(used.cost_usd).toBeCloseTo(0.7 + 2 * 0.03);
  await expect(run({ maxCostUsd: 0.5 })).rejects.toMatchObject({ code: "cost_limit" });
});

test("an answer made without searching is refused, and costs no search fee", async () => {
  await api(200, { outputs: [{ type: "message.output", content: "From memory." }] });
  const model = scriptedModel([call("web_search", { query: "x" }), "Done."]);
  const { usage } = await new Agent({ model, tools: [webSearch()] }).run("Go.", { onApproval: () => "allow" });
  expect(model.requests[1].messages.at(-1)).toMatchObject({
    isError: true,
    text: expect.stringContaining("no search"),
  });
  expect(usage.cost_usd).toBe(0);
});

test("a default model that is refused gives way to the next, and a chosen one does not", async () => {
  const { bodies } = await api(403, { type: "tier_not_allowed", message: "Not in your tier" });
  expect((await use(webSearch(), { query: "x" })).error).toContain("Your plan does not include");
  await use(webSearch({ model: "mine" }), { query: "x" });
  expect(bodies.map(({ model }) => model)).toEqual(["mistral-large-4-0", "mistral-medium-latest", "mine"]);
});
