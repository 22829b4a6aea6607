import { transformSync } from "esbuild";
import fc from "fast-check";
import { Agent } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { propertyRuns } from "../support/property";
import { anyTool } from "../support/tools";

/** The members of `tools`, as the model is shown them. */
async function declared(options) {
  const model = scriptedModel(["Done."]);
  const tools = [anyTool("f", () => 0, options)];
  await new Agent({ model, tools, programmaticTools: true, toolSearch: false }).run("Go.");
  return model.requests[0].instructions.match(/tools: \{\n(.*)\n\}$/s)[1];
}

const tree = z.object({
  get children() {
    return z.array(tree);
  },
});

test.each([
  [z.array(z.enum(["a", "b"])), '("a" | "b")[]'],
  [z.object({ n: z.int().nullable(), "a-b": z.literal(1).optional() }), '{ n: number | null; "a-b"?: 1 }'],
  [z.record(z.string(), z.boolean()), "Record<string, boolean>"],
  [z.tuple([z.string(), z.number()]), "[string, number]"],
  [tree, "{ children: unknown[] }"],
  [z.date(), "string"],
  [z.bigint(), "unknown"],
  [{ type: ["string", "null"] }, "string | null"],
  [
    { allOf: [{ $ref: "#/$defs/a" }, { properties: { b: {} } }], $defs: { a: { type: "object" } } },
    "Record<string, unknown> & { b?: unknown }",
  ],
  [{ $ref: "#/missing/too" }, "unknown"],
])("a result of schema %# is typed", async (outputSchema, type) => {
  expect(await declared({ inputSchema: z.object({}), outputSchema })).toBe(`f(): Promise<${type}>;`);
});

test("descriptions are given only for a tool that is not declared as well", async () => {
  const inputSchema = z.object({ id: z.string().describe("Its\nid.") });
  expect(await declared({ inputSchema })).toBe("f(args: { id: string }): Promise<unknown>;");
  expect(await declared({ inputSchema, access: "programmatic" })).toBe(
    "/** Does f. */ f(args: { /** Its id. */ id: string }): Promise<unknown>;",
  );
});

test("references cannot make a declaration explode", async () => {
  const level = (n) => ({
    properties: Object.fromEntries([..."abcdefgh"].map((key) => [key, { $ref: `#/$defs/${n + 1}` }])),
  });
  const outputSchema = { $ref: "#/$defs/0", $defs: { ...Array.from({ length: 30 }, (_, n) => level(n)) } };
  expect((await declared({ outputSchema })).length).toBeLessThan(40_000);
});

test("any schema, however odd, gives valid TypeScript", async () => {
  const text = fc.oneof(fc.string(), fc.constantFrom("*/", "new", "a\nb"));
  const { schema } = fc.letrec((tie) => {
    const child = fc.oneof({ maxDepth: 3, depthIdentifier: "schema" }, fc.jsonValue({ maxDepth: 1 }), tie("schema"));
    const children = fc.array(child, { maxLength: 2 });
    const keywords = {
      type: fc.subarray(["object", "array", "string", "integer", "null", "odd"]),
      description: text,
      enum: fc.array(fc.jsonValue({ maxDepth: 1 }), { maxLength: 2 }),
      properties: fc.dictionary(text, child, { maxKeys: 2 }),
      items: fc.oneof(child, children),
      anyOf: children,
      allOf: children,
      $ref: fc.constantFrom("#", "#/items", "other"),
    };
    return { schema: fc.record(keywords, { requiredKeys: [] }) };
  });
  await fc.assert(
    fc.asyncProperty(schema, text, async (outputSchema, description) => {
      const members = await declared({ outputSchema, description, access: "programmatic" });
      expect(transformSync(`type T = { ${members} }`, { loader: "ts" }).code).toBe("");
    }),
    propertyRuns(60),
  );
});
