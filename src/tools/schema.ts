/** Validates values, and gets the JSON Schema of any kind of schema. */

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { MaybePromise } from "../support/async.js";
import { messageOf, VibeError } from "../support/errors.js";
import { isObject, type JsonObject, valueAt } from "../support/json.js";
import { type Rule, rule } from "../support/option-rules.js";

/** A plain JSON Schema object. */
export type JsonSchema = { readonly [keyword: string]: unknown; readonly "~standard"?: never };
/** Any Standard Schema (zod, Valibot, ArkType and others), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;
/** What validation yields. Plain JSON Schema carries no type, so it gives `Fallback`. */
export type Infer<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Fallback;
/** What validation accepts. */
export type InferInput<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : Fallback;

export type Validation = { value: unknown; problem?: undefined } | { problem: string };

type Result = StandardSchemaV1.Result<unknown>;

/** Gives the value that `schema` makes of `value`, or else a `problem`: short text that a model can act on. */
export function validate(schema: Schema, value: unknown): MaybePromise<Validation> {
  const finish = (result: Result): MaybePromise<Validation> =>
    result.issues ? retryOrDescribe(schema, value, result.issues) : { value: result.value };
  const result = schema["~standard"] ? schema["~standard"].validate(value) : validateJson(schema, value);
  return result instanceof Promise ? result.then(finish) : finish(result);
}

/**
 * A library's schema may have failed only because it wants a `Date` where JSON has a string. If so, it is tried again
 * with the `Date`.
 */
function retryOrDescribe(
  schema: Schema,
  value: unknown,
  issues: readonly StandardSchemaV1.Issue[],
): MaybePromise<Validation> {
  const revived = withDates(value, issues);
  return revived === undefined ? { problem: describeIssues(issues) } : validate(schema, revived);
}

const validators = new WeakMap<Schema, (value: unknown) => Result>();

function validateJson(schema: JsonSchema, value: unknown): MaybePromise<Result> {
  if (plainlyFits(schema, value)) return { value };
  const validator = validators.get(schema);
  if (validator) return validator(value);
  return import("./json-validator.js").then(({ jsonValidator }) => {
    if (!validators.has(schema)) validators.set(schema, jsonValidator(schema));
    return validateJson(schema, value);
  });
}

/** The JSON Schema of what `schema` accepts or yields. In an error, `owner` says what the schema belongs to. */
export async function toJsonSchema(schema: Schema, side: "input" | "output", owner: string): Promise<JsonObject> {
  try {
    const { $schema: _, ...json } = schema["~standard"] ? await jsonSchemaFromLibrary(schema, side) : schema;
    return json as JsonObject;
  } catch (cause) {
    const remedy =
      "Use a string, number, array or object there, and convert it in your code; or pass plain JSON Schema.";
    throw new VibeError("invalid_config", `The schema of ${owner} has no JSON Schema: ${messageOf(cause)}. ${remedy}`, {
      cause,
    });
  }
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

/** The part of `root` that a `$ref` names. Undefined if the reference leads nowhere, or to another document. */
export function resolveReference(reference: unknown, root: unknown): JsonObject | undefined {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const [, ...steps] = reference.split("/").map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const found = valueAt(root, steps);
  return isObject(found) ? (found as JsonObject) : undefined;
}

/** An issue, with the fields that zod, Valibot and ArkType add to the standard ones. */
type Issue = StandardSchemaV1.Issue & { code?: string; expected?: unknown; errors?: unknown; issues?: unknown };

const MOST_PROBLEMS_SHOWN = 8;
/** How Valibot and ArkType say that they expected a type that no JSON value has. */
const TYPE_BEYOND_JSON = /^(?:an? )?(bigint|symbol|function|NaN|Map|Set|Blob|File|URL)(?: instance)?$/i;

/** The issues as one short text, each with its path and, where there is one, a hint. */
function describeIssues(issues: readonly Issue[]): string {
  const problems = Array.from(issues, (issue) => {
    const where = keysOf(issue).map(String).join(".");
    const hint = dateHint(issue) ?? unfitTypeHint(issue);
    const message = hint ? `${issue.message} (${hint})` : issue.message;
    return where ? `${where}: ${message}` : message;
  });
  return problems.slice(0, MOST_PROBLEMS_SHOWN).join("; ");
}

/** Gives an example, since validators name a date's format without showing it. */
function dateHint(issue: Issue): string | undefined {
  const [day, moment] = ['"2030-01-31"', '"2030-01-31T09:00:00Z"'];
  if (/ISO datetime$|format "date-time"/.test(issue.message)) return `such as ${moment}`;
  if (/ISO date$|format "date"/.test(issue.message)) return `such as ${day}`;
  return datePaths(issue).length > 0 ? `such as ${day} or ${moment}` : undefined;
}

/** Says that the schema is at fault, so that neither the model nor the schema's author goes on trying other values. */
function unfitTypeHint({ expected }: Issue): string | undefined {
  const type = TYPE_BEYOND_JSON.exec(String(expected))?.[1];
  const remedy = "so if this value is sent as JSON, the schema must take a string, number, array or object here";
  return type && `JSON cannot hold a ${type}, ${remedy}`;
}

/**
 * JSON has no dates, so a date arrives as an ISO string. Returns a copy of `value` with a `Date` in place of each such
 * string where an issue asks for a date. Returns undefined if there is no string to replace.
 */
function withDates(value: unknown, issues: readonly Issue[]): unknown {
  // The copy is wrapped in an object, so that a date at the top can be replaced like any other.
  let copy: { value: unknown } | undefined;
  for (const path of issues.flatMap(datePaths)) {
    const date = isoDate(valueAt(value, path));
    if (!date) continue;
    copy ??= { value: structuredClone(value) };
    const keys = ["value", ...path];
    Object(valueAt(copy, keys.slice(0, -1)))[keys.at(-1) as PropertyKey] = date;
  }
  return copy?.value;
}

/**
 * The paths at which an issue says that a date was expected. For `Date | null`, ArkType calls the date "an object".
 * The issue of a union holds the issues of its members. Their paths start at the root in ArkType, and at the union in
 * zod and Valibot.
 */
function datePaths(issue: Issue): PropertyKey[][] {
  const { code, expected, errors, issues = errors } = issue;
  const path = keysOf(issue);
  const own = (code === "discriminant" ? /\ban object\b/ : /\bdate\b/i).test(String(expected)) ? [path] : [];
  const inner = Array.isArray(issues) ? issues.flat().flatMap(datePaths) : [];
  return [...own, ...inner.map((keys) => (code === "union" ? keys : [...path, ...keys]))];
}

/** Refuses a time without a zone, which would mean a different moment on each machine. */
function isoDate(text: unknown): Date | undefined {
  const day = typeof text === "string" && /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (!day || Number.isNaN(Date.parse(text))) return undefined;
  // `Date` would take 30 February for a day in March.
  return new Date(day).toISOString().startsWith(day) ? new Date(text) : undefined;
}

function keysOf({ path = [] }: Issue): PropertyKey[] {
  return Array.from(path, (part) => (typeof part === "object" ? part.key : part));
}

/**
 * Whether `value` is sure to fit a JSON Schema that uses only the commonest keywords.
 * False means only that the full validator must decide; true saves loading and running it.
 */
function plainlyFits(schema: unknown, value: unknown): boolean {
  if (!isObject(schema)) return schema === true;
  for (const keyword in schema) if (!holds(keyword, schema[keyword], schema, value)) return false;
  return true;
}

/** Whether `value` meets one keyword of `schema`, whose value is `demand`. False for any keyword not listed here. */
function holds(keyword: string, demand: unknown, schema: Record<string, unknown>, value: unknown): boolean {
  switch (keyword) {
    case "$schema":
    case "title":
    case "description":
    case "default":
      return true;
    case "type":
      if (demand === "integer") return Number.isInteger(value);
      if (demand === "number") return Number.isFinite(value);
      if (demand === "array") return Array.isArray(value);
      return demand === "object" ? isObject(value) : value !== null && typeof value === demand;
    case "enum":
      return Array.isArray(demand) && demand.includes(value);
    case "items":
      return Array.isArray(value) && value.every((item) => plainlyFits(demand, item));
    case "required":
      return isObject(value) && Array.isArray(demand) && demand.every((name) => Object.hasOwn(value, name));
    case "properties":
      if (!isObject(value) || !isObject(demand)) return false;
      for (const name in demand) {
        if (name in value ? !plainlyFits(demand[name], value[name]) : Object(demand[name]).required === true)
          return false;
      }
      return true;
    case "additionalProperties":
      return isObject(value) && Object.keys(value).every((name) => Object.hasOwn(Object(schema.properties), name));
    default:
      return false;
  }
}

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

/** The JSON Schema of a zod, Valibot or ArkType schema, or of any other Standard Schema that can give one. */
async function jsonSchemaFromLibrary(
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
