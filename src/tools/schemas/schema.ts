import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { MaybePromise } from "../../support/async.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { isObject, type Json, type JsonObject, memoized, parseModelJson, valueAt } from "../../support/json.js";
import { type Rule, rule } from "../../support/option-rules.js";
import { jsonSchemaFromLibrary } from "./libraries.js";
import { plainlyFits } from "./quick-check.js";

/** A plain JSON Schema object. */
export type JsonSchema = { readonly [keyword: string]: unknown; readonly "~standard"?: never };
/** Any Standard Schema (zod, Valibot, ArkType and others), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;
/** What validation yields. Plain JSON Schema carries no type, so it gives `Fallback`. */
export type Infer<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Fallback;
/** What validation accepts. */
export type InferInput<S, Fallback = unknown> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : Fallback;

type Validation = { value: unknown; problem?: undefined } | { problem: string };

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
async function retryOrDescribe(
  schema: Schema,
  value: unknown,
  issues: readonly StandardSchemaV1.Issue[],
): Promise<Validation> {
  const { describeIssues, withDates } = await import("./issues.js");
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

/** A typed answer. If the reply needed a repair, `repaired` is the JSON that was validated in its place. */
export type TypedAnswer = Validation & { repaired?: Json };

/** Reads a reply as JSON that fits `schema`. Slips that have only one meaning are repaired. */
export async function readTypedAnswer(schema: Schema, text: string): Promise<TypedAnswer> {
  const json = parseModelJson(text);
  const asWritten = json === undefined ? undefined : await validate(schema, json);
  if (asWritten && asWritten.problem === undefined) return asWritten;
  const { repairAnswer } = await import("../answer-repair.js");
  return (await repairAnswer(schema, text)) ?? asWritten ?? { problem: "it is not JSON alone" };
}
