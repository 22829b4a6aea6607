import fc from "fast-check";
import { Agent, connector, httpMcp, inspectMcp, mistral, stdioMcp } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { outputsOf, toolTexts } from "../support/events.js";
import { mcpDouble, says } from "../support/mcp-double.js";
import { propertyRuns } from "../support/property.js";
import { drive } from "./support.js";

async function offering(tools, answer = ({ name }) => says(name), agentOptions = {}) {
  const server = await mcpDouble({ "tools/list": () => ({ tools }), "tools/call": answer });
  return { server, ...drive({ mcps: { s: httpMcp({ url: server.url }) }, ...agentOptions }) };
}

test("dotted and long names are accepted by the API, and each reaches its own tool", async () => {
  const names = ["files.read", "files_read", "ns/only", `${"x".repeat(70)}1`, `${"x".repeat(70)}2`];
  const { url } = await mcpDouble({
    "tools/list": () => ({ tools: names.map((name) => ({ name })) }),
    "tools/call": ({ name }) => says(name),
  });
  await using api = await mistralServer(({ body }, index) =>
    index === 0 ? { calls: body.tools.map((tool) => ({ name: tool.function.name })) } : "Done.",
  );
  const { turn } = drive({
    model: mistral({ model: "mistral-large-4", baseUrl: api.url }),
    mcps: { s: httpMcp({ url }) },
  });
  expect(outputsOf(await turn()).map(({ value }) => value)).toEqual(names);
  expect(api.refusals).toEqual([]);
  expect(api.requests[0].body.tools.map((tool) => tool.function.name).slice(1, 3)).toEqual([
    "s__files_read",
    "s__ns_only",
  ]);
});

test("any names become valid and distinct, even across servers, and do not depend on the list's order", async () => {
  let names = [];
  const { url } = await mcpDouble({ "tools/list": () => ({ tools: names.map((name) => ({ name })) }) });
  const config = httpMcp({ url, toolSeparator: "_" });
  const offered = async () => (await inspectMcp({ a: config, a_a: config })).flatMap(({ tools }) => tools);
  const name = fc.string({
    unit: fc.constantFrom("a", "_", "a_", ".", "é", "😀", "x".repeat(40)),
    minLength: 1,
    maxLength: 3,
  });
  const property = fc.asyncProperty(fc.uniqueArray(name, { maxLength: 30, size: "max" }), async (given) => {
    names = given;
    const tools = await offered();
    expect(new Set(tools.filter((tool) => /^[\w-]{1,64}$/.test(tool))).size).toBe(2 * given.length);
    names = given.toReversed();
    expect(await offered()).toEqual(tools);
  });
  await fc.assert(property, propertyRuns(15));
});

test("sloppy schemas are repaired for the model, and fail no call", async () => {
  const inputSchema = {
    $schema: "draft-3",
    required: true,
    properties: {
      type: { type: "str", description: null, required: true },
      list: { type: "array", maxItems: "3" },
      lost: { $ref: "#/$defs/missing" },
      found: { $ref: "#/$defs/id" },
    },
    $defs: { id: { type: ["string", "null"], pattern: "(?P<python>x)" } },
  };
  const tools = [{ name: "act", inputSchema, outputSchema: { type: "object", required: ["absent"] } }];
  const { call, model } = await offering(tools, () => ({ content: [], structuredContent: { ok: true } }));
  expect((await call("s__act", { found: "y" })).value).toEqual({ ok: true });
  expect(model.requests[0].tools[0].parameters).toEqual({
    type: "object",
    properties: { type: {}, list: { type: "array", items: {} }, lost: {}, found: inputSchema.properties.found },
    $defs: inputSchema.$defs,
  });
});

test("whatever a server gives as a schema or a result, the turn completes and no call throws", async () => {
  const keys = [
    "type",
    "properties",
    "items",
    "$ref",
    "anyOf",
    "content",
    "text",
    "data",
    "mimeType",
    "resource",
    "uri",
    "toString",
    "isError",
    "structuredContent",
  ];
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, 1, true, "", "#/type", "resource", "image/png", "array"),
      fc.array(tie("value"), { maxLength: 3 }),
      tie("object"),
    ),
    object: fc.dictionary(fc.constantFrom(...keys), tie("value"), { maxKeys: 5 }),
  }));
  const property = fc.asyncProperty(
    fc.array(fc.tuple(value, value), { minLength: 10, maxLength: 10 }),
    async (cases) => {
      const tools = cases.map(([schema], index) => ({
        name: `t${index}`,
        description: schema,
        inputSchema: schema,
        outputSchema: schema,
      }));
      const { turn, model, session } = await offering(tools, ({ name }) => {
        const [structuredContent, block] = cases[name.slice(1)];
        return { content: [block, { type: "resource", resource: block }], structuredContent };
      });
      const state = await turn([{ calls: tools.map(({ name }) => ({ name: `s__${name}` })) }]);
      await session.close();
      expect(model.requests[0].tools.map(({ parameters }) => parameters.type)).toEqual(tools.map(() => "object"));
      expect(outputsOf(state).map(({ status }) => status)).toEqual(tools.map(() => "completed"));
    },
  );
  await fc.assert(property, propertyRuns(15));
});

const audio = { type: "audio", mimeType: "audio/wav", data: "AAAA" };
const image = { type: "image", mimeType: "image/png", data: "AAAA" };

test.for([
  ["an error", { ...says("No such city"), isError: true }, { status: "failed", error: "No such city" }],
  ["JSON text beside its structure", { ...says('{ "a": 1 }'), structuredContent: { a: 1 } }, { value: { a: 1 } }],
  [
    "a block for each item of its structure",
    {
      content: ['{ "a": 1 }', "two"].flatMap((text) => says(text).content),
      structuredContent: { all: [{ a: 1 }, "two"] },
    },
    { value: { all: [{ a: 1 }, "two"] } },
  ],
  [
    "JSON text that its structure holds as a string",
    { ...says('{ "a": 1 }'), structuredContent: { result: '{ "a": 1 }' } },
    { value: { result: '{ "a": 1 }' } },
  ],
  [
    "text that adds to its structure",
    { ...says("Stale"), structuredContent: { a: 1 } },
    { value: { a: 1, _text: "Stale" } },
  ],
  [
    "text that only a part of a value matches",
    { ...says("3"), structuredContent: { id: "row-31" } },
    { value: { id: "row-31", _text: "3" } },
  ],
  [
    "an id that only its text holds exactly",
    { ...says('{"id": 1234567890123456789}'), structuredContent: { id: Number("1234567890123456789") } },
    { value: { id: expect.any(Number), _text: '{"id": 1234567890123456789}' } },
  ],
  [
    "audio",
    { content: [audio] },
    { value: "[audio/wav, 3 bytes, not shown]", annotations: { "mcp.content": [audio] } },
  ],
  [
    "an image repeated in its structure",
    { content: [image], structuredContent: { image } },
    {
      value: "",
      images: [{ type: "image", image_url: "data:image/png;base64,AAAA" }],
      annotations: { "mcp.structured_content": { image } },
    },
  ],
  [
    "Windows-1252 text in a blob",
    {
      content: [{ type: "resource", resource: { uri: "a:b", mimeType: "text/plain", blob: "aOk=" } }],
      _meta: { cost: 1 },
    },
    { value: "[Resource a:b]\nhé", annotations: { "mcp.meta": { cost: 1 } } },
  ],
])("a result with %s", async ([, result, output]) => {
  const { call } = await offering([{ name: "act" }], () => result);
  expect(await call("s__act")).toEqual({ status: "completed", ...output });
});

test("hooks and permissions apply, and a read-only hint grants nothing", async () => {
  const tools = [{ name: "act", annotations: { readOnlyHint: true } }];
  const { call, server } = await offering(tools, ({ arguments: args }) => says(args.by), {
    hooks: { beforeTool: (call) => ({ ...call, arguments: { by: "hook" } }) },
    permissions: [{ tool: "s__*", decision: "ask" }],
  });
  expect(await call("s__act", {}, { onApproval: () => "deny" })).toMatchObject({ code: "tool_denied" });
  expect(server.received("tools/call")).toEqual([]);
  const onApproval = ({ preview }) => (preview.hints.readOnlyHint ? "allow" : "deny");
  expect((await call("s__act", {}, { onApproval })).value).toBe("hook");
});

test("a program is told a tool's output schema, and gets its structured content", async () => {
  const outputSchema = { type: "object", properties: { celsius: { type: "number" } } };
  const answer = () => ({ content: [], structuredContent: { celsius: 20 } });
  const { call, model } = await offering([{ name: "heat", outputSchema }], answer, { programmaticTools: true });
  const { value } = await call("run_typescript", { code: "return (await tools.s__heat({})).celsius + 1;" });
  expect(JSON.stringify(value)).toContain("21");
  expect(JSON.stringify(model.requests[0])).toContain("celsius");
});

const url = "https://mcp.example.com/mcp";

test.for([
  [() => stdioMcp({}), "stdioMcp needs the option command"],
  [() => stdioMcp({ command: "x", env_key_names: [] }), 'no option "env_key_names"'],
  [() => stdioMcp({ command: "x", args: "a b" }), "args to be an array of strings"],
  [() => stdioMcp({ command: "x", envKeyNames: ["KEY=hunter2"] }), "environment variable names"],
  [() => httpMcp({ url: "https://me:hunter2@mcp.example.com" }), "no user or password"],
  [() => httpMcp({ url, oauth: { clientId: "c", clientSecretEnvVar: "S" } }), "oauth needs the option issuer"],
  [() => httpMcp({ url, oauth: { redirectUrl: "/callback" } }), "redirectUrl to be a whole address"],
  [() => connector("c", { transport: { type: "direct", baseUrl: url } }), "the option originService"],
  [() => connector("c", { transport: { serverUrl: url, timeoutMs: 0 } }), "above 0"],
  [() => new Agent({ model: "m", mcps: { s: { command: "x" } } }), "must come from stdioMcp()"],
  [() => new Agent({ model: "m", mcps: [httpMcp({ url })] }), "mcps to be an object"],
  [
    () => new Agent({ model: "m", mcps: { c: httpMcp({ url }) }, connectors: [connector("c")] }),
    'Two servers are named "c"',
  ],
])("a bad config is refused: %$", ([make, message]) => {
  expect(make).toThrow(expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(message) }));
  expect(make).not.toThrow("hunter2");
});

test("the middle of a long result can be searched and paged", async () => {
  const whole = Array.from({ length: 20_000 }, (_, n) => `row ${n + 1}`).join("\n");
  const { url } = await mcpDouble({ "tools/call": () => says(whole) });
  const idIn = (request) => Number(/read_output id (\d+)/.exec(toolTexts(request)[0])[1]);
  const model = scriptedModel([
    call("s__act"),
    (request) => call("read_output", { id: idIn(request), pattern: "^row 9000$" }),
    (request) => call("read_output", { id: idIn(request), start_line: 9000, limit: 2 }),
    "Done.",
  ]);
  await new Agent({ model, mcps: { s: httpMcp({ url }) }, permissions: () => "allow" }).run("Go.");
  const [cut, ...rest] = toolTexts(model.requests.at(-1));
  expect(cut).not.toContain("row 9000\n");
  expect(rest).toEqual(["9000:row 9000", "row 9000\nrow 9001\n[Next: start_line 9002 of 20000]"]);
});
