/** Gets the JSON Schema of a zod, Valibot or ArkType schema, or of any other Standard Schema that can give one. */
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

const DATE = { type: "string", format: "date-time" };
const ZOD_TYPES_BEYOND_JSON = ["bigint", "symbol", "map", "set", "function", "nan", "custom"];

type ZodNode = { zodSchema: { _zod: { def: { type: string } } }; jsonSchema: object; path: unknown[] };

/**
 * Each library's options for making JSON Schema. They declare a date as a string, which `validate` turns back into a
 * `Date`.
 */
const LIBRARY_OPTIONS: Record<string, Record<string, unknown>> = {
  zod: {
    unrepresentable: "any",
    override({ zodSchema, jsonSchema, path }: ZodNode): void {
      const { type } = zodSchema._zod.def;
      if (type === "date") Object.assign(jsonSchema, DATE);
      if (!ZOD_TYPES_BEYOND_JSON.includes(type)) return;
      const field = path.filter((_, at) => path[at - 1] === "properties").join(".");
      throw new Error(`${field ? `the field "${field}"` : "it"} is of the type ${type}, which JSON cannot hold`);
    },
  },
  arktype: { fallback: { date: ({ base }: { base: object }) => ({ ...base, ...DATE }) } },
  valibot: {
    errorMode: "ignore",
    overrideSchema({ valibotSchema: { type }, jsonSchema }: { valibotSchema: { type: string }; jsonSchema: object }) {
      if (type === "loose_object") return { ...jsonSchema, additionalProperties: true };
      return type === "date" ? { ...jsonSchema, ...DATE } : undefined;
    },
  },
};

export async function jsonSchemaFromLibrary(
  schema: StandardSchemaV1,
  side: "input" | "output",
): Promise<Record<string, unknown>> {
  const { vendor, jsonSchema } = schema["~standard"] as StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>;
  const libraryOptions = LIBRARY_OPTIONS[vendor];
  if (jsonSchema) return jsonSchema[side]({ target: "draft-07", libraryOptions });
  if (vendor !== "valibot") throw new Error(`this ${vendor} schema cannot describe itself (zod needs 4.2, not mini)`);
  // Valibot keeps its converter in a separate package.
  const valibot = await import(/* webpackIgnore: true */ "@valibot/to-json-schema").catch((cause: unknown) => {
    throw new Error("Valibot needs @valibot/to-json-schema installed beside it", { cause });
  });
  return {
    ...valibot.toJsonSchema(schema as Parameters<typeof valibot.toJsonSchema>[0], {
      typeMode: side,
      ...libraryOptions,
    }),
  };
}
