import { type } from "arktype";
import fc from "fast-check";
import * as v from "valibot";
import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { runCall } from "../support/tool-calls";
import { anyTool, failureOf } from "../support/tools";

/** What the tool got, or else what the model was told. */
async function outcome(inputSchema, args) {
  const execute = vi.fn();
  const { text } = await runCall({ tools: [anyTool("t", execute, { inputSchema })] }, "t", args);
  return execute.mock.calls[0]?.[0] ?? text;
}

const READ = z.object({
  file_path: z.string(),
  limit: z.number().int().optional(),
  all: z.boolean().optional(),
  tags: z.array(z.string()).optional(),
  note: z.string().nullable().optional(),
  mode: z.enum(["fast", "slow"]).optional(),
  edits: z.array(z.object({ line: z.number(), text: z.string().optional() })).optional(),
});

describe.each([
  ["zod", READ],
  ["JSON Schema", z.toJSONSchema(READ, { io: "input" })],
])("with %s", (_, schema) => {
  test.each([
    [{ limit: null, note: null, other: null }, { note: null }],
    [
      { limit: "12", all: "True", note: "12" },
      { limit: 12, all: true, note: "12" },
    ],
    [
      { tags: '["a","b"]', mode: "FAST" },
      { tags: ["a", "b"], mode: "fast" },
    ],
    [
      { tags: "a", edits: { line: 1 } },
      { tags: ["a"], edits: [{ line: 1 }] },
    ],
    [{ edits: '[{"line":"3","text":null}]' }, { edits: [{ line: 3 }] }],
  ])("%j is repaired", async (given, expected) => {
    expect(await outcome(schema, { file_path: "a", ...given })).toEqual({ file_path: "a", ...expected });
  });

  test.each([{ path: "a" }, { filePath: "a" }, { path: "a", file_path: "a" }])("%j names the file", async (given) => {
    expect(await outcome(schema, given)).toEqual({ file_path: "a" });
  });

  test.each([
    [{ start_line: 2130 }, 'no "start_line"'],
    [{ edits: [{ line: 1, dry_run: true }] }, 'no "edits.0.dry_run"'],
    [{ path: "b" }, 'no "path"'],
    [{ tags: "a, b" }, "tags"],
    [{ limit: "" }, "limit"],
    [{ limit: "9007199254740993" }, "limit"],
  ])("%j is refused, with the expected shape", async (given, problem) => {
    const told = await outcome(schema, { file_path: "a", ...given });
    expect(told).toContain(problem);
    expect(told).toContain("Expected: { file_path: string; limit?: number;");
  });
});

test.each([
  z.looseObject({ a: z.string() }),
  v.looseObject({ a: v.string() }),
  z.record(z.string(), z.string()),
  { type: "object", properties: {} },
  { type: "object", properties: { a: { type: "string" } }, additionalProperties: true },
])("a schema that takes other arguments gets them: %#", async (schema) => {
  expect(await outcome(schema, { a: "1", b: "2" })).toEqual({ a: "1", b: "2" });
});

test("an argument of another member of a union is not dropped", async () => {
  const step = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("copy"), to: z.string() }),
    z.object({ kind: z.literal("remove"), keep: z.number() }),
  ]);
  expect(await outcome(z.object({ step }), { step: { kind: "remove", keep: "2" } })).toEqual({
    step: { kind: "remove", keep: 2 },
  });
  expect(await outcome(z.object({ step }), { step: { kind: "remove", keep: 2, to: "x" } })).toContain('no "step.to"');
});

describe("a union without a tag", () => {
  const [A, B] = [z.object({ a: z.string() }), z.object({ b: z.string() })];
  const both = { a: "1", b: "2" };

  test.each([
    ["zod", z.union([A, B])],
    ["zod, with the shorter member first", z.union([A, A.extend(B.shape)])],
    ["zod, transformed", z.union([A, B]).transform((args) => ({ args }))],
    ["Valibot", v.union([v.object({ a: v.string() }), v.object({ b: v.string() })])],
  ])("refuses an argument that it would drop: %s", async (_, schema) => {
    expect(await outcome(schema, both)).toMatch(/t would ignore "b".*\nExpected: /);
  });

  test("names such an argument at any depth", async () => {
    const schema = z.object({ steps: z.array(z.union([A, B])) });
    expect(await outcome(schema, { steps: [{ b: "2" }, both] })).toContain('would ignore "steps.1.b" beside');
  });

  test.each([
    [z.union([A, B]), { b: "2" }, { b: "2" }],
    [z.union([A.extend(B.shape), A]), both, both],
    [z.union([A.extend(B.shape), A]).transform((args) => ({ args })), both, { args: both }],
    [z.union([A.extend({ b: z.string().default("2") }), B]), both, both],
    [type({ a: "string" }).or({ b: "string" }), both, both],
  ])("runs when the tool gets every argument: %#", async (schema, given, expected) => {
    expect(await outcome(schema, given)).toEqual(expected);
  });
});

test("arguments that fit are never changed", async () => {
  const text = fc.constantFrom("1", "true", "null", "[]", '{"a":1}', "A", "");
  const either = z.union([z.string(), z.number(), z.array(z.string()), z.null()]);
  const schema = z.object({ text: z.string(), either, any: z.unknown(), map: z.record(z.string(), either) });
  const eitherValue = fc.oneof(text, fc.integer(), fc.array(text), fc.constant(null));
  const args = fc.record({
    text,
    either: eitherValue,
    any: fc.oneof(text, fc.constant({ a: null })),
    map: fc.dictionary(text, eitherValue),
  });
  await fc.assert(
    fc.asyncProperty(args, async (given) => void expect(await outcome(schema, given)).toEqual(given)),
    propertyRuns(),
  );
});

test.each([
  ["zod", z.object({ on: z.array(z.date()) })],
  ["zod, coerced", z.object({ on: z.array(z.coerce.date()) })],
  ["Valibot", v.object({ on: v.array(v.date()) })],
  ["ArkType", type({ on: "Date[]" })],
])("dates work with %s", async (_, inputSchema) => {
  const on = ["2030-01-31", "2030-01-31T09:00:00+01:00"];
  expect(await outcome(inputSchema, { on })).toEqual({ on: on.map((text) => new Date(text)) });
  expect(await outcome(inputSchema, { on: ["soon"] })).toMatch(/on\.0: .*such as "2030-01-31".*on: string\[\]/s);
});

test.each([
  ["zod", z.object({ when: z.union([z.object({ on: z.date() }), z.object({ days: z.number() })]) })],
  ["Valibot", v.object({ when: v.union([v.object({ on: v.date() }), v.object({ days: v.number() })]) })],
  ["ArkType", type({ when: type({ on: "Date" }).or({ days: "number" }) })],
  ["ArkType, beside null", type({ when: { on: "Date | null" } })],
])("a date in a union works with %s", async (_, inputSchema) => {
  expect(await outcome(inputSchema, { when: { on: "2030-01-31" } })).toEqual({ when: { on: new Date("2030-01-31") } });
});

test.each([
  [z.object({ on: z.iso.date() }), '"2030-01-31")'],
  [z.object({ on: z.iso.datetime() }), '"2030-01-31T09:00:00Z")'],
  [{ type: "object", properties: { on: { type: "string", format: "date" } } }, '"2030-01-31")'],
])("a date in the wrong format gets an example of the right one (%#)", async (inputSchema, example) => {
  expect(await outcome(inputSchema, { on: "31/01/2030" })).toContain(`(such as ${example}`);
});

test.each([
  [{ type: "string", nullable: true }, null, 1],
  [{ type: "string", enum: ["a"], nullable: true }, null, "b"],
  [{ type: "string", pattern: "^[a-z\\_]+\\-[\\w-.]+\\.\\d$" }, "a_-b-c.1", "a_-b-cx1"],
  [{ type: "number", minimum: 0, exclusiveMinimum: true }, 0.5, 0],
  [{ type: "number", maximum: 1, exclusiveMaximum: false }, 1, 2],
  [{ type: "object", required: true }, {}, undefined],
])("the JSON Schema %j takes %j and refuses %j", async (field, good, bad) => {
  const inputSchema = { type: "object", properties: { field } };
  expect(await outcome(inputSchema, { field: good })).toEqual({ field: good });
  expect(await outcome(inputSchema, { field: bad })).toMatch(/Invalid arguments: .*field/);
});

test.each(["null", "None", '"[1]"'])("%s is not taken for a list's only item", async (tags) => {
  expect(await outcome(READ, { file_path: "a", tags })).toContain("Invalid arguments: tags");
});

test("a schema that JSON cannot express names its field", async () => {
  const tools = [anyTool("t", () => 1, { inputSchema: z.object({ page: z.object({ ids: z.set(z.string()) }) }) })];
  const error = await failureOf(new Agent({ model: scriptedModel(["Hi."]), tools }).run("Go."));
  expect(error.message).toMatch(/tool "t".*field "page.ids" is of the type set.*Use a string/);
});

const withField = (type) => ({ type: "object", properties: { id: { type } } });

test.each([
  [v.object({ id: v.bigint() }), /id: .*JSON cannot hold a bigint.*must take a string/],
  [v.object({ id: v.set(v.string()) }), /id: .*JSON cannot hold a Set.*must take a string/],
  [type({ id: "bigint" }), /id: .*JSON cannot hold a bigint.*must take a string/],
  [type({ id: "Map" }), /id: .*JSON cannot hold a Map.*must take a string/],
  [withField("date"), /id: .*"date" is not a JSON Schema type.*use { type: "string", format: "date" }/],
  [withField("datetime"), /format: "date-time"/],
  [withField("int"), /"int" is not a JSON Schema type.*one of string, number, integer/],
])("a field that no value can fit says how to change the schema: %#", async (inputSchema, message) => {
  expect(await outcome(inputSchema, { id: "1" })).toMatch(message);
});

test.each(["edit", "functions.search_replace", "SearchReplace"])(
  "hooks and rules see a call of %s repaired",
  async (name) => {
    const edit = anyTool("search_replace", () => "edited", {
      inputSchema: z.object({ path: z.string(), old: z.string() }),
      aliases: ["edit"],
      repairArguments: ({ old_string, ...rest }) => ({ old: old_string, ...rest }),
    });
    const beforeTool = vi.fn();
    const permissions = [{ tool: "search_replace", arguments: { path: "*.pem" }, decision: "deny" }];
    const { code } = await runCall({ tools: [edit], hooks: { beforeTool }, permissions }, name, {
      file_path: "a.pem",
      old_string: "x",
    });
    expect(code).toBe("tool_denied");
    expect(beforeTool.mock.calls[0][0]).toMatchObject({
      name: "search_replace",
      arguments: { path: "a.pem", old: "x" },
    });
  },
);

describe("a model that repeats itself", () => {
  const run = (next, execute, limits = {}) => {
    const model = scriptedModel((_, step) => next(step));
    return { model, answer: new Agent({ model, tools: [anyTool("check", execute)], limits }).run("Go.") };
  };

  test.each([1, 3, 10])("in circles of %i steps is told, and then stopped", async (length) => {
    const { model, answer } = run(
      (step) => call("check", { at: step % length }),
      () => "same",
    );
    expect(await failureOf(answer)).toMatchObject({ code: "no_progress", message: /limits\.maxRepeats/ });
    expect(model.requests).toHaveLength(30 + length);
    expect(toolTexts(model.requests[length + 2]).at(-1)).toBe("same");
    expect(toolTexts(model.requests[length + 3]).at(-1)).toMatch(/^same\n\nYour last 3 steps repeated/);
  });

  test("goes on while results change", async () => {
    let checks = 0;
    const { answer } = run(
      (step) => (step < 60 ? call("check") : "Done."),
      () => `${Math.floor(checks++ / 10)}0%`,
    );
    expect((await answer).text).toBe("Done.");
  });

  test("goes on while it waits between checks", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const wait = () => void vi.setSystemTime(Date.now() + 5000);
    const { model, answer } = run((step) => (step < 60 ? call("check") : "Done."), wait);
    expect((await answer.finally(() => vi.useRealTimers())).text).toBe("Done.");
    expect(toolTexts(model.requests.at(-1)).join()).not.toContain("repeated");
  });
});
