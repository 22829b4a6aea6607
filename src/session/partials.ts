/** Reads the value out of JSON that is still being written. */

import { type Json, parseJson } from "../support/json.js";

/** Past this many characters, a text is read again only when it has grown by this share, so the work stays linear. */
const ALWAYS_READ_CHARS = 2048;
const LEAST_GROWTH = 1 / 32;

/** Gives `onPartial` each new value of one growing text. */
export class Partials {
  readonly #onPartial: (partial: Json) => void;
  #readLength = 0;
  #shown = "";

  constructor(onPartial: (partial: Json) => void) {
    this.#onPartial = onPartial;
  }

  show(text: string, isWhole = false): void {
    if (!isWhole && text.length > ALWAYS_READ_CHARS && text.length < this.#readLength * (1 + LEAST_GROWTH)) return;
    this.#readLength = text.length;
    const json = closed(text);
    const value = json === this.#shown ? undefined : parseJson(json);
    this.#shown = json;
    if (value !== undefined) this.#onPartial(value);
  }

  restart(): void {
    this.#readLength = 0;
    this.#shown = "";
  }
}

/** Where an object or an array begins: at the start of the text, or of a code fence. */
const OPENING = /^(?:\s*|(?:.*?\n)?```(?:json)?\s*)(?=[{[])/is;
/** The first half of a surrogate pair, written as it is or as an escape. */
const UNFINISHED_CHARACTER = /(?:\\ud[89ab][\da-f]{2}|[\ud800-\udbff])$/i;

/** The JSON in `text` with its open string and brackets closed. A key without a value, or an unfinished number, is left out. */
function closed(text: string): string {
  const start = OPENING.exec(text)?.[0].length;
  if (start === undefined) return "";
  const closers: string[] = [];
  let end = start;
  let isKeyNext = false;
  const closedAt = (json: string): string => json + closers.toReversed().join("");
  for (let at = start; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === "{" || char === "[") {
      closers.push(char === "{" ? "}" : "]");
      isKeyNext = char === "{";
      end = at + 1;
    } else if (char === "}" || char === "]") {
      closers.pop();
      end = at + 1;
      if (closers.length === 0) break;
    } else if (char === ",") {
      isKeyNext = closers.at(-1) === "}";
      end = at;
    } else if (char === ":") isKeyNext = false;
    else if (char === '"') {
      at = endOfString(text, at + 1);
      if (text.charAt(at) === '"') end = isKeyNext ? end : at + 1;
      else if (isKeyNext) break;
      else return closedAt(`${withWholeCharacters(text.slice(start, at))}"`);
    }
  }
  return closedAt(text.slice(start, end));
}

/** The index of the closing quote, or else the index after the last character or escape that is whole. */
function endOfString(text: string, from: number): number {
  let at = from;
  while (at < text.length && text.charAt(at) !== '"') {
    const length = text.charAt(at) !== "\\" ? 1 : text.charAt(at + 1) === "u" ? 6 : 2;
    if (at + length > text.length) break;
    at += length;
  }
  return at;
}

function withWholeCharacters(json: string): string {
  return json.slice(0, json.length - (UNFINISHED_CHARACTER.exec(json.slice(-6))?.[0].length ?? 0));
}
