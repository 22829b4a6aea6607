import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { checkpoints, connector, httpMcp, inspectMcp, mcpStatus } from "vibe-sdk";
import { call as calling } from "vibe-sdk/testing";
import { afterEach, expect, test, vi } from "vitest";
import { outputsOf } from "../support/events.js";
import { json, mcpDouble, says, serve } from "../support/mcp-double.js";
import { scratch } from "../support/scratch.js";
import { drive } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

const statusOf = async (options) => (await inspectMcp({ s: httpMcp(options) }))[0];
const scopedHeaders = { authorization: "Bearer {{MCP_TOKEN}}", "x-tenant": "acme" };

test("header templates are read on each request, and a session shakes hands once and says goodbye", async () => {
  const server = await mcpDouble();
  const { call, session } = drive({ mcps: { s: httpMcp({ url: server.url, scopedHeaders }) } });
  for (const token of ["first", "second\r\n"]) {
    vi.stubEnv("MCP_TOKEN", token);
    await call("s__act");
  }
  await session.close();
  expect(server.received("tools/call").map(({ headers }) => headers)).toMatchObject([
    { authorization: "Bearer first", "x-tenant": "acme" },
    { authorization: "Bearer second" },
  ]);
  expect(server.received("initialize")).toHaveLength(1);
  expect(server.requests.at(-1).method).toBe("DELETE");
});

test("undo watches the calls of a server on this machine", async () => {
  const { url } = await mcpDouble();
  const folder = join(scratch(), "copies");
  const { call } = drive({ mcps: { s: httpMcp({ url }) }, capabilities: [checkpoints({ root: scratch(), folder })] });
  expect([(await call("s__act")).status, existsSync(folder)]).toEqual(["completed", true]);
});

test("an unset or malformed variable is named without its value, and nothing is sent", async () => {
  const { url, requests } = await mcpDouble();
  expect((await statusOf({ url, scopedHeaders })).error).toBe("the environment variable MCP_TOKEN is not set");
  vi.stubEnv("MCP_TOKEN", "two\nlines");
  expect((await statusOf({ url, scopedHeaders })).error).toBe(
    'the header "authorization" has a character that HTTP does not allow',
  );
  expect(requests).toEqual([]);
});

test("a redirect is followed within the origin, and never to another", async () => {
  vi.stubEnv("MCP_TOKEN", "token");
  const other = await mcpDouble();
  const server = await mcpDouble({}, ({ url }) => {
    const location = { "/moved": "/mcp", "/away": other.url }[url.pathname];
    return location && new Response(null, { status: 307, headers: { location } });
  });
  expect(await statusOf({ url: `${server.origin}/moved`, scopedHeaders })).toMatchObject({ status: "ok" });
  expect((await statusOf({ url: `${server.origin}/away`, scopedHeaders })).error).toMatch(/HTTP 307: Redirect/);
  expect(other.requests).toEqual([]);
});

test("after a restart, calls under the old session id shake hands again and each runs once", async () => {
  const run = vi.fn(() => says("acted"));
  const server = await mcpDouble({ "tools/call": run });
  const { turn } = drive({ mcps: { s: httpMcp({ url: server.url }) } });
  await turn();
  server.sessions.clear();
  const state = await turn([{ calls: [1, 2, 3].map((n) => ({ name: "s__act", arguments: { n } })) }]);
  expect(outputsOf(state).map(({ value }) => value)).toEqual(["acted", "acted", "acted"]);
  expect([run.mock.calls.length, server.received("initialize").length]).toEqual([3, 2]);
});

test("a server that forgets every session is retried only once", async () => {
  const server = await mcpDouble({ "tools/call": () => new Response("Gone", { status: 404 }) });
  expect((await drive({ mcps: { s: httpMcp({ url: server.url }) } }).call("s__act")).error).toContain("HTTP 404: Gone");
  expect(server.received("tools/call")).toHaveLength(2);
});

test.for([
  ["drops the connection", (response) => void response.destroy(), /may have run/],
  [
    "ends its stream",
    (response) => void response.writeHead(200, { "content-type": "text/event-stream" }).end(),
    /outcome is unknown/,
  ],
  ["fails", () => new Response("Oops", { status: 500 }), /HTTP 500: Oops/],
  ["sends a page", () => new Response("<html>", { headers: { "content-type": "text/html" } }), /text\/html/],
  ["sends too much", () => json("x".repeat(65 * 2 ** 20)), /more than 64 MiB/],
  ["sends no content", () => ({ answer: 42 }), /no content/],
])("a call is not repeated when the server %s, and the next one works", async ([, misbehave, cause]) => {
  const run = vi.fn(() => says("acted")).mockImplementationOnce((_, response) => misbehave(response));
  const { url } = await mcpDouble({ "tools/call": run });
  const state = await drive({ mcps: { s: httpMcp({ url }) } }).turn([
    calling("s__act"),
    calling("s__act", { again: true }),
  ]);
  expect(outputsOf(state)).toMatchObject([{ error: expect.stringMatching(cause) }, { value: "acted" }]);
  expect(run).toHaveBeenCalledTimes(2);
});

test.for([
  ["https://example.com/pay", /Call again/],
  ["file:///page.html", /Pay first/],
])("a call that needs a visit to %s shows only a web page to the host", async ([page, outcome]) => {
  const elicitations = [{ mode: "url", elicitationId: "1", message: "Pay", url: page }];
  const error = { code: -32042, message: "Pay first", data: { elicitations } };
  const { url } = await mcpDouble(
    {},
    ({ body }) => body?.method === "tools/call" && json({ jsonrpc: "2.0", id: body.id, error }),
  );
  const onCallback = ({ input }) => ({ action: input.url === page ? "accept" : "decline" });
  expect((await drive({ mcps: { s: httpMcp({ url }) } }).call("s__act", {}, { onCallback })).error).toMatch(outcome);
});

test("sseReadTimeoutMs bounds a call", async () => {
  const { url } = await mcpDouble({ "tools/call": () => undefined });
  const { call } = drive({ mcps: { s: httpMcp({ url, sseReadTimeoutMs: 50 }) } });
  expect((await call("s__act")).error).toContain("did not answer within 50 ms");
});

test.for([false, true])("a call that is given up frees its connection (streaming: %s)", async (streaming) => {
  const closed = vi.fn();
  const hang = (_, response) => {
    response.on("close", closed);
    if (streaming) response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  };
  const { url, received } = await mcpDouble({ "tools/call": hang });
  const { call, session } = drive({ mcps: { s: httpMcp({ url }) } });
  const until = (check) => vi.waitFor(check, { timeout: 4000 });
  const called = call("s__act");
  await until(() => expect(received("tools/call")).toHaveLength(1));
  await Promise.all([session.cancel(), called]);
  await until(() => expect([closed.mock.calls.length, received("notifications/cancelled").length]).toEqual([1, 1]));
});

test("a server that hung at the start does not hold up later turns", { tags: "slow" }, async () => {
  const { origin, requests } = await serve(() => undefined);
  const { turn } = drive({ mcps: { s: httpMcp({ url: origin, timeoutMs: 1000 }) } });
  expect(mcpStatus((await turn()).history)).toMatchObject([{ error: "it did not answer within 1000 ms" }]);
  await turn();
  await turn();
  // Both turns ended within one further attempt.
  await vi.waitFor(() => expect(requests).toHaveLength(2), { timeout: 20_000 });
});

test("a refused key is an error, not a sign-in", async () => {
  const { url } = await mcpDouble({}, () => new Response("Wrong key", { status: 401 }));
  expect(await statusOf({ url, scopedHeaders: { "x-key": "k" } })).toMatchObject({
    status: "error",
    error: expect.stringMatching(/^HTTP 401: Wrong key.*scopedHeaders.*oauth/s),
  });
});

test("tool pages are followed, a repeated cursor stops them, and duplicates and bad entries are dropped", async () => {
  const pages = {
    undefined: { tools: [{ name: "b" }, { description: "nameless" }, null], nextCursor: "2" },
    2: { tools: [], nextCursor: "3" },
    3: { tools: [{ name: "a" }, { name: "b" }], nextCursor: "2" },
  };
  const server = await mcpDouble({ "tools/list": ({ cursor }) => pages[cursor] });
  const { history } = await drive({ mcps: { s: httpMcp({ url: server.url }) } }).turn();
  expect(history.find(({ type }) => type === "state").payload).toEqual({
    type: "mcp_initialization",
    content: {
      mcp_name: "s",
      mcp_type: "http",
      mcp_server_key: expect.stringMatching(/^[\da-f]{64}$/),
      detail: { status: "ok", tools: ["s__a", "s__b"], skipped: ["2 without a name"] },
    },
  });
  expect(server.received("tools/list")).toHaveLength(3);
});

test("a server's instructions join the prompt unless they are turned off", async () => {
  const { url } = await mcpDouble({ initialize: () => ({ instructions: "Act twice." }) });
  for (const instructions of [undefined, false]) {
    const { turn, model } = drive({ mcps: { s: httpMcp({ url, instructions }) } });
    await turn();
    expect(JSON.stringify(model.requests[0]).includes("> Act twice.")).toBe(instructions !== false);
  }
});

test("a program that never closes its session exits, although the server holds an event stream open", async () => {
  const streams = [];
  const { url } = await mcpDouble(
    { "tools/call": () => vi.waitUntil(() => streams.length > 0).then(() => says("acted")) },
    ({ method }, response) => {
      if (method !== "GET") return undefined;
      streams.push(response.writeHead(200, { "content-type": "text/event-stream" }).write(": open\n\n"));
      return new Promise(() => {});
    },
  );
  const program = `
    import { Agent, httpMcp } from "vibe-sdk";
    import { call, scriptedModel } from "vibe-sdk/testing";
    const model = scriptedModel([call("s__act"), ({ messages }) => messages.at(-1).text]);
    const mcps = { s: httpMcp({ url: "${url}" }) };
    await new Agent({ model, mcps }).session().runToCompletion("Go.", { onText: console.log });`;
  const run = promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], { timeout: 10_000 });
  expect((await run).stdout).toBe("acted\n");
});

test("servers and connectors are reached through HTTPS_PROXY, which sees no key", async () => {
  const asked = [];
  const proxy = await serve(() => undefined);
  proxy.server.on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers.authorization]);
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n");
  });
  for (const name of ["https_proxy", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, undefined);
  vi.stubEnv("HTTPS_PROXY", proxy.origin);
  vi.stubEnv("MCP_TOKEN", "the-token");
  const url = "https://mcp.invalid";
  const statuses = await inspectMcp({
    http: httpMcp({ url, scopedHeaders }),
    sdk: connector("c", { transport: { serverUrl: url, apiKeyEnvVar: "MCP_TOKEN" } }),
    direct: connector("c", { transport: { type: "direct", baseUrl: url, originService: "test" } }),
  });
  expect(statuses.map(({ error }) => error)).toEqual(Array(3).fill(expect.stringContaining("407")));
  expect(asked).toEqual(Array(3).fill(["mcp.invalid:443", undefined]));
});

test("a connector follows no redirect, which would take its arguments to another host", async () => {
  vi.stubEnv("MCP_TOKEN", "the-token");
  const other = await serve(() => json([]));
  const { origin } = await serve(() => new Response(null, { status: 307, headers: { location: other.origin } }));
  const transport = { serverUrl: origin, apiKeyEnvVar: "MCP_TOKEN" };
  expect(await inspectMcp({ c: connector("c", { transport }) })).toMatchObject([{ status: "error" }]);
  expect(other.requests).toEqual([]);
});

test("a small server stays shown beside one whose tools are deferred", async () => {
  const tools = Array.from({ length: 200 }, (_, n) => ({ name: `tool_${n}` }));
  const [large, small] = [await mcpDouble({ "tools/list": () => ({ tools }) }), await mcpDouble()];
  const { turn, offered } = drive({ mcps: { large: httpMcp({ url: large.url }), small: httpMcp({ url: small.url }) } });
  await turn();
  expect(offered()).toEqual(["small__act", "search_tools"]);
});

test("many calls at once raise no warning", async () => {
  const warn = vi.spyOn(process, "emitWarning");
  const server = await mcpDouble({
    "tools/call": () => vi.waitUntil(() => server.received("tools/call").length === 30).then(() => says("acted")),
  });
  const { turn } = drive({ mcps: { s: httpMcp({ url: server.url }) }, limits: { maxConcurrentTools: 30 } });
  const state = await turn([{ calls: Array.from({ length: 30 }, (_, n) => ({ name: "s__act", arguments: { n } })) }]);
  expect(outputsOf(state).map(({ value }) => value)).toEqual(Array(30).fill("acted"));
  expect(warn.mock.calls).toEqual([]);
});

test("a key that a header holds by value is hidden when the server quotes it", async () => {
  const key = "a-key-given-by-value";
  const replies = [says(`You sent ${key}`), new Response(`Bad key ${key}`, { status: 403 })];
  const { url } = await mcpDouble({ "tools/call": () => replies.shift() });
  const { call } = drive({ mcps: { s: httpMcp({ url, scopedHeaders: { Authorization: `Bearer ${key}` } }) } });
  expect((await call("s__act")).value).toBe("You sent [Authorization]");
  expect((await call("s__act")).error).toContain("Bad key [Authorization]");
});

test("a key in the query of the address is hidden when the server quotes it", async () => {
  const { origin } = await serve(({ url }) => new Response(`Cannot POST ${url.search}`, { status: 404 }));
  const [{ error }] = await inspectMcp({ s: httpMcp({ url: `${origin}/mcp?v=2&apiKey=a-key-in-the-address` }) });
  expect(error).toContain("HTTP 404: Cannot POST ?v=2&apiKey=[apiKey]");
});

test("a server's status is recorded again after a rewind has dropped it, and not otherwise", async () => {
  const { turn, session } = drive({ mcps: { s: httpMcp({ url: (await mcpDouble()).url }) } });
  await session.rewind((await turn()).id);
  expect(mcpStatus((await turn()).history)).toMatchObject([{ status: "ok" }]);
  expect((await turn()).history.filter(({ payload }) => payload.type === "mcp_initialization")).toHaveLength(1);
});
