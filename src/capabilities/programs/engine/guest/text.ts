/** A program's values as JSON for tools, and as text for the model. */
import { stringify } from "./host.js";

export function toJson(value: unknown): string {
  return stringify(value, forTools) ?? "null";
}

export function show(value: unknown): string {
  return String(typeof value !== "object" || value instanceof Error ? value : stringify(value, forReading));
}

/**
 * Refuses NaN, Infinity and an invalid date. JSON would turn them into null, and the tool would then take an optional
 * argument for left out.
 */
function forTools(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key];
  if (isNoNumber(value) || (value === null && given instanceof Date))
    throw new TypeError(`A tool cannot take ${given}, which "${key}" is.`);
  return plain(value);
}

function forReading(_key: string, value: unknown): unknown {
  if (value instanceof Map && !fitsAnObject(value)) return [...value];
  return isNoNumber(value) ? String(value) : plain(value);
}

function isNoNumber(value: unknown): boolean {
  return typeof value === "number" && !Number.isFinite(value);
}

function plain(value: unknown): unknown {
  if (typeof value === "bigint" || value instanceof Error || value instanceof RegExp) return String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value] : value;
}

/** Whether a map can be shown as an object. An object would reorder integer keys, and merge keys such as 1 and "1". */
function fitsAnObject(map: Map<unknown, unknown>): boolean {
  const names = Object.keys(Object.fromEntries(map));
  return [...map.keys()].every((key, at) => typeof key !== "object" && String(key) === names[at]);
}
