/** Keeps keys out of whatever is recorded, shown or sent on. */
import type { Json } from "./json.js";

/** A key, and the label that is shown in square brackets in its place. */
export type Secret = readonly [label: string, value: string];

/** A shorter value is taken for a placeholder and is not hidden, since it could match ordinary words. */
export const SHORTEST_SECRET = 12;

/** Keys that one run was given, each by the name of the environment variable that it stands in for. */
export type Keys = Readonly<Record<string, string | undefined>>;

/** The run's own key of this name, or else the environment's. A tenant that lacks one never gets the operator's. */
export function keyIn(keys: Keys | undefined, name: string): string | undefined {
  return (keys && Object.hasOwn(keys, name) ? keys : process.env)[name]?.trim();
}

/** The keys that these environment variables hold now, or that `keys` has in their place. */
export function readSecrets(envVars: readonly string[], keys?: Keys): Secret[] {
  const secrets: Secret[] = [];
  for (const name of envVars) {
    const value = keyIn(keys, name);
    if (value && value.length >= SHORTEST_SECRET) secrets.push([name, value]);
  }
  return secrets;
}

/**
 * Hides the agent's keys, for a tool that cuts or rewrites text. Other tools need not use it, since whole keys are
 * hidden in every result.
 */
export interface Secrets {
  /** Replaces each key with its label, such as `[MISTRAL_API_KEY]`. Call it before cutting: half a key is not found. */
  hide(text: string): string;
  /** As `hide`, for text that arrives in pieces. What may be the start of a key is held back until the next piece. */
  hideInStream(): { push(piece: string): string; end(): string };
  /** Undoes `hide` in `edited`, but only for the keys that `original` holds, so a label cannot fetch any other key. */
  restore(edited: string, original: string): string;
  /** Whether `text` holds a key. */
  areIn(text: string): boolean;
  /** The labels of keys that `text` holds, with their brackets. */
  labelsIn(text: string): string[];
}

/** Replaces known keys with their labels. */
export class Redactor implements Secrets {
  /**
   * Longest first, since one key may contain another. A short part of a key has a `pattern`, which finds the part only
   * where it stands alone.
   */
  readonly #known: { value: string; label: string; pattern?: RegExp | undefined }[] = [];

  constructor(secrets: readonly Secret[] = []) {
    this.add(secrets);
  }

  /** Keys are only ever added, since an old key may still work after the agent has been given a new one. */
  add(secrets: readonly Secret[]): void {
    for (const [name, secret] of secrets) {
      if (!secret || this.#known.some(({ value }) => value === secret)) continue;
      // In JSON, a key with a line break or a quote is spelt another way.
      const escaped = JSON.stringify(secret).slice(1, -1);
      this.#known.push({ value: secret, label: `[${name}]` });
      if (escaped !== secret) this.#known.push({ value: escaped, label: `[${name}]` });
      for (const [at, value] of partsOf(secret).entries()) {
        const pattern = value.length < SHORTEST_SECRET ? standingAlone(value) : undefined;
        this.#known.push({ value, label: `[${name} part ${at + 1}]`, pattern });
      }
      this.#known.sort((a, b) => b.value.length - a.value.length);
    }
  }

  hide(text: string): string {
    for (const { value, label, pattern } of this.#known) text = text.replaceAll(pattern ?? value, () => label);
    return text;
  }

  hideInStream(): ReturnType<Secrets["hideInStream"]> {
    let held = "";
    return {
      push: (piece) => {
        const text = this.hide(held + piece);
        const end = this.#startOfUnfinishedKey(text);
        held = text.slice(end);
        return text.slice(0, end);
      },
      end: () => held,
    };
  }

  restore(edited: string, original: string): string {
    for (const { value, label } of this.#known) {
      if (original.includes(value)) edited = edited.replaceAll(label, () => value);
    }
    return edited;
  }

  areIn(text: string): boolean {
    return this.#known.some(({ value, pattern }) => (pattern ? text.search(pattern) >= 0 : text.includes(value)));
  }

  labelsIn(text: string): string[] {
    return [...new Set(this.#known.map(({ label }) => label))].filter((label) => text.includes(label));
  }

  /** A deep copy for the record: plain JSON, with the keys hidden. Throws on a cycle, a promise and the like. */
  toJson(value: unknown): Json {
    if (typeof value === "string") return this.hide(value);
    return JSON.parse(this.hide(JSON.stringify(value, withoutLoss) ?? "null"));
  }

  /** Where a key might start that `text` ends in the middle of. The length of `text` if there is no such place. */
  #startOfUnfinishedKey(text: string): number {
    let start = Math.max(0, text.length - (this.#known[0]?.value.length ?? 0));
    while (start < text.length && !this.#known.some(({ value }) => value.startsWith(text.slice(start)))) start++;
    return start;
  }
}

/**
 * The random-looking parts of a key that has several lines, such as a private key. Each part is hidden separately,
 * since a search can show one line alone. The short last line of a wrapped block counts as a part. Ordinary words, as
 * in `BEGIN PRIVATE KEY`, do not.
 */
function partsOf(secret: string): string[] {
  const lines = secret.split(/\n|\\n/);
  if (lines.length === 1) return [];
  const isRandom = (run: string): boolean =>
    run.length >= SHORTEST_SECRET && /[a-z].*[A-Z]|[A-Z].*[a-z]|\w{32}/.test(run);
  const runs = lines.flatMap((line) => line.match(/[\w+/=-]+/g) ?? []).filter(isRandom);
  const wrapped = lines.join("\n").match(/(?<=^\s*[\w+/]{40,}(?:\s|\\r)*\n[ \t]*)[\w+/=]{4,}(?=(?:\s|\\r)*$)/gm) ?? [];
  return [...new Set([...runs, ...wrapped])];
}

/**
 * Finds a short part of a key, but not inside a word or base64, where it could occur by chance. The part may follow a
 * diff's `+`, an escape such as `\n`, or a colour code.
 */
function standingAlone(part: string): RegExp {
  const start = String.raw`(?:(?<![a-zA-Z\d][+/]?)|(?<=(?:\\[nrt]|\[[\d;]*[mK])\+?))`;
  return new RegExp(String.raw`${start}${part.replaceAll("+", "\\+")}(?![\w+/=])`, "g");
}

/** A replacer for the values that `JSON.stringify` would write as `{}` or refuse. It converts them, or throws. */
function withoutLoss(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null) return typeof value === "bigint" ? String(value) : value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof RegExp) return String(value);
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if ("pipe" in value && Symbol.asyncIterator in value)
    throw new TypeError("JSON cannot hold a stream. Give its content instead.");
  if (Symbol.toStringTag in value && !ArrayBuffer.isView(value) && Object.keys(value).length === 0) {
    const kind = String(value[Symbol.toStringTag]);
    throw new TypeError(`JSON cannot hold a ${kind}. ${kind === "Promise" ? "Await it" : "Give its content"} instead.`);
  }
  return value;
}
