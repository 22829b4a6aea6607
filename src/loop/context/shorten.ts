/** Makes a result's text short enough to send, and tells the model how to get the rest. */

import { FAILURE_MARK, FAILURE_WORD, foldNoise, type Line, lengthOfTestRun } from "./noise.js";
import { READ_OUTPUT } from "./pointers.js";

/** A log is seldom read from end to end, so it gets less room than text that the model asked to see. */
const MOST_LOG_CHARS = 12_000;
const SHORTEST_CLIP = 500;
/** What the mark of a gap takes. */
const GAP_CHARS = 30;
const LINES_AFTER_FAILURE = 25;
/** Python prints a traceback before its error, and Go a test's messages before its verdict. */
const LINES_BEFORE_FAILURE = 8;
/** Judging millions of lines would take hundreds of megabytes, and few of them can be shown. */
const MOST_JUDGED_LINES = 100_000;
const JUDGED_END_CHARS = 20_000;

/** `log` is the tool's `foldNoise`: whether the text is a log, or only starts with one. */
type Shortening = { id: number; firstLine: number; maxChars: number; log: boolean | "start" };

/** `isPartial` says that the text points to `read_output`, which knows the result as `id`. */
export function shorten(
  whole: string,
  { id, firstLine, maxChars, log }: Shortening,
): { text: string; isPartial: boolean } {
  if (!log && whole.length <= maxChars) return { text: whole, isPartial: false };
  const { lines, isSampled } = linesToJudge(whole, firstLine);
  const logLength = log === "start" ? lengthOfTestRun(lines) : log ? lines.length : 0;
  const { kept: keptOfLog, folded } = foldNoise(lines.slice(0, logLength));
  if (log === "start" && folded.length === 0 && whole.length <= maxChars) return { text: whole, isPartial: false };
  const kept = keptOfLog.concat(lines.slice(logLength));
  const room = log === "start" || !log ? maxChars : Math.min(maxChars, MOST_LOG_CHARS);
  const isTooLong = kept.reduce((length, line) => length + line.text.length + 1, -1) > room;
  const text = isTooLong ? excerpt(kept, room) : kept.map((line) => line.text).join("\n");
  const notes = folded.length > 0 ? [`Folded ${folded.join(", ")}.`] : [];
  if (isTooLong || isSampled) notes.push("Cut to fit.");
  if (notes.length === 0) return { text, isPartial: false };
  return { text: `${text}\n[${notes.join(" ")} ${READ_OUTPUT} id ${id} has it all.]`, isPartial: true };
}

/** All lines, up to a limit. Past it, only the failures and the end, with a mark for each gap. */
function linesToJudge(whole: string, firstLine: number): { lines: Line[]; isSampled: boolean } {
  const lines: Line[] = [];
  let keptUpTo = firstLine - 1;
  let keepUntil = keptUpTo + MOST_JUDGED_LINES;
  let isSampled = false;
  for (let [at, number] = [0, firstLine]; at < whole.length; number++) {
    const end = whole.indexOf("\n", at) + 1 || whole.length + 1;
    const text = whole.slice(at, end - 1);
    at = end;
    const mayKeepMore = number > keepUntil && lines.length < 2 * MOST_JUDGED_LINES;
    if (mayKeepMore && FAILURE_MARK.test(text)) keepUntil = number + LINES_AFTER_FAILURE;
    if (number > keepUntil && end < whole.length - JUDGED_END_CHARS) continue;
    if (number > keptUpTo + 1) {
      isSampled = true;
      lines.push({ number: keptUpTo + 1, text: gapMark(keptUpTo + 1, number - 1) });
    }
    lines.push({ number, text });
    keptUpTo = number;
  }
  return { lines, isSampled };
}

function gapMark(first: number, last: number): string {
  return `[... lines ${first}-${last} ...]`;
}

/** The start, the end, and the failures between them, with as much of what surrounds each failure as fits. */
function excerpt(lines: readonly Line[], maxChars: number): string {
  const clipAt = Math.max(Math.min(SHORTEST_CLIP, maxChars / 4), maxChars / lines.length - GAP_CHARS);
  const chosen = new Set<number>();
  let used = 0;
  /** Chooses lines in this order until `share` of the room is used. */
  const choose = (indexes: Iterable<number>, share: number): void => {
    for (const at of indexes) {
      const line = lines[at];
      if (!line || chosen.has(at)) continue;
      const opensGap = !chosen.has(at - 1) && !chosen.has(at + 1);
      const size = Math.min(line.text.length, clipAt + GAP_CHARS) + 1 + (opensGap ? GAP_CHARS : 0);
      if (used + size > maxChars * share && chosen.size > 0) return;
      used += size;
      chosen.add(at);
    }
  };
  const fromStart = lines.map((_, at) => at);
  const matching = (pattern: RegExp): number[] => fromStart.filter((at) => pattern.test((lines[at] as Line).text));

  const fromEnd = fromStart.toReversed();
  choose(fromStart, 0.1);
  choose(fromEnd, 0.3);
  const failures = matching(FAILURE_MARK);
  choose(withHeadings(failures, lines), 0.7);
  const shownFailures = failures.filter((at) => chosen.has(at));
  for (let step = 1; step <= LINES_AFTER_FAILURE; step++) {
    const around = shownFailures.flatMap((at) => (step > LINES_BEFORE_FAILURE ? at + step : [at + step, at - step]));
    choose(around, 0.9);
  }
  choose(matching(FAILURE_WORD), 0.9);
  choose(fromStart, (1 + used / maxChars) / 2);
  choose(fromEnd, 1);

  const parts: string[] = [];
  let next = 0;
  for (const at of [...chosen, lines.length].sort((a, b) => a - b)) {
    if (at > next) parts.push(gapMark((lines[next] as Line).number, (lines[at - 1] as Line).number));
    if (lines[at]) parts.push(clip(lines[at], clipAt));
    next = at + 1;
  }
  return parts.join("\n");
}

/** Each index, after that of the line under which its own is indented. A linter names the file only there. */
function* withHeadings(indexes: readonly number[], lines: readonly Line[]): Iterable<number> {
  let [heading, at] = [0, 0];
  for (const index of indexes) {
    for (; at <= index; at++) if (/^\S/.test((lines[at] as Line).text)) heading = at;
    yield* [heading, index];
  }
}

function clip({ number, text }: Line, maxChars: number): string {
  if (text.length <= maxChars + GAP_CHARS) return text;
  const half = Math.max(1, Math.floor(maxChars / 2));
  const gap = `[... line ${number}, columns ${half}-${text.length - half} ...]`;
  return (text.slice(0, half) + gap + text.slice(-half)).toWellFormed();
}
