/** Redacts a model's text while it streams. Only text that may yet turn out to be part of a match is held back. */

import type { ToolCallDelta } from "../models/model.js";
import type { Generated, RetryingSink } from "../models/retry.js";
import { isObject, type Json, memoized, parseJson, sameJson } from "../support/json.js";
import type { Redaction } from "./hooks.js";

const DEFAULT_REPLACEMENT = "[redacted]";
/** Once this much is held back, it is searched again only when it has grown by an eighth, so time stays linear. */
const LONG_HOLD = 256;
/** One character of a JSON text as it is written, or the start of an escape at the text's end. */
const SPELLING = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt]|(?:u[\da-fA-F]{0,3})?$)|./gs;
const UNFINISHED_ESCAPE = /^\\(?:u.{0,3})?$/;

export function redact(text: string, redactions: readonly Redaction[], isJson = false): string {
  return redactions.reduce<string>((rest, redaction) => new Filter(redaction, isJson).pass(rest, true), text);
}

/**
 * What a server's users see in place of a call's arguments or result: `value` with the matches replaced in its strings,
 * numbers and keys. Undefined if it has none.
 */
export function redactJson(value: Json, redactions: readonly Redaction[]): Json | undefined {
  if (redactions.length === 0) return undefined;
  const visit = (part: Json): Json => {
    if (Array.isArray(part)) return part.map(visit);
    if (isObject(part))
      return Object.fromEntries(
        Object.entries(part).map(([key, each]) => [redact(key, redactions), visit(each as Json)]),
      );
    if (typeof part !== "string" && typeof part !== "number") return part;
    const text = redact(String(part), redactions);
    return text === String(part) ? part : text;
  };
  const redacted = visit(value);
  return sameJson(redacted, value) ? undefined : redacted;
}

/** Runs `generate` so that neither `sink` nor the reply gets a match. The reply's calls stay whole, for their tools. */
export async function generateRedacted(
  generate: (sink: RetryingSink) => Promise<Generated>,
  sink: RetryingSink,
  redactions: readonly Redaction[],
  isJson: boolean,
): Promise<Generated> {
  if (redactions.length === 0) return await generate(sink);
  let text = new Channel(redactions, isJson);
  let thinking = new Channel(redactions);
  let drafts: Channel[] = [];
  const toolCall = (delta: ToolCallDelta): void => {
    let passed = "";
    drafts[delta.index] ??= new Channel(redactions, true);
    drafts[delta.index]?.write(delta.arguments, (text) => (passed = text));
    sink.toolCall?.({ ...delta, arguments: passed });
  };
  const generated = await generate({
    text: (delta) => text.write(delta, (passed) => sink.text(passed)),
    thinking: (delta) => thinking.write(delta, (passed) => sink.thinking(passed)),
    ...(sink.toolCall && { toolCall }),
    retry(retry) {
      [text, thinking, drafts] = [new Channel(redactions, isJson), new Channel(redactions), []];
      sink.retry(retry);
    },
  });
  const reply = { ...generated.reply, text: text.end(generated.reply.text, (passed) => sink.text(passed)) };
  if (reply.thinking) {
    const thought = thinking.end(reply.thinking.thinking, () => {});
    // A provider's signature holds only for the text that it was given with.
    if (thought !== reply.thinking.thinking) reply.thinking = { type: "thinking", thinking: thought };
  }
  return { ...generated, reply };
}

/** The text or the thinking of one attempt. Each redaction sees what those before it have let through. */
class Channel {
  readonly #redactWhole: (text: string) => string;
  readonly #filters: Filter[];
  #written = "";
  #passed = "";

  constructor(redactions: readonly Redaction[], isJson = false) {
    this.#redactWhole = (text) => redact(text, redactions, isJson);
    this.#filters = redactions.map((redaction) => new Filter(redaction, isJson));
  }

  write(delta: string, deliver: (passed: string) => void, isLast = false): void {
    this.#written += delta;
    const passed = this.#filters.reduce((rest, filter) => filter.pass(rest, isLast), delta);
    this.#passed += passed;
    if (passed) deliver(passed);
  }

  /** Returns `whole`, redacted. A model need not have streamed all of it. */
  end(whole: string, deliver: (passed: string) => void): string {
    if (!whole.startsWith(this.#written)) return this.#redactWhole(whole);
    this.write(whole.slice(this.#written.length), deliver, true);
    return this.#passed;
  }
}

/**
 * Applies one redaction to a text that comes in pieces, with the same result as on the whole of it. JSON is searched
 * with its escapes decoded: otherwise the `n` of a `\n` would count as part of the next word.
 */
class Filter {
  readonly #search: Search;
  readonly #replacement: string | ((match: string) => string);
  /** What is held back starts at `#from`. The text before that is there for `^`, `\b` and lookbehinds. */
  #text = "";
  #from = 0;
  #searchAgainAt = 0;
  /** For JSON, how each character of `#text` was written. */
  readonly #spellings: string[] | undefined;
  #unfinishedEscape = "";

  constructor(redaction: Redaction, isJson: boolean) {
    const { pattern, replacement = DEFAULT_REPLACEMENT } =
      typeof redaction === "object" && "pattern" in redaction ? redaction : { pattern: redaction };
    this.#search = searchFor(pattern);
    this.#replacement = replacement;
    this.#spellings = isJson ? [] : undefined;
  }

  /** Returns the text that is now settled. */
  pass(delta: string, isLast: boolean): string {
    this.#text += this.#decode(delta, isLast);
    if (!isLast && this.#text.length < this.#searchAgainAt) return "";
    const { whole, unfinished, looksBehind } = this.#search;
    // Half of a character matches differently from the whole of it.
    const text = isLast || !/[\ud800-\udbff]/.test(this.#text.slice(-1)) ? this.#text : this.#text.slice(0, -1);
    const holdFrom = (at: number): number => (isLast ? text.length : (find(unfinished, text, at)?.index ?? at));
    const written = (start: number, end: number): string =>
      this.#spellings?.slice(start, end).join("") ?? text.slice(start, end);

    let passed = "";
    let from = this.#from;
    let hold = holdFrom(from);
    whole.lastIndex = from;
    for (const { 0: match, index } of text.matchAll(whole)) {
      if (index >= hold) break;
      if (!match) continue;
      const replacement = this.#replacement;
      passed += written(from, index);
      from = index + match.length;
      passed += typeof replacement === "string" ? replacement : replacement(written(index, from));
      if (from > hold) hold = holdFrom(from);
    }
    passed += written(from, hold);

    const dropped = looksBehind ? 0 : Math.max(0, hold - 2);
    this.#text = this.#text.slice(dropped);
    this.#spellings?.splice(0, dropped);
    this.#from = hold - dropped;
    const held = this.#text.length - this.#from;
    this.#searchAgainAt = held > LONG_HOLD ? this.#text.length + held / 8 : 0;
    return passed;
  }

  #decode(delta: string, isLast: boolean): string {
    if (!this.#spellings) return delta;
    let decoded = "";
    const spellings: string[] = (this.#unfinishedEscape + delta).match(SPELLING) ?? [];
    const isCut = !isLast && UNFINISHED_ESCAPE.test(spellings.at(-1) ?? "");
    this.#unfinishedEscape = isCut ? (spellings.pop() as string) : "";
    for (const spelling of spellings) {
      this.#spellings.push(spelling);
      decoded += spelling.length === 1 ? spelling : (parseJson(`"${spelling}"`) ?? "\\");
    }
    return decoded;
  }
}

function find(pattern: RegExp, text: string, from: number): RegExpExecArray | null {
  pattern.lastIndex = from;
  return pattern.exec(text);
}

/** `whole` is the redaction's pattern. `unfinished` matches wherever more text could change what `whole` finds. */
type Search = { whole: RegExp; unfinished: RegExp; looksBehind: boolean };

const searchForRegExp = memoized(({ source, flags }: RegExp) => compile(source, flags));

function searchFor(pattern: RegExp | string): Search {
  if (typeof pattern !== "string") return searchForRegExp(pattern);
  return compile(pattern.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "");
}

function compile(source: string, given: string): Search {
  const flags = `${given.replace(/[gy]/g, "")}g`;
  return {
    whole: new RegExp(source, flags),
    unfinished: new RegExp(`(?:${allowingEnd(tokensOf(source, flags))})${END}`, flags),
    looksBehind: /\(\?<[=!]/.test(source),
  };
}

/** The end of the text, whatever the flags. */
const END = "(?![\\s\\S])";
const ANYTHING = "(?:[\\s\\S]*)";
const QUANTIFIER = /^(?:[*+?]|\{\d+(?:,\d*)?\})\??$/;
const BACKREFERENCE = /^\\(?:[1-9]|k<)/;
const LOOKAHEAD = /^\(\?[=!]/;

/** Rewrites a pattern so that it also matches a text that ends partway through it. It stops at the group's end. */
function allowingEnd(tokens: string[]): string {
  let source = "";
  for (let token = tokens.shift(); token !== undefined && token !== ")"; token = tokens.shift()) {
    if (token === "|" || QUANTIFIER.test(token)) source += token;
    // What a group has captured is not known here, so all the text after it is held.
    else if (BACKREFERENCE.test(token)) source += ANYTHING;
    else if (LOOKAHEAD.test(token)) source += `(?:(?:${allowingEnd(tokens)})${END}|)`;
    else if (/^\(\?<[=!]/.test(token)) {
      const inside = takeGroup(tokens);
      const isPlain = !inside.some((each) => LOOKAHEAD.test(each) || BACKREFERENCE.test(each));
      source += isPlain ? `(?:${token}${inside.join("")}|${END})` : ANYTHING;
    } else if (token.startsWith("(")) source += `${token}${allowingEnd(tokens)})`;
    else source += `(?:${token}|${END})`;
  }
  return source;
}

/** Removes the rest of a group from `tokens`, its closing bracket too, and returns it. */
function takeGroup(tokens: string[]): string[] {
  let depth = 1;
  const end = tokens.findIndex((token) => {
    depth += token.startsWith("(") ? 1 : token === ")" ? -1 : 0;
    return depth === 0;
  });
  return tokens.splice(0, end + 1);
}

/** Splits a valid pattern into escapes, classes, openings of groups, quantifiers and single characters. */
function tokensOf(source: string, flags: string): string[] {
  const isUnicode = /[uv]/.test(flags);
  const forms = [
    isUnicode && String.raw`\\[pPu]\{[^}]*\}|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w`,
    String.raw`\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[a-zA-Z]|k<[^>]*>|\d+|.)`,
    String.raw`\(\?(?:<?[=!]|<[^>]*>|[a-z-]*:)`,
    String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??|.`,
  ];
  const tokens: string[] = [];
  let classDepth = 0;
  const inClass = new RegExp(String.raw`\\?.`, isUnicode ? "syu" : "sy");
  const outside = new RegExp(forms.filter(Boolean).join("|"), inClass.flags);
  for (let at = 0; at < source.length; ) {
    const [token] = find(classDepth > 0 ? inClass : outside, source, at) as RegExpExecArray;
    at += token.length;
    tokens.push(classDepth > 0 ? tokens.pop() + token : token);
    // Classes nest only under the `v` flag.
    if (token === "[" && (classDepth === 0 || flags.includes("v"))) classDepth++;
    else if (token === "]" && classDepth > 0) classDepth--;
  }
  return tokens;
}
