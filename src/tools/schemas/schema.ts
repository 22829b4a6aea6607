import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { MaybePromise } from "../../support/async.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { isObject, type Json, type JsonObject, memoized, parseModelJson } from "../../support/json.js";
import { type Rule, rule } from "../../support/option-rules.js";

/** A plain JSON Schema object. */
export type JsonSchema = { readonly [keyword: string]: unknown; readonly "~standard"?: never };
/** Any Standard Schema (zod, Valibot, ArkType and others), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;
/** What validation yields. Plain JSON Schema carries no type, so it gives `Fallback`. */
export type Infer<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Fallback;
/** What validation accepts. */
export type InferInput<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : Fallback;

type Validation = { value: unknown; problem?: undefined } | { problem: string };

const MOST_PROBLEMS_SHOWN = 8;

/** `problem` is short text that a model can act on. */
export function validate(schema: Schema, value: unknown): MaybePromise<Validation> {
  if (!schema["~standard"]) return validateJson(schema, value);
  const finish = (result: StandardSchemaV1.Result<unknown>): MaybePromise<Validation> => {
    const revived = result.issues && withDates(value, result.issues);
    return revived === undefined ? describe(result) : validate(schema, revived);
  };
  const result = schema["~standard"].validate(value);
  return result instanceof Promise ? result.then(finish) : finish(result);
}

/**
 * JSON has no dates. Returns a copy of `value` with a `Date` for each ISO string where the schema wanted one, if any.
 */
function withDates(value: unknown, issues: readonly StandardSchemaV1.Issue[]): unknown {
  let root: { value: unknown } | undefined;
  for (const path of issues.flatMap(datePaths)) {
    const keys = ["value", ...path];
    const date = isoDate(keys.reduce<unknown>((parent, key) => Object(parent)[key], { value }));
    if (!date) continue;
    root ??= { value: structuredClone(value) };
    const last = keys.pop() as PropertyKey;
    keys.reduce((parent, key) => parent[key], Object(root))[last] = date;
  }
  return root?.value;
}

type LibraryIssue = StandardSchemaV1.Issue & { code?: string; expected?: unknown; errors?: unknown; issues?: unknown };

/**
 * Where an issue says that a date was `expected`. Of `Date | null`, ArkType says "an object". A union's issue holds
 * those of its members, with paths from the root in ArkType, and from the union in Zod and Valibot.
 */
function datePaths(issue: LibraryIssue): PropertyKey[][] {
  const { code, expected, errors, issues = errors } = issue;
  const path = keysOf(issue);
  const own = (code === "discriminant" ? /\ban object\b/ : /\bdate\b/i).test(String(expected)) ? [path] : [];
  const inner = Array.isArray(issues) ? issues.flat().flatMap(datePaths) : [];
  return [...own, ...inner.map((keys) => (code === "union" ? keys : [...path, ...keys]))];
}

/** Validators name a format without showing it. */
function dateExamples(issue: StandardSchemaV1.Issue): string | undefined {
  const [day, moment] = ['"2030-01-31"', '"2030-01-31T09:00:00Z"'];
  if (/ISO datetime$|format "date-time"/.test(issue.message)) return moment;
  if (/ISO date$|format "date"/.test(issue.message)) return day;
  return datePaths(issue).length > 0 ? `${day} or ${moment}` : undefined;
}

/** A time without a zone is left alone: it would mean another moment on each machine. */
function isoDate(text: unknown): Date | undefined {
  const day = typeof text === "string" && /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (!day || Number.isNaN(Date.parse(text))) return undefined;
  // `Date` would take 30 February for a day in March.
  return new Date(day).toISOString().startsWith(day) ? new Date(text) : undefined;
}

function keysOf({ path = [] }: StandardSchemaV1.Issue): PropertyKey[] {
  return Array.from(path, (part) => (typeof part === "object" ? part.key : part));
}

function describe(result: StandardSchemaV1.Result<unknown>): Validation {
  if (!result.issues) return { value: result.value };
  const problems = Array.from(result.issues, (issue) => {
    const where = keysOf(issue).map(String).join(".");
    const examples = dateExamples(issue);
    const message = examples ? `${issue.message} (such as ${examples})` : issue.message;
    return where ? `${where}: ${message}` : message;
  });
  return { problem: problems.slice(0, MOST_PROBLEMS_SHOWN).join("; ") };
}

const validators = new WeakMap<Schema, (value: unknown) => StandardSchemaV1.Result<unknown>>();

function validateJson(schema: JsonSchema, value: unknown): MaybePromise<Validation> {
  if (plainlyFits(schema, value)) return { value };
  const validator = validators.get(schema);
  if (validator) return describe(validator(value));
  return import("./json-validator.js").then(({ jsonValidator }) => {
    if (!validators.has(schema)) validators.set(schema, jsonValidator(schema));
    return validateJson(schema, value);
  });
}

/** The JSON Schema of what `schema` accepts or yields. `owner` names its user in errors. */
export async function toJsonSchema(schema: Schema, side: "input" | "output", owner: string): Promise<JsonObject> {
  try {
    const { $schema: _, ...json } = schema["~standard"] ? await convert(schema, side) : schema;
    return json as JsonObject;
  } catch (cause) {
    const remedy =
      "Use a string, number, array or object there, and convert it in your code; or pass plain JSON Schema.";
    throw new VibeError("invalid_config", `The schema of ${owner} has no JSON Schema: ${messageOf(cause)}. ${remedy}`, {
      cause,
    });
  }
}

const DATE = { type: "string", format: "date-time" };
const ZOD_TYPES_BEYOND_JSON = ["bigint", "symbol", "map", "set", "function", "nan", "custom"];

type ZodNode = { zodSchema: { _zod: { def: { type: string } } }; jsonSchema: object; path: unknown[] };

/** Has each library describe a date as a string, which `validate` turns back into one. */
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

async function convert(schema: StandardSchemaV1, side: "input" | "output"): Promise<Record<string, unknown>> {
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
function plainlyFits(schema: unknown, value: unknown): boolean {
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
      for (const name in rule) {
        if (name in value ? !plainlyFits(rule[name], value[name]) : Object(rule[name]).required === true) return false;
      }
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

/** How the model is told of an `outputSchema`. */
export const outputFormat: (outputSchema: Schema) => Promise<{ schema: JsonObject; instructions: string }> = memoized(
  async (outputSchema) => {
    const schema = await toJsonSchema(outputSchema, "input", "the agent's output");
    return {
      schema,
      instructions: `Your final answer must be only JSON that fits this schema:\n${JSON.stringify(schema)}`,
    };
  },
);

/** A typed answer. `repaired` is its JSON, if that is not just what the text says. */
export type TypedAnswer = Validation & { repaired?: Json };

/** Reads a reply as JSON that fits `schema`. Slips that have only one meaning are repaired. */
export async function readTypedAnswer(schema: Schema, text: string): Promise<TypedAnswer> {
  const json = parseModelJson(text);
  const asWritten = json === undefined ? undefined : await validate(schema, json);
  if (asWritten && asWritten.problem === undefined) return asWritten;
  const { repairAnswer } = await import("../answer-repair.js");
  return (await repairAnswer(schema, text)) ?? asWritten ?? { problem: "it is not JSON alone" };
}
