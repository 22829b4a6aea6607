import { type OutputUnit, type Schema, type SchemaDraft, Validator } from "@cfworker/json-schema";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { copyJson, isObject } from "../support/json.js";

/** Past this size, validation stops at a value's first fault, since a list of all its faults could fill the memory. */
const THOROUGH_CHARS = 100_000;
const JSON_TYPES = ["string", "number", "integer", "boolean", "array", "object", "null"];

/** Validates against plain JSON Schema, with results in Standard Schema's shape. */
export function jsonValidator(schema: object): (value: unknown) => StandardSchemaV1.Result<unknown> {
  const standard: Schema = JSON.parse(JSON.stringify(schema), (_, node) =>
    isObject(node) ? standardized(node) : node,
  );
  // The library writes into the schema that it is given.
  const thorough = new Validator(copyJson(standard), draftOf(standard), false);
  return (value) => {
    // The library throws on a property that is undefined, as a tool's result may have.
    const text = JSON.stringify(value) ?? "null";
    const validator =
      text.length > THOROUGH_CHARS ? new Validator(copyJson(standard), draftOf(standard), true) : thorough;
    const { valid, errors } = validator.validate(JSON.parse(text));
    if (valid) return { value };
    // An error that is followed by one from inside it only says that a part failed, so the inner error is kept instead.
    const causes = errors.filter(
      (error, index) => !errors[index + 1]?.keywordLocation.startsWith(`${error.keywordLocation}/`),
    );
    return {
      issues: causes
        .filter(({ keyword }) => keyword !== "false" || causes.length === 1)
        .map((error) => ({ path: error.instanceLocation.split("/").slice(1), message: messageFor(error) })),
    };
  };
}

/** The library's message, with a remedy if the schema names a type that no value can have, such as "date" or "int". */
function messageFor({ keyword, error }: OutputUnit): string {
  const type = keyword === "type" ? /Expected "([^"]*)"\.$/.exec(error)?.[1] : undefined;
  if (type === undefined || JSON_TYPES.includes(type)) return error;
  const remedy = /date/i.test(type)
    ? `{ type: "string", format: "${/time/i.test(type) ? "date-time" : "date"}" }`
    : `one of ${JSON_TYPES.join(", ")}`;
  return `No value can fit, since "${type}" is not a JSON Schema type. The schema must use ${remedy} here.`;
}

/**
 * Rewrites the habits of OpenAPI 3.0, of old drafts and of other languages' regular expressions as standard JSON
 * Schema.
 */
function standardized(node: Record<string, unknown>): Record<string, unknown> {
  const { type, nullable, pattern, properties } = node;
  if (nullable === true && typeof type === "string") {
    node.type = [type, "null"];
    if (Array.isArray(node.enum)) node.enum.push(null);
  }
  if (typeof pattern === "string" && type) node.pattern = pattern.replace(LOOSE_PUNCTUATION, asCodeEscape);
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (typeof node[flag] === "boolean") node[flag] = node[flag] ? node[bound] : undefined;
  }
  for (const [name, property] of Object.entries(isObject(properties) ? properties : {})) {
    if (!isObject(property) || typeof property.required !== "boolean") continue;
    if (property.required) node.required = [...(Array.isArray(node.required) ? node.required : []), name];
    delete property.required;
  }
  return node;
}

/**
 * The punctuation that the library would refuse, since it reads patterns in Unicode mode: a needless escape, and a
 * hyphen beside a class, as in `[\w-.]`.
 */
const LOOSE_PUNCTUATION = /\\[ -/:-@[-`{-~]|(?<=\\[dsw])-|-(?=\\[dsw])/g;

function asCodeEscape(punctuation: string): string {
  return `\\x${punctuation.charCodeAt(punctuation.length - 1).toString(16)}`;
}

function draftOf({ $schema = "" }: Schema): SchemaDraft {
  return $schema.includes("draft-0") ? "7" : "2020-12";
}
