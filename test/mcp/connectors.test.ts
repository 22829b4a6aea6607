import { existsSync } from "node:fs";
import { join } from "node:path";
import { Mistral } from "@mistralai/mistralai";
import { checkpoints, connector, Harness, inspectMcp } from "vibe-sdk";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { json, says, serve } from "../support/mcp-double.js";
import { scratch } from "../support/scratch.js";
import { drive } from "./support.js";

beforeEach(() => void vi.stubEnv("MISTRAL_API_KEY", "a-key-for-the-double"));
afterEach(() => void vi.unstubAllEnvs());

const toolsNamed = (count) =>
  Array.from({ length: count }, (_, n) => ({ name: `t${n}`, inputSchema: { type: "object" } }));

function restDouble(tools, answer = () => json(says("found"))) {
  return serve(({ method, url }) => {
    const [page, size] = ["page", "page_size"].map((name) => Number(url.searchParams.get(name)));
    return method === "GET" ? json(tools.slice((page - 1) * size, page * size)) : answer();
  });
}

test("the SDK transport calls a connector with its key and credentials", async () => {
  vi.stubEnv("OTHER_KEY", "another-key");
  const { origin, requests } = await restDouble(toolsNamed(1));
  const transport = { serverUrl: `${origin}/v1`, apiKeyEnvVar: "OTHER_KEY" };
  const { call } = drive({
    harness: new Harness({ connectors: [connector("deep wiki", { credentialsName: "work", transport })] }),
  });
  expect((await call("deep_wiki__t0", { q: 1 })).value).toBe("found");
  expect(requests.at(-1).url.href).toBe(`${origin}/v1/connectors/deep%20wiki/tools/t0/call?credentials_name=work`);
  expect(requests.at(-1)).toMatchObject({
    body: { arguments: { q: 1 } },
    headers: { authorization: "Bearer another-key" },
  });
  expect(requests[0].url.searchParams.get("credentials_name")).toBe("work");
});

test("undo scans nothing around a connector's call", async () => {
  const { origin } = await restDouble(toolsNamed(1));
  const folder = join(scratch(), "copies");
  const mcps = { c: connector("c", { transport: { serverUrl: origin } }) };
  const { call } = drive({ mcps, capabilities: [checkpoints({ root: scratch(), folder })] });
  expect([(await call("c__t0")).value, existsSync(folder)]).toEqual(["found", false]);
});

test.for([undefined, "my work"])(
  "the requests are those of Mistral's own client, with credentials %s",
  async (credentialsName) => {
    const { origin, requests } = await restDouble(toolsNamed(1));
    const target = { connectorIdOrName: "a b/é", credentialsName };
    const { connectors } = new Mistral({ apiKey: process.env.MISTRAL_API_KEY, serverURL: origin }).beta;
    await connectors.listTools(target);
    await connectors.callTool({ ...target, toolName: "t0", connectorCallToolRequest: { arguments: { q: [1] } } });
    const { call } = drive({ mcps: { c: connector("a b/é", { credentialsName, transport: { serverUrl: origin } }) } });
    await call("c__t0", { q: [1] });

    const seen = requests.map(({ method, url, body, headers }) => ({
      method,
      path: url.pathname,
      query: Object.fromEntries(url.searchParams),
      body,
      headers: [headers.authorization, headers.accept, headers["content-type"]],
    }));
    expect(seen.slice(2)).toEqual(seen.slice(0, 2));
  },
);

test("the SDK transport reads every page, and stops if pages repeat", async () => {
  const servers = [
    await restDouble(toolsNamed(250)),
    await restDouble(toolsNamed(200)),
    await serve(() => json(toolsNamed(100))),
  ];
  const mcps = Object.fromEntries(
    servers.map(({ origin }, n) => [`c${n}`, connector("c", { transport: { serverUrl: origin } })]),
  );
  expect((await inspectMcp(mcps)).map(({ tools }) => tools.length)).toEqual([250, 200, 100]);
});

test.for([
  [() => json({ ...says("Denied"), metadata: { mcp_meta: { isError: true } } }), { status: "failed", error: "Denied" }],
  [() => json({ content: [], metadata: { mcp_meta: { structuredContent: { a: 1 } } } }), { value: { a: 1 } }],
  [() => json({ content: [{ type: "image", mimeType: "image/png", data: "AAAA" }] }), { images: [{ type: "image" }] }],
  [() => json({ detail: "Busy" }, 503), { error: expect.stringMatching(/503.*Busy/s) }],
])("the SDK transport maps a reply and never repeats a call: %$", async ([answer, output]) => {
  const { origin, requests } = await restDouble(toolsNamed(1), answer);
  const { call } = drive({ mcps: { c: connector("id", { transport: { serverUrl: origin } }) } });
  expect(await call("c__t0")).toMatchObject(output);
  expect(requests.filter(({ method }) => method === "POST")).toHaveLength(1);
});

test("a missing key and a slow service are reported", async () => {
  const { origin: serverUrl } = await serve(() => undefined);
  const statuses = await inspectMcp({
    keyless: connector("c", { transport: { serverUrl, apiKeyEnvVar: "NEVER_SET" } }),
    slow: connector("c", { transport: { serverUrl, timeoutMs: 50 } }),
  });
  expect(statuses.map(({ error }) => error)).toEqual([
    "the environment variable NEVER_SET is not set",
    "it did not answer within 50 ms",
  ]);
});

const direct = (baseUrl, more = {}) => ({ type: "direct", baseUrl, originService: "billing", ...more });

test("the direct transport speaks bare JSON-RPC, reads every page and sends no key", async () => {
  vi.stubEnv("TENANT", "acme");
  const [first, second] = toolsNamed(2);
  const { origin, requests } = await serve(({ body: { id, method, params } }) => {
    const page = params.cursor ? { tools: [second] } : { tools: [first], nextCursor: "next" };
    return json({ jsonrpc: "2.0", id, result: method === "tools/list" ? page : says("found") });
  });
  const transport = direct(`${origin}/base/`, { scopedHeaders: { "x-tenant-id": "{{TENANT}}" } });
  const { call } = drive({ mcps: { c: connector("a/b", { credentialsName: "work", transport }) } });
  expect((await call("c__t1", { q: 1 })).value).toBe("found");
  expect(requests.map(({ body }) => body)).toEqual([
    { jsonrpc: "2.0", id: 1, method: "tools/list", params: {} },
    { jsonrpc: "2.0", id: 2, method: "tools/list", params: { cursor: "next" } },
    { jsonrpc: "2.0", id: 3, method: "tools/call", params: { name: "t1", arguments: { q: 1 } } },
  ]);
  const { url, headers } = requests.at(-1);
  expect(url.pathname).toBe("/base/connectors-gateway/a%2Fb/mcp");
  expect(headers).toMatchObject({
    "x-internal-service": "billing",
    "x-credentials-name": "work",
    "x-tenant-id": "acme",
  });
  expect(headers.authorization).toBeUndefined();
});

test("a connector that drops a call says that it may have run, and serves the next", async () => {
  const { origin, requests } = await serve(({ body: { method, params } }, response) => {
    if (params.arguments?.drop) return void response.destroy();
    return json({ result: method === "tools/list" ? { tools: toolsNamed(1) } : says("found") });
  });
  const { call } = drive({ mcps: { c: connector("c", { transport: direct(origin) }) } });
  expect((await call("c__t0", { drop: true })).error).toContain("may have run");
  expect((await call("c__t0")).value).toBe("found");
  expect(requests.filter(({ body }) => body.method === "tools/call")).toHaveLength(2);
});

test("the direct transport reports each bad reply, and follows no redirect", async () => {
  const other = await serve(() => json({}));
  const replies = {
    error: json({ error: { code: 1, message: "No such connector" } }),
    list: json([]),
    empty: json({ result: {} }),
    away: new Response("Moved", { status: 307, headers: { location: other.origin } }),
  };
  const { origin } = await serve(({ url }) => replies[url.pathname.slice(1)]);
  const transport = direct(origin, { mcpPathTemplate: "{{connector_id}}" });
  const statuses = await inspectMcp(
    Object.fromEntries(Object.keys(replies).map((id) => [id, connector(id, { transport })])),
  );
  expect(statuses.map(({ error }) => error)).toEqual([
    "No such connector",
    "its reply is not JSON-RPC",
    "its reply has no list of tools",
    "HTTP 307: Moved",
  ]);
  expect(other.requests).toEqual([]);
});
