import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { MaybePromise } from "../../support/async.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { isObject, type JsonObject } from "../../support/json.js";
import { type Rule, rule } from "../../support/option-rules.js";

export type JsonSchema = { readonly [keyword: string]: unknown; readonly "~standard"?: never };
/** Any Standard Schema (zod, Valibot, ArkType and others), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;
/** What validation yields. Plain JSON Schema carries no type, so it gives `Fallback`. */
export type Infer<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Fallback;
/** What validation accepts. */
export type InferInput<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : Fallback;

export type Validation = { value: unknown; problem?: undefined } | { problem: string };

const MOST_PROBLEMS_SHOWN = 8;

/** `problem` is short text that a model can act on. */
export function validate(schema: Schema, value: unknown): MaybePromise<Validation> {
  if (!schema["~standard"]) return validateJson(schema, value);
  const result = schema["~standard"].validate(value);
  return result instanceof Promise ? result.then(describe) : describe(result);
}

function describe(result: StandardSchemaV1.Result<unknown>): Validation {
  if (!result.issues) return { value: result.value };
  const problems = Array.from(result.issues, ({ path = [], message }) => {
    const where = Array.from(path, (part) => String(typeof part === "object" ? part.key : part)).join(".");
    return where ? `${where}: ${message}` : message;
  });
  return { problem: problems.slice(0, MOST_PROBLEMS_SHOWN).join("; ") };
}

const validators = new WeakMap<Schema, StandardSchemaV1.Props["validate"]>();

function validateJson(schema: JsonSchema, value: unknown): MaybePromise<Validation> {
  if (plainlyFits(schema, value)) return { value };
  const validator = validators.get(schema);
  if (validator) return describe(validator(value) as StandardSchemaV1.Result<unknown>);
  return import("./json-validator.js").then(({ jsonValidator }) => {
    if (!validators.has(schema)) validators.set(schema, jsonValidator(schema));
    return validateJson(schema, value);
  });
}

/** The JSON Schema of what `schema` accepts or yields. `owner` names its user in errors. */
export async function toJsonSchema(schema: Schema, side: "input" | "output", owner: string): Promise<JsonObject> {
  try {
    const { $schema: _, ...json } = schema["~standard"] ? (await converterFor(schema))[side](DRAFT_7) : schema;
    return json as JsonObject;
  } catch (cause) {
    const remedy = "Use types that JSON can hold, or pass plain JSON Schema.";
    throw new VibeError("invalid_config", `The schema of ${owner} has no JSON Schema: ${messageOf(cause)}. ${remedy}`, {
      cause,
    });
  }
}

const DRAFT_7 = { target: "draft-07" };

async function converterFor(schema: StandardSchemaV1): Promise<StandardJSONSchemaV1.Converter> {
  const { vendor, jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  if (jsonSchema) return jsonSchema;
  if (vendor !== "valibot") throw new Error(`this ${vendor} schema cannot describe itself (zod needs 4.2, not mini)`);
  // Valibot keeps its converter in a separate package.
  const { toJsonSchema: convert } = await import(/* webpackIgnore: true */ "@valibot/to-json-schema").catch(
    (cause: unknown) => {
      throw new Error("Valibot needs @valibot/to-json-schema installed beside it", { cause });
    },
  );
  const side = (typeMode: "input" | "output") => () => ({
    ...convert(schema as Parameters<typeof convert>[0], { typeMode, errorMode: "ignore" }),
  });
  return { input: side("input"), output: side("output") };
}

export const SCHEMA: Rule = rule(
  'a schema, such as z.object({ ... }) or { type: "object" }, not a bare object of schemas',
  (value) => isSchema(value) && (isStandard(value) || !Object.values(value).some(isStandard)),
);

function isStandard(value: unknown): boolean {
  return isSchema(value) && value["~standard"] !== undefined;
}

function isSchema(value: unknown): value is Schema {
  return isObject(value) || (typeof value === "function" && "~standard" in value);
}

/**
 * Whether `value` is sure to fit a JSON Schema that uses only the commonest keywords.
 * False means only that the full validator must decide; true saves loading and running it.
 */
export function plainlyFits(schema: unknown, value: unknown): boolean {
  if (!isObject(schema)) return schema === true;
  for (const keyword in schema) if (!holds(keyword, schema[keyword], schema, value)) return false;
  return true;
}

function holds(keyword: string, rule: unknown, schema: Record<string, unknown>, value: unknown): boolean {
  switch (keyword) {
    case "$schema":
    case "title":
    case "description":
    case "default":
      return true;
    case "type":
      if (rule === "integer") return Number.isInteger(value);
      if (rule === "array") return Array.isArray(value);
      return rule === "object" ? isObject(value) : value !== null && typeof value === rule;
    case "enum":
      return Array.isArray(rule) && rule.includes(value);
    case "items":
      return Array.isArray(value) && value.every((item) => plainlyFits(rule, item));
    case "required":
      return isObject(value) && Array.isArray(rule) && rule.every((name) => Object.hasOwn(value, name));
    case "properties":
      if (!isObject(value) || !isObject(rule)) return false;
      for (const name in rule) if (name in value && !plainlyFits(rule[name], value[name])) return false;
      return true;
    case "additionalProperties":
      return isObject(value) && Object.keys(value).every((name) => Object.hasOwn(Object(schema.properties), name));
    default:
      return false;
  }
}

/** The part of `root` that a `$ref` names. Nothing for one that leads nowhere, or to another document. */
export function resolveReference(reference: unknown, root: unknown): JsonObject | undefined {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const steps = reference.split("/").slice(1);
  const found = steps.reduce(
    (node, step) => (node as JsonObject | undefined)?.[step.replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
  return isObject(found) ? (found as JsonObject) : undefined;
}
