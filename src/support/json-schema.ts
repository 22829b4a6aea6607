/** Shorthand for the JSON Schemas of the API and of built-in tools. */
import type { JsonObject } from "./json.js";

export const ANY = {};
export const STRING = { type: "string" };
export const BOOLEAN = { type: "boolean" };
export const OBJECT = { type: "object" };
export const LIST = { type: "array" };
export const INTEGER = { type: "integer" };

export function object(required: Record<string, JsonObject>, optional: Record<string, JsonObject> = {}): JsonObject {
  return { type: "object", properties: { ...required, ...optional }, required: Object.keys(required) };
}

/** As `object`, but refuses any other property. It is for request bodies, where a misspelt field must not pass. */
export function exactly(required: Record<string, JsonObject>, optional: Record<string, JsonObject> = {}): JsonObject {
  return { ...object(required, optional), additionalProperties: false };
}

export function array(items: JsonObject, bounds: { minItems?: number; maxItems?: number } = {}): JsonObject {
  return { type: "array", items, ...bounds };
}

export function atLeast(minimum: number): JsonObject {
  return { ...INTEGER, minimum };
}
