/** A model cannot tell some characters apart, so it may not repeat exactly what it saw. */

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
/** An escape, a set, a count or flags, which all stay as they are. */
const PATTERN_SYNTAX = String.raw`\\.|\[(?:\\.|\[:\w+:\]|[^\]])+\]|\{[^}]*\}|\(\?[a-zA-Z-]+`;
/** Captures a character that may be spelt otherwise. */
const PATTERN_PART = unicodePattern(String.raw`${PATTERN_SYNTAX}|([ '"-]|\P{ASCII})`, "g");
const MOST_DIFF_MS = 250;

/** Where a replaced piece ends, in a text and in its plain form. */
type Shift = { source: number; plain: number };

/** A text in which all that looks alike is spelt alike, and the way back to the text itself. */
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

  /** What was dropped at this offset counts as coming after it. */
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

/** A name, or a glob, in the one spelling of all that look like it. */
export function plainName(name: string): string {
  return new PlainForm(`${name}\n`).text.slice(0, -1);
}

type Replacement = { old: string; wanted: string };

/**
 * For an edit whose `old` is not in `text`: the same edit for each spelling of `old` that is there.
 * Whatever the edit leaves alone keeps the file's own characters. Gives up after two spellings.
 */
export async function lookAlikeEdits(text: string, edit: Replacement): Promise<Replacement[]> {
  const file = new PlainForm(text);
  let { old, wanted } = edit;
  // Spaces at the end of a quotation may be those at the end of a line.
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
    const pieces = changes?.map(({ value, added, removed }) => {
      if (added) return value;
      offset += value.length;
      return removed ? "" : text.slice(inFile(offset - value.length), inFile(offset));
    });
    return { old: spelling, wanted: pieces?.join("") ?? wanted };
  });
}
