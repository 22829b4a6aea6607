/** Applies a list of edits to a file's text, in order. */
import { ToolError } from "../../../../protocol/tool-result.js";
import { withLf } from "../../../../workspace/file-text.js";
import { lookAlikeEdits } from "../look-alikes.js";
import { findUnique } from "./find-unique.js";
import { checkAddition, ENDINGS_ARE_KEPT, endingOf, offsetsIn, type TextFile, withEndingsOf } from "./text-file.js";

export type Edit = { old_str: string; new_str: string; replace_all?: boolean; whole_lines?: boolean };

/** One place to replace. The offsets count in the text with LF endings. `index` is the edit's place in the list. */
type Match = { start: number; end: number; wanted: string; index: number };
type Refusal = (index: number, problem: string) => Error;

const MOST_CHARS = 2 ** 27;
const BATCH = 4096;
const MOST_LINES_NAMED = 20;
/** The most text that one pass looks for, since the search takes some hundred bytes for each character. */
const MOST_SOUGHT_CHARS = 200_000;
/** A longer text is not searched for look-alikes after an exact match, which could take seconds. */
const MOST_COMPARED_CHARS = 2 ** 20;
/** In Shift-JIS, GBK and Big5, the byte after a high one can look like a letter and be half of a character. */
const MAYBE_ONE_CHARACTER = /^[^\p{ASCII}][^\p{Cc} -?]$/u;

/**
 * Edits that each match once and do not overlap are applied in one pass, so that many cost no more than a few. Any
 * other edit is applied alone, to the text as the earlier edits left it. `lines` has the line on which each of the
 * first changes now starts.
 */
export async function applyEdits(
  file: TextFile,
  given: readonly Edit[],
): Promise<{ text: string; lines: number[]; warnings: string[] }> {
  const isCr = endingOf(file.text) === "\r";
  const edits = isCr ? given.map((edit) => ({ ...edit, old_str: edit.old_str.replace(/\r?\n/g, "\r") })) : given;
  checkAddition(file, edits.map(({ new_str }) => new_str).join(""));
  const refusal: Refusal = (index, problem) => {
    const which = edits.length > 1 ? `Edit ${index + 1} of ${edits.length}: ` : "";
    return new ToolError(`${which}${problem} ${file.path} is unchanged.`);
  };
  const draft = new Draft(file, refusal);
  // Each search looks for twice as many edits as the last one applied. Otherwise a chain of edits that depend on each
  // other would search for all the remaining edits every time.
  let lookAhead = edits.length;
  const skipped: string[] = [];
  for (let next = 0; next < edits.length; ) {
    const plain = withLf(draft.text);
    const run = independentMatches(plain, edits.slice(next, next + lookAhead), next);
    const alone = () => matchesOf({ ...file, text: plain }, edits[next] as Edit, next, refusal);
    skipped.push(...(await lookAlikesLeftBy(edits[next] as Edit, plain)));
    draft.replace(plain, run.length > 0 ? run : await alone());
    next += run.length || 1;
    lookAhead = 2 * (run.length || 1);
  }
  const warnings = skipped.flatMap((spelling) => {
    const plain = withLf(draft.text);
    const at = plain.indexOf(spelling);
    if (at < 0) return [];
    return `Not replaced: ${JSON.stringify(spelling)}, first at line ${lineAt(plain, at)}, only looks like old_str.`;
  });
  return { text: draft.text, lines: draft.changedLines(), warnings };
}

/**
 * Other spellings of what a `replace_all` matches exactly. They are not replaced, since an edit of hyphens may not be
 * meant for dashes.
 */
async function lookAlikesLeftBy({ old_str, new_str, replace_all }: Edit, plain: string): Promise<string[]> {
  const old = withLf(old_str);
  if (!replace_all || !/\W/.test(old) || plain.length > MOST_COMPARED_CHARS || !plain.includes(old)) return [];
  const others = await lookAlikeEdits(plain.replaceAll(old, "\0"), { old, wanted: old });
  return others.map((each) => each.old).filter((spelling) => !new_str.includes(spelling) && !old.includes(spelling));
}

/** The text as the edits so far have left it, and where they changed it. */
class Draft {
  text: string;
  /** Where changes start, in the text with LF endings. */
  #changes: number[] = [];
  readonly #ending: string | undefined;
  readonly #isGuessed: boolean;
  readonly #refusal: Refusal;

  constructor({ text, isGuessed }: TextFile, refusal: Refusal) {
    this.text = text;
    this.#ending = endingOf(text);
    this.#isGuessed = isGuessed;
    this.#refusal = refusal;
  }

  /**
   * Replaces `matches`, which are in the text's order. `plain` is the text with LF endings. Everything around the
   * matches is copied as it is, whatever its line endings.
   */
  replace(plain: string, matches: Iterable<Match>): void {
    const { text } = this;
    const original = offsetsIn(text);
    const earlier = this.#changes;
    const changes: number[] = [];
    // Joined in batches, since a string built a piece at a time keeps every piece alive.
    let result = "";
    const pieces: string[] = [];
    let [copied, length, shift] = [0, text.length, 0];
    for (const match of matches) {
      if (this.#isGuessed && maySplitCharacter(plain, match.start)) {
        const problem = "The file is not UTF-8, and old_str may start inside a character. Pass its encoding.";
        throw this.#refusal(match.index, problem);
      }
      const [start, end] = [original(match.start), original(match.end)];
      const added = withEndingsOf(text.slice(start, end), match.wanted, this.#ending);
      length += added.length - (end - start);
      if (length > MOST_CHARS) throw this.#refusal(match.index, "The result would be over 128 MiB.");
      pieces.push(text.slice(copied, start), added);
      if (pieces.length > BATCH) result += pieces.splice(0).join("");
      copied = end;

      // The rest only tracks where the changes are. Those of earlier edits move by `shift`.
      if (changes.length >= MOST_LINES_NAMED) continue;
      while ((earlier[0] ?? match.end) < match.end)
        changes.push(Math.min(earlier.shift() as number, match.start) + shift);
      const [old, wanted] = [plain.slice(match.start, match.end), withLf(added)];
      if (old !== wanted) changes.push(match.start + shift + startOfChange(old, wanted));
      shift += wanted.length - old.length;
    }
    this.text = result + pieces.join("") + text.slice(copied);
    this.#changes = [...changes, ...earlier.map((at) => at + shift)].slice(0, MOST_LINES_NAMED);
  }

  changedLines(): number[] {
    const plain = withLf(this.text);
    let [line, lineEnd] = [1, plain.indexOf("\n")];
    const lines = this.#changes.map((at) => {
      for (; lineEnd >= 0 && lineEnd < at; line++) lineEnd = plain.indexOf("\n", lineEnd + 1);
      return line;
    });
    return [...new Set(lines)];
  }
}

function maySplitCharacter(text: string, at: number): boolean {
  return at > 0 && MAYBE_ONE_CHARACTER.test(text.slice(at - 1, at + 1));
}

/** Where `wanted` first differs from `old`. Text added after a whole line counts as starting on the next line. */
function startOfChange(old: string, wanted: string): number {
  let at = 0;
  while (at < old.length && old[at] === wanted[at]) at++;
  return at === old.length && wanted[at] === "\n" ? at + 1 : at;
}

/**
 * The matches of the first `edits`, in the text's order. It stops at the first edit that does not match exactly once,
 * or that overlaps an earlier one.
 */
function independentMatches(plain: string, edits: readonly Edit[], firstIndex: number): Match[] {
  const sought: string[] = [];
  let room = MOST_SOUGHT_CHARS;
  for (const { old_str, replace_all, whole_lines } of edits) {
    room -= old_str.length;
    if (replace_all || whole_lines || room < 0) break;
    sought.push(withLf(old_str));
  }
  const matches: Match[] = [];
  const isTaken = new Uint8Array(sought.length > 1 ? plain.length : 0);
  for (const [place, start] of findUnique(plain, sought).entries()) {
    const end = start + (sought[place] as string).length;
    if (start < 0 || isTaken.subarray(start, end).includes(1)) break;
    isTaken.fill(1, start, end);
    matches.push({ start, end, wanted: (edits[place] as Edit).new_str, index: firstIndex + place });
  }
  return matches.sort((a, b) => a.start - b.start);
}

/** Where one edit applies. Throws if it matches nowhere, or matches several times without `replace_all`. */
async function matchesOf(file: TextFile, edit: Edit, index: number, refusal: Refusal): Promise<Iterable<Match>> {
  const plain = file.text;
  let [old, wanted] = [withLf(edit.old_str), edit.new_str];
  if (!old) throw refusal(index, "old_str is empty. Quote the text to replace.");
  // A model cannot see that the last line has no line break.
  const text = edit.whole_lines || (old.length > 1 && !plain.includes(old)) ? withLastBreak(plain) : plain;
  const find = (sought: string, from = 0): number => {
    let at = text.indexOf(sought, from);
    while (edit.whole_lines && at > 0 && !"\r\n".includes(text.charAt(at - 1))) at = text.indexOf(sought, at + 1);
    return at;
  };
  if (find(old) < 0) {
    const alike = await lookAlikeEdits(text, { old, wanted: withLf(wanted) });
    const [meant, other] = alike.filter((each) => find(each.old) >= 0);
    if (!meant) {
      const inLine = edit.whole_lines ? text.indexOf(old.trim()) : -1;
      if (inLine < 0) throw refusal(index, `old_str was not found. ${hintFor(file, old)}`);
      throw refusal(index, `SEARCH must quote whole lines, and has only part of line ${lineAt(text, inLine)}.`);
    }
    if (other) {
      const lines = [meant, other].map((each) => lineAt(plain, find(each.old))).join(" and ");
      throw refusal(index, `old_str was not found, and the text at lines ${lines} only looks like it. Quote more.`);
    }
    ({ old, wanted } = meant);
  }
  const first = find(old);
  const second = edit.replace_all ? -1 : find(old, first + 1);
  if (second >= 0) {
    const lines = `${lineAt(plain, first)} and ${lineAt(plain, second)}`;
    throw refusal(index, `old_str matches more than once, first at lines ${lines}. Quote more, or set replace_all.`);
  }
  return (function* (): Generator<Match> {
    for (let start = first; start >= 0; start = find(old, start + old.length)) {
      const end = Math.min(start + old.length, plain.length);
      yield { start, end, wanted: end < start + old.length ? wanted.replace(/\r?\n$/, "") : wanted, index };
    }
  })();
}

/** Says why `sought` may have missed, or which line was probably meant. */
function hintFor({ text, isGuessed }: TextFile, sought: string): string {
  if (isGuessed && sought.match(/\P{ASCII}/gu)?.some((character) => !text.includes(character))) {
    return "The file is not valid UTF-8, so its accents may read otherwise. Quote only ASCII, or pass its encoding.";
  }
  if (sought.split("\n").some((line) => /^\d+[:-]/.test(line) && !text.includes(line))) {
    return "Leave out the line numbers that a search put before the lines.";
  }
  if (sought.includes("\r") && !text.includes("\r")) return ENDINGS_ARE_KEPT;
  if (text.replace(/\r\n?/g, "\n").includes(sought)) {
    return "The file has stray carriage returns at these line breaks. Quote one line at a time.";
  }
  if (sought.includes("\\n") && text.includes(sought.replaceAll("\\n", "\n"))) {
    return "It has a backslash and an n where the file has a line break.";
  }
  const [opening = ""] = sought.trim().split("\n", 1);
  const at = opening ? text.indexOf(opening.trim()) : -1;
  if (at < 0) return "Read the file and copy the text exactly.";
  const start = text.lastIndexOf("\n", at) + 1;
  const quoted = sought
    .replace(/^\s*\n/, "")
    .trimEnd()
    .split("\n");
  const found = text.slice(start).split("\n", quoted.length);
  const line = lineAt(text, at);
  const differs = quoted.findIndex(
    (each, index) => !found[index]?.includes(each) || (index > 0 && !found[index].startsWith(each)),
  );
  const [indent = ""] = /^[ \t]*/.exec(found[differs] ?? "") ?? [];
  if (differs < 0 || quoted[differs]?.trim() !== found[differs]?.trim()) {
    return `Its start is at line ${line}: compare the whitespace and what follows.`;
  }
  return `Its start is at line ${line}, but line ${line + differs} is indented with ${JSON.stringify(indent)}.`;
}

function withLastBreak(text: string): string {
  return !text || text.endsWith("\n") ? text : `${text}\n`;
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
