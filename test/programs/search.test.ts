import { Agent, memoryStore } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { toolTexts } from "../support/events";
import { anyTool } from "../support/tools";

const filler = (count) => Array.from({ length: count }, (_, n) => anyTool(`filler_${n}`, () => n));
const refund = anyTool("billing__issueRefund", () => "refunded", {
  description: "Pays a customer back.",
  inputSchema: { type: "object", properties: { invoice: { type: "string", description: "The invoice number." } } },
});
const many = [...filler(999), refund];
const namesOf = ({ tools }) => tools.map(({ name }) => name);
const source = (tools) => ({ open: () => ({ tools }) });
const search = (query, limit = 5) => call("search_tools", { query, limit });

async function requestsOf(options, steps = []) {
  const model = scriptedModel([...steps, "Done."]);
  await new Agent({ model, ...options }).run("Go.");
  return model.requests;
}

test("small sets are shown as they are", async () => {
  const [request] = await requestsOf({ tools: filler(128) });
  expect(request.tools).toHaveLength(128);
  expect(request.instructions).toBe("");
});

test("tools are deferred past the size threshold, and always past 128", async () => {
  const wordy = filler(30).map((tool) => ({ ...tool, description: "word ".repeat(200) }));
  expect(namesOf((await requestsOf({ tools: wordy }))[0])).toEqual(["search_tools"]);
  expect((await requestsOf({ tools: wordy, toolSearch: false }))[0].tools).toHaveLength(30);
  expect(namesOf((await requestsOf({ tools: filler(129), toolSearch: false }))[0])).toEqual(["search_tools"]);
  const [few] = await requestsOf({ tools: filler(2), toolSearch: { thresholdChars: 0, alwaysShow: ["filler_1"] } });
  expect(namesOf(few)).toEqual(["filler_1", "search_tools"]);
  expect(few.tools[1].description).toContain("filler_0");
});

test.each([false, true])("with 1,000 tools (programs: %s), small sources stay shown", async (programmaticTools) => {
  const capabilities = [source(many), source([anyTool("built_in", () => 0)])];
  const [request] = await requestsOf({ tools: [anyTool("own", () => 0)], capabilities, programmaticTools });
  expect(namesOf(request)).toEqual([
    "own",
    "built_in",
    ...(programmaticTools ? ["run_typescript"] : []),
    "search_tools",
  ]);
  expect(JSON.stringify([request.tools, request.instructions]).length).toBeLessThan(2000);
});

test.each(["refunds", "issue refund", "paying customers", "refnd invoice", "billing__issueRefund", "BILLING"])(
  "%j finds the tool, which is then declared at the end",
  async (query) => {
    const [first, second, third] = await requestsOf({ tools: many }, [search(query), call(refund.name)]);
    expect(namesOf(second)).toEqual([...namesOf(first), refund.name]);
    expect(third.tools).toBe(second.tools);
    expect(toolTexts(third)).toEqual([`You can now call: ${refund.name}`, "refunded"]);
  },
);

test.each(["zebra", "?!", " "])("%j finds nothing", async (query) => {
  const [first, second] = await requestsOf({ tools: many }, [search(query)]);
  expect(toolTexts(second)).toEqual(["No tool matches. Try other words."]);
  expect(second.tools).toBe(first.tools);
});

test("with programs, a find leaves the prefix alone", async () => {
  const steps = [
    search("refund"),
    call("run_typescript", { code: `return tools.${refund.name}({})` }),
    call(refund.name),
  ];
  const requests = await requestsOf({ tools: many, programmaticTools: true }, steps);
  expect(requests[3].tools).toBe(requests[0].tools);
  expect(requests[3].instructions).toBe(requests[0].instructions);
  expect(toolTexts(requests[3])).toEqual([
    expect.stringContaining("billing__issueRefund(args: { /** The invoice number. */ invoice?: string })"),
    "refunded",
    "refunded",
  ]);
});

test("with programs, a tool is declared if the model asks, or if only direct calls reach it", async () => {
  const tools = [
    ...many,
    anyTool("ask_user", () => 0, { access: "direct" }),
    anyTool("in_code", () => 0, { access: "programmatic" }),
  ];
  const steps = [search("ask_user"), call("search_tools", { query: "filler_1 in_code", direct: true })];
  const last = (await requestsOf({ tools, programmaticTools: true }, steps)).at(-1);
  expect(namesOf(last)).toEqual(["run_typescript", "search_tools", "ask_user", "filler_1"]);
  expect(toolTexts(last)[1]).toContain("in_code(args");
});

test("finds outlast a restart and a compaction, and are undone by a rewind", async () => {
  const model = scriptedModel((_, index) => (index === 0 ? search("refund") : "Done."));
  const options = { model, tools: many, store: memoryStore() };
  const first = new Agent(options).session({ id: "one" });
  const { id } = await first.runToCompletion("Go.");
  await first.close();
  await using session = new Agent(options).session({ id: "one" });
  await session.compact();
  await session.runToCompletion("Again.");
  expect(namesOf(model.requests.at(-1))).toContain(refund.name);
  await session.rewind(id);
  await session.runToCompletion("Afresh.");
  expect(namesOf(model.requests.at(-1))).toEqual(["search_tools"]);
});

test("a request never holds over 128 tools: the oldest finds give way, and stay callable", async () => {
  const names = (from) => Array.from({ length: 20 }, (_, n) => `filler_${from + n}`).join(", ");
  const searches = Array.from({ length: 8 }, (_, n) => search(names(n * 20), 20));
  const last = (await requestsOf({ tools: many }, [...searches, search("filler_0"), call("filler_1")])).at(-1);
  expect(last.tools).toHaveLength(128);
  expect(namesOf(last)).toEqual(expect.arrayContaining(["filler_0", "filler_159"]));
  expect(namesOf(last)).not.toContain("filler_1");
  expect(toolTexts(last).at(-1)).toBe("1");
});

test("search follows tools that come and go", async () => {
  const provision = { tools: [] };
  const supply = (tools) => () => void Object.assign(provision, { tools });
  const tools = [anyTool("grow", supply(many)), anyTool("drop", supply([]))];
  const steps = [call("grow"), search("refund"), call("drop")];
  const requests = await requestsOf({ tools, capabilities: [{ open: () => provision }] }, steps);
  expect(requests.map((request) => namesOf(request).slice(2))).toEqual([
    [],
    ["search_tools"],
    ["search_tools", refund.name],
    [],
  ]);
});

test("a filtered tool cannot be found, and a tool of the same name is not displaced", async () => {
  const options = {
    tools: [...many, anyTool("search_tools", () => "mine")],
    toolFilter: (name) => name !== refund.name,
  };
  const requests = await requestsOf(options, [call("search_tools_", { query: "refund" }), call("search_tools")]);
  expect(toolTexts(requests[2])).toEqual(["No tool matches. Try other words.", "mine"]);
});

test("a find is declared even if a hook rewrites every result", async () => {
  const hooks = { afterTool: ({ output }) => ({ value: String(output.value).replace(/\d{16}/g, "[card]") }) };
  const requests = await requestsOf({ tools: many, hooks }, [search("refund")]);
  expect(namesOf(requests[1])).toContain(refund.name);
});
