import type { Json } from "./json.js";

/** Shorter values are placeholders, which would match ordinary words. */
export const SHORTEST_SECRET = 12;

/** The keys that these environment variables hold now. */
export function readSecrets(envVars: readonly string[]): [name: string, value: string][] {
  const secrets: [string, string][] = [];
  for (const name of envVars) {
    const value = process.env[name]?.trim();
    if (value && value.length >= SHORTEST_SECRET) secrets.push([name, value]);
  }
  return secrets;
}

/** Turns values from outside into what the record may hold: plain JSON, free of the agent's keys. */
export class PlainJson {
  readonly #secrets: [name: string, value: string][];

  constructor(secretEnvVars: readonly string[]) {
    this.#secrets = readSecrets(secretEnvVars);
    // In JSON, a key with a line break or a quote is spelt another way.
    for (const [name, secret] of this.#secrets.slice()) {
      const escaped = JSON.stringify(secret).slice(1, -1);
      if (escaped !== secret) this.#secrets.push([name, escaped]);
    }
  }

  text(text: string): string {
    for (const [name, secret] of this.#secrets) text = text.replaceAll(secret, `[${name}]`);
    return text;
  }

  holdsSecret(value: Json): boolean {
    const json = JSON.stringify(value);
    return this.text(json) !== json;
  }

  /** A deep copy. Throws on what JSON cannot hold, such as a cycle or a promise. */
  value(value: unknown): Json {
    return typeof value === "string"
      ? this.text(value)
      : JSON.parse(this.text(JSON.stringify(value, withoutLoss) ?? "null"));
  }
}

/** Left to itself, JSON would make each of these an empty object. */
function withoutLoss(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null) return typeof value === "bigint" ? String(value) : value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (Symbol.toStringTag in value && !ArrayBuffer.isView(value) && Object.keys(value).length === 0) {
    const kind = String(value[Symbol.toStringTag]);
    throw new TypeError(`JSON cannot hold a ${kind}. ${kind === "Promise" ? "Await it" : "Give its content"} instead.`);
  }
  return value;
}
