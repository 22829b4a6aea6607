/**
 * A server's schemas only describe its tools to the model. Values are not checked against them here: the server does
 * that, so a mistake in a schema cannot fail a good call.
 */
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { isObject, type Json, type JsonObject } from "../../support/json.js";
import { resolveReference } from "../../tools/schema.js";

const DEEPEST = 32;
const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];
const ONE_SCHEMA = ["items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else"];
const SCHEMA_LISTS = ["anyOf", "oneOf", "allOf", "prefixItems"];
const SCHEMA_MAPS = ["properties", "patternProperties", "$defs", "definitions"];

export function argumentsSchema(given: Json | undefined): StandardSchemaV1 {
  return described(
    () => ({ properties: {}, ...repair(given, given, 0), type: "object" }),
    (value) => (isObject(value) ? { value } : { issues: [{ message: "Expected an object." }] }),
  );
}

export function resultSchema(given: Json | undefined): StandardSchemaV1 | undefined {
  const json = (): JsonObject => repair(given, given, 0);
  return isObject(given) ? described(json, (value) => ({ value })) : undefined;
}

/**
 * `json` is a function because it is needed only for a tool that the model is shown, and most of a large server's never
 * are.
 */
function described(
  json: () => JsonObject,
  validate: StandardSchemaV1.Props["validate"],
): StandardSchemaV1 & StandardJSONSchemaV1 {
  return {
    "~standard": { version: 1, vendor: "mcp", validate, jsonSchema: { input: json, output: json } },
  };
}

/** Drops what is not JSON Schema, since a provider refuses the whole request over one bad tool. */
function repair(schema: Json | undefined, root: Json | undefined, depth: number): JsonObject {
  if (!isObject(schema) || depth > DEEPEST) return {};
  const inner = (child: Json): Json => (typeof child === "boolean" ? child : repair(child, root, depth + 1));

  function repaired(keyword: string, value: Json): Json | undefined {
    if (ONE_SCHEMA.includes(keyword)) return Array.isArray(value) ? inner({ anyOf: value }) : inner(value);
    if (SCHEMA_LISTS.includes(keyword)) return Array.isArray(value) && value.length > 0 ? value.map(inner) : undefined;
    if (SCHEMA_MAPS.includes(keyword)) {
      return isObject(value)
        ? Object.fromEntries(Object.entries(value).map(([name, child]) => [name, inner(child)]))
        : undefined;
    }
    switch (keyword) {
      case "$schema":
      case "$id":
        return undefined;
      case "type":
        return value && [value].flat().every((type) => TYPES.includes(type as string)) ? value : undefined;
      case "required":
        return Array.isArray(value) ? [...new Set(value.filter((name) => typeof name === "string"))] : undefined;
      case "enum":
        return Array.isArray(value) && value.length > 0 ? value : undefined;
      case "title":
      case "description":
      case "pattern":
      case "format":
        return typeof value === "string" ? value : undefined;
      case "$ref":
        return resolveReference(value, root) ? value : undefined;
      default:
        return /^(min|max|exclusiveM)[a-zA-Z]+$/.test(keyword) && typeof value !== "number" ? undefined : value;
    }
  }

  const entries = Object.entries(schema).map(([keyword, value]) => [keyword, repaired(keyword, value as Json)]);
  const result: JsonObject = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  return result.type === "array" ? { ...result, items: result.items ?? {} } : result;
}
