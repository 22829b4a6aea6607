/** Any value that survives `JSON.stringify` and `JSON.parse` unchanged. */
export type Json = null | boolean | number | string | Json[] | JsonObject;
/** An object whose values are all JSON. */
export type JsonObject = { [key: string]: Json };

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether `value` would come back from JSON as it is, apart from properties that are undefined. */
export function isJson(value: unknown): value is Json {
  if (typeof value !== "object" || value === null) {
    return value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
  }
  if (Array.isArray(value)) return value.every(isJson);
  const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain && Object.values(value).every((child) => child === undefined || isJson(child));
}

export function copyJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

/** Whether two JSON values are equal, in whatever order their keys come. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b || Array.isArray(a) !== Array.isArray(b)) return false;
  for (const key in a) if (!Object.hasOwn(b, key) || !sameJson(Reflect.get(a, key), Reflect.get(b, key))) return false;
  return Object.keys(a).length === Object.keys(b).length;
}

/** Makes a function remember its result for each object, for as long as that object lives. */
export function memoized<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

/** Undefined if `text` is not JSON. */
export function parseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * As `parseJson`, for text that a model wrote. A whole number that JavaScript would round, such as a 19-digit id, is
 * read as a string instead. The schema then accepts or refuses that string.
 */
export function parseModelJson(text: string): Json | undefined {
  const value = parseJson(text);
  if (value === undefined || !/\d{16}/.test(text)) return value;
  const isAltered = (token: string): boolean => /^-?\d{16,}$/.test(token) && String(Number(token)) !== token;
  return parseJson(text.replace(STRING_OR_NUMBER, (token) => (isAltered(token) ? `"${token}"` : token)));
}

/** Whether `value` nests no more than `depth` levels. */
export function isShallow(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((child) => isShallow(child, depth - 1));
}

/** `value` if it is an object, and otherwise `{}`. For reading what may be invalid, such as a model's arguments. */
export function fieldsOf(value: Json | undefined): JsonObject {
  return isObject(value) ? value : {};
}

/** A string as it is, and any other value as JSON. */
export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** What `path` leads to inside `value`, or undefined if a step is missing. */
export function valueAt(value: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce((parent, key) => Object(parent)[key], value);
}
