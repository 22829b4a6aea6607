/**
 * Matches text that only looks the same. A model cannot tell some characters apart, such as two kinds of space, so it
 * may not repeat exactly what it saw.
 */

import { unicodePattern } from "../../../support/text.js";

const SPACES_AT_LINE_END = String.raw`(?<![\p{Zs}\t])[\p{Zs}\t]+(?=\n)`;
const LETTER_WITH_ACCENTS = String.raw`[^\n][\p{M}\u1160-\u11ff]+`;
const CANDIDATES = unicodePattern(`${SPACES_AT_LINE_END}|${LETTER_WITH_ACCENTS}|\\P{ASCII}|\\.{3}`, "g");
const ONLY_SPACES = unicodePattern(String.raw`^[\p{Zs}\t]+$`);
const SPACE = unicodePattern(String.raw`\p{Zs}`, "g");
const STAND_INS: [RegExp, string][] = [
  [/[\u2018-\u201b\u02bc]/g, "'"],
  [/[\u201c-\u201f]/g, '"'],
  [/[\u2010-\u2015\u2212]/g, "-"],
  [/\.{3}/g, "…"],
  [/[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|\ufe0e|\ufe0f/g, ""],
];
const LOOSE_CLASSES: Record<string, string> = {
  " ": "[ \u00a0\u2000-\u200a\u202f]",
  "'": "['‘’]",
  '"': '["“”]',
  "-": "[\u2010-\u2015\u2212-]",
};
/** The syntax of a regular expression that must stay as it is: an escape, a set, a count or flags. */
const PATTERN_SYNTAX = String.raw`\\.|\[(?:\\.|\[:\w+:\]|[^\]])+\]|\{[^}]*\}|\(\?[a-zA-Z-]+`;
/** Matches that syntax, or else captures a character that has look-alikes. */
const PATTERN_PART = unicodePattern(String.raw`${PATTERN_SYNTAX}|([ '"-]|\P{ASCII})`, "g");
const MOST_DIFF_MS = 250;

/** Where a replaced piece ends, in a text and in its plain form. */
type Shift = { source: number; plain: number };

/** A text with each group of look-alike characters spelt in one way. It maps offsets to and from the source text. */
class PlainForm {
  readonly text: string;
  readonly #shifts: Shift[] = [];

  constructor(source: string) {
    let removed = 0;
    this.text = source.replace(CANDIDATES(), (piece: string, at: number) => {
      const end = at + piece.length;
      const isTrailing = source[end] === "\n" && ONLY_SPACES().test(piece);
      const spaced = piece.normalize().replace(SPACE(), " ");
      const plain = isTrailing ? "" : STAND_INS.reduce((it, [from, to]) => it.replace(from, to), spaced);
      removed += piece.length - plain.length;
      if (plain.length !== piece.length) this.#shifts.push({ source: end, plain: end - removed });
      return plain;
    });
  }

  /** Characters that were dropped at exactly this offset count as coming after it. */
  toSource(offset: number): number {
    const index = this.#shifts.findLastIndex(({ plain }) => plain < offset);
    return offset + this.#removedUpTo(index);
  }

  toPlain(offset: number): number {
    const index = this.#shifts.findLastIndex(({ source }) => source <= offset);
    return Math.min(offset - this.#removedUpTo(index), this.#shifts[index + 1]?.plain ?? offset);
  }

  #removedUpTo(index: number): number {
    const shift = this.#shifts[index];
    return shift ? shift.source - shift.plain : 0;
  }
}

/** The one name in `names` that looks like `wanted`. */
export function lookAlikeName(wanted: string, names: readonly string[]): string | undefined {
  const plain = plainName(wanted);
  const alike = names.filter((name) => plainName(name) === plain);
  return alike.length === 1 ? alike[0] : undefined;
}

/** A regular expression that also matches the spaces, quotes, dashes and accents that look like those of `pattern`. */
export function lookAlikePattern(pattern: string): string {
  return pattern.normalize().replace(PATTERN_PART(), (part: string, character?: string) => {
    if (!character) return part;
    const decomposed = part.normalize("NFD");
    return LOOSE_CLASSES[new PlainForm(part).text] ?? (decomposed === part ? part : `(?:${part}|${decomposed})`);
  });
}

/** A name or a glob, spelt so that all its look-alikes give the same result. */
export function plainName(name: string): string {
  return new PlainForm(`${name}\n`).text.slice(0, -1);
}

type Replacement = { old: string; wanted: string };

/**
 * For an edit whose `old` is not in `text`, finds text that looks like `old`, and rewrites the edit to match it. What
 * the edit does not change keeps the file's own characters. Returns one edit for each spelling found, up to two.
 */
export async function lookAlikeEdits(text: string, edit: Replacement): Promise<Replacement[]> {
  const file = new PlainForm(text);
  let { old, wanted } = edit;
  // If `old` ends in spaces, they may be the trailing spaces of a line.
  if (/[ \t]$/.test(old) && !file.text.includes(new PlainForm(old).text)) [old, wanted] = [`${old}\n`, `${wanted}\n`];
  const quoted = new PlainForm(old);
  if (!quoted.text.trim()) return [];

  const starts = new Map<string, number>();
  const { length } = quoted.text;
  for (
    let at = file.text.indexOf(quoted.text);
    at >= 0 && starts.size < 2;
    at = file.text.indexOf(quoted.text, at + 1)
  ) {
    starts.set(text.slice(file.toSource(at), file.toSource(at + length)), at);
  }
  if (starts.size === 0) return [];

  const { diffWordsWithSpace } = await import("diff");
  const changes = diffWordsWithSpace(old, wanted, { timeout: MOST_DIFF_MS });
  return Array.from(starts, ([spelling, start]) => {
    const inFile = (offset: number): number => file.toSource(start + quoted.toPlain(offset));
    let offset = 0;
    const pieces = changes?.map(({ value, added, removed }, at) => {
      if (added) return value;
      const from = offset;
      offset += value.length;
      if (removed) return "";
      const kept = text.slice(inFile(from), inFile(offset));
      // The spaces of a blank line are not left behind the text that fills it.
      const previous = changes[at - 1];
      const isFilled = old[from - 1] === "\n" && previous?.added && !previous.value.endsWith("\n");
      return isFilled ? kept.replace(/^[ \t]+\n/, "\n") : kept;
    });
    return { old: spelling, wanted: withKeptLines(pieces?.join("") ?? wanted, { old, wanted }, spelling) };
  });
}

/**
 * A diff of words takes a line that moved for a new one. Gives `merged`, which has the lines of `wanted`, with the
 * file's characters in each line that the edit keeps, at any place and indent. `spelling` is `old` as the file has it.
 */
function withKeptLines(merged: string, { old, wanted }: Replacement, spelling: string): string {
  const [lines, inFile, before] = [merged.split("\n"), spelling.split("\n"), linesByText(old)];
  for (const [text, places] of linesByText(wanted)) {
    const sources = before.get(text);
    // If the edit adds or removes one of several equal lines, only the diff can tell which.
    if (sources?.length !== places.length) continue;
    for (const [index, { at, indent }] of places.entries()) {
      const source = sources[index] as Place;
      const line = inFile[source.at] as string;
      lines[at] = indent === source.indent ? line : indent + line.trimStart();
    }
  }
  return lines.join("\n");
}

type Place = { at: number; indent: string };

function linesByText(text: string): Map<string, Place[]> {
  const places = new Map<string, Place[]>();
  for (const [at, line] of text.replace(/\n$/, "").split("\n").entries()) {
    const indent = /^\s+(?=\S)/.exec(line)?.[0] ?? "";
    const key = line.slice(indent.length);
    if (!places.get(key)?.push({ at, indent })) places.set(key, [{ at, indent }]);
  }
  return places;
}
