/** Writes grep's matches as rows of `path:line:text` for the result, and in a shorter form for the model. */
import { buffer } from "node:stream/consumers";
import type { Annotations } from "../../../../protocol/record.js";
import type { Secrets } from "../../../../support/secrets.js";
import { PAGE_CHARS } from "../../../../workspace/file-page.js";
import { decode, LEGACY } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines } from "../../model-text.js";
import { MOST_FILE_BYTES } from "../file-access.js";
import { CUT_END, type Match, MOST_COLUMNS } from "./matches.js";
import { locateFound, type Remainder, remainderText } from "./walk.js";

/** The lines of a file. `isLegacy` says that it was read as Windows-1252, in which each character is one byte. */
type FileLines = { path: string; lines: readonly string[]; isLegacy: boolean };
/** A line of a result. `mark` is ":" for a match and "-" for context. A line that a hook wrote may have only `text`. */
type Row = { path: string | undefined; number: number; mark: string | undefined; text: string };

const MOST_NUMBERED_CONTEXT = 4;
/**
 * The part of a row after its path. A file name with a time in it, such as `10:30:00.log`, matches too, so a result
 * lists such paths in its `paths_with_times` annotation.
 */
export const AFTER_PATH = /:(\d+)([:-])(.*)/s;

/** One text for each match that fits in a result: `path:line:text`, and around it `path:line-text` for context. */
export async function describeMatches(
  workspace: Workspace,
  page: readonly Match[],
  context: number,
  secrets: Secrets,
): Promise<string[]> {
  const texts: string[] = [];
  let room = PAGE_CHARS;
  let file: FileLines | undefined;
  let shownUpTo = 0;
  for (const [index, match] of page.entries()) {
    const { path, number } = match;
    const text = (await decode(match.bytes)).text.replace(/\r$/, "");
    if (path !== page[index - 1]?.path) shownUpTo = 0;
    const isCut = CUT_END.test(text);
    if ((isCut || context > 0) && file?.path !== path) file = await linesOf(workspace, path);
    const { lines = [], isLegacy = false } = file?.path === path ? file : {};
    const next = page[index + 1];
    // The context stops short of lines that are shown already, and of the next match.
    const first = Math.max(number - Math.max(context, 0), shownUpTo + 1);
    const last = Math.min(number + context, lines.length, next?.path === path ? next.number - 1 : Infinity);

    const rows: string[] = [];
    for (let at = first; at <= Math.max(last, number); at++) {
      const whole = lines[at - 1];
      if (whole !== undefined) {
        const matchAt = at === number ? secrets.hide(textBefore(match, whole, isLegacy)).length : 0;
        rows.push(`${path}:${at}${at === number ? ":" : "-"}${clip(secrets.hide(whole), matchAt, isLegacy)}`);
      } else if (at === number) {
        // The cut may have split a key, and a stream holds back what could be the start of one.
        rows.push(`${path}:${at}:${isCut ? `${secrets.hideInStream().push(text.replace(CUT_END, ""))}[...]` : text}`);
      }
      shownUpTo = at;
    }
    room -= JSON.stringify(rows).length;
    if (room < 0 && texts.length > 0) break;
    texts.push(rows.join("\n"));
  }
  return texts;
}

/** Gives no lines if the file is too large to hold, or has gone since the search. */
async function linesOf(workspace: Workspace, path: string): Promise<FileLines> {
  const { real } = locateFound(workspace, path);
  const info = await workspace.files.stat(real);
  if (info?.kind !== "file" || info.size > MOST_FILE_BYTES) return { path, lines: [], isLegacy: false };
  const { text, encoding, isBinary } = await decode(await buffer(workspace.files.read(real)));
  return { path, lines: isBinary ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/), isLegacy: encoding === LEGACY };
}

function textBefore({ column, isTranscoded }: Match, line: string, isLegacy: boolean): string {
  const start = line.slice(0, column);
  return isLegacy && !isTranscoded ? start : Buffer.from(start).toString("utf8", 0, column);
}

/** Cuts a long line down to the part around its match. The column that it names is the one that `read_file` takes. */
function clip(line: string, matchAt: number, isLegacy: boolean): string {
  if (line.length <= MOST_COLUMNS) return line;
  const start = Math.max(0, Math.min(matchAt - MOST_COLUMNS / 3, line.length - MOST_COLUMNS));
  const before = start > 0 ? `[column ${isLegacy ? start : Buffer.byteLength(line.slice(0, start))}] ` : "";
  const after = start + MOST_COLUMNS < line.length ? "[...]" : "";
  return before + line.slice(start, start + MOST_COLUMNS).toWellFormed() + after;
}

/** The result as the model reads it, with each file's name once, above that file's lines. */
export function resultText(result: Remainder & { matches: string }, annotations: Annotations): string {
  const pathsWithTimes = (annotations.paths_with_times ?? []) as string[];
  const runs: Row[][] = [];
  for (const whole of result.matches.split("\n")) {
    const pathEnd = pathsWithTimes.find((path) => whole.startsWith(`${path}:`))?.length ?? whole.search(AFTER_PATH);
    const [, number, mark, text = whole] = AFTER_PATH.exec(whole.slice(pathEnd)) ?? [];
    const path = mark && whole.slice(0, pathEnd);
    const row = { path, number: Number(number), mark, text };
    const last = runs.at(-1)?.at(-1);
    if (last && last.path === path && last.number + 1 === row.number) runs.at(-1)?.push(row);
    else runs.push([row]);
  }
  const texts = runs.map((run, at) => {
    const path = run[0]?.path;
    return path === undefined || path === runs[at - 1]?.[0]?.path ? runText(run) : `${path}\n${runText(run)}`;
  });
  return joinLines(texts.join("\n") || "No matches.", remainderText(result));
}

/**
 * Writes consecutive lines. A line number costs as many tokens as half a line of code, so in a long run only the
 * matches are numbered.
 */
function runText(run: readonly Row[]): string {
  const numbered = ({ number, mark, text }: Row): string => (mark ? number + mark + text : text);
  if (run.filter(({ mark }) => mark === "-").length <= MOST_NUMBERED_CONTEXT) return run.map(numbered).join("\n");
  const lines = run.map((row) => (row.mark === ":" ? numbered(row) : row.text));
  return `[Lines ${run[0]?.number}-${run.at(-1)?.number}]\n${lines.join("\n")}`;
}
