import type { StructuredPatchHunk } from "diff";
import { countLines, lineEnd, withLf } from "../../../../workspace/file-text.js";
import { linesOf } from "./text-file.js";

type Block = { old_start_line: number; new_start_line: number; old_lines: string[]; new_lines: string[] };

export interface ChangeDescription {
  /** Unified. */
  diff: string;
  /** Empty if the diff was cut. */
  blocks: Block[];
  linesChanged: number;
}

/** The lines around a change, as they were and as they are now. `skipped` counts the lines before them. */
type Stretch = { old: string; changed: string; skipped: number };

const CONTEXT_LINES = 3;
const MOST_DIFF_CHARS = 100_000;
const MOST_DIFF_MS = 250;
const MOST_COMPARED_CHANGES = 50_000;

/** `before` is undefined for a new file. */
export async function describeChange(
  path: string,
  before: string | undefined,
  after: string,
): Promise<ChangeDescription> {
  const stretch = stretchThatDiffers(before ?? "", after);
  const name = /\p{Cc}/u.test(path) ? JSON.stringify(path) : path;
  const prefixed = (side: string): string => (name === path && !path.startsWith("/") ? `${side}/${name}` : name);
  const header = `--- ${before === undefined ? "/dev/null" : prefixed("a")}\n+++ ${prefixed("b")}\n`;
  const hunks = await shortestHunks(stretch);
  const shown = hunks ?? wholesale(stretch);
  const diff = header + shown.map(formatHunk).join("");
  const blocks = shown.flatMap(blocksOf);
  const linesChanged = hunks
    ? blocks.reduce((sum, block) => sum + Math.max(block.old_lines.length, block.new_lines.length), 0)
    : countChanged(stretch);
  if (diff.length <= MOST_DIFF_CHARS) return { diff, blocks, linesChanged };
  return {
    diff: `${diff.slice(0, MOST_DIFF_CHARS).toWellFormed()}\n[The rest of this diff is not shown]\n`,
    blocks: [],
    linesChanged,
  };
}

/**
 * The lines from the first difference to the last, with their context. Only these are compared, so that a small edit to
 * a large file stays cheap.
 */
function stretchThatDiffers(before: string, after: string): Stretch {
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  while (start < shorter && before.charCodeAt(start) === after.charCodeAt(start)) start++;
  let tail = 0;
  const fromEnd = (text: string): number => text.charCodeAt(text.length - 1 - tail);
  while (tail < shorter - start && fromEnd(before) === fromEnd(after)) tail++;
  for (let lines = 0; lines <= CONTEXT_LINES; lines++) {
    start = start > 0 ? before.lastIndexOf("\n", start - 1) : -1;
    tail = before.length - (before.indexOf("\n", before.length - tail) + 1 || before.length);
  }
  start++;
  const stretchOf = (text: string): string => withLf(text.slice(start, text.length - tail));
  return { old: stretchOf(before), changed: stretchOf(after), skipped: countLines(before.slice(0, start)) };
}

/** The shortest diff of a stretch. Undefined if one side is empty, or if finding the diff would take too long. */
async function shortestHunks(stretch: Stretch): Promise<StructuredPatchHunk[] | undefined> {
  const { old, changed, skipped } = stretch;
  if (!old || !changed) return undefined;
  // The search holds every line in memory, and could not finish with so many changes.
  if (countLines(old) === countLines(changed) && countChanged(stretch) > MOST_COMPARED_CHANGES) return undefined;
  const { structuredPatch } = await import("diff");
  const patch = structuredPatch("", "", old, changed, "", "", { context: CONTEXT_LINES, timeout: MOST_DIFF_MS });
  return patch?.hunks.map((hunk) => ({
    ...hunk,
    oldStart: hunk.oldStart + skipped,
    newStart: hunk.newStart + skipped,
  }));
}

/**
 * A diff that removes every line and adds every line. It is correct but not the shortest, and is cut at
 * `MOST_DIFF_CHARS`.
 */
function wholesale({ old, changed, skipped }: Stretch): StructuredPatchHunk[] {
  if (old === changed) return [];
  const marked = (sign: string, text: string): string[] =>
    linesOf(text.slice(0, MOST_DIFF_CHARS)).flatMap((line) =>
      line.endsWith("\n") ? sign + line.slice(0, -1) : [sign + line, "\\ No newline at end of file"],
    );
  const [start, lines] = [skipped + 1, [...marked("-", old), ...marked("+", changed)]];
  return [{ oldStart: start, oldLines: countLines(old), newStart: start, newLines: countLines(changed), lines }];
}

/**
 * Counts changed lines by comparing each line with the one at the same position. This is exact unless lines were added
 * or removed.
 */
function countChanged({ old, changed }: Stretch): number {
  let count = 0;
  for (let [a, b] = [0, 0]; a < old.length || b < changed.length; ) {
    const [endOfA, endOfB] = [lineEnd(old, a), lineEnd(changed, b)];
    if (old.slice(a, endOfA) !== changed.slice(b, endOfB)) count++;
    [a, b] = [endOfA, endOfB];
  }
  return count;
}

function formatHunk({ oldStart, oldLines, newStart, newLines, lines }: StructuredPatchHunk): string {
  const range = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
  return `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join("\n")}\n`;
}

/** The runs of changed lines in a hunk. */
function blocksOf({ oldStart, newStart, lines }: StructuredPatchHunk): Block[] {
  const blocks: Block[] = [];
  let [oldLine, newLine] = [oldStart, newStart];
  let block: Block | undefined;
  for (const line of lines) {
    const sign = line[0];
    if (sign === "\\") continue;
    if (sign === " ") block = undefined;
    else if (!block) {
      block = { old_start_line: oldLine, new_start_line: newLine, old_lines: [], new_lines: [] };
      blocks.push(block);
    }
    block?.[sign === "-" ? "old_lines" : "new_lines"].push(line.slice(1));
    if (sign !== "+") oldLine++;
    if (sign !== "-") newLine++;
  }
  return blocks;
}
