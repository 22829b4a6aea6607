import type { Annotations } from "../../../../protocol/record.js";
import { ToolResult } from "../../../../protocol/tool-result.js";
import type { JsonObject } from "../../../../support/json.js";
import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import type { Secrets } from "../../../../support/secrets.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import { PAGE_CHARS } from "../../../../workspace/file-page.js";
import { bomOf, decode, decodeFile, guessEncoding, LEGACY } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { MOST_FILE_BYTES, readBytes, reading, readRequest } from "../file-access.js";
import { lookAlikePattern } from "../look-alikes.js";
import { CUT_END, findMatches, type Match, MOST_COLUMNS } from "./matches.js";
import {
  locateFound,
  noteOnIgnored,
  type Remainder,
  remainder,
  remainderText,
  SEARCH_TIMEOUT_MS,
  searchAgain,
} from "./walk.js";

type Args = {
  pattern: string;
  path?: string;
  glob?: string;
  context?: number;
  max_matches?: number;
  offset?: number;
  include_ignored?: boolean;
};
/** In a legacy file, each character is one byte. */
type FileLines = { path: string; lines: readonly string[]; isLegacy: boolean };
/** A line of a result. `mark` is ":" for a match and "-" for context. A line that a hook wrote may have only `text`. */
type Row = { path: string | undefined; number: number; mark: string | undefined; text: string };

const MOST_CONTEXT_LINES = 100;
const IGNORE_CASE_NAMES = ["ignore_case", "ignoreCase", "case_insensitive", "-i"];
const NO_MATCHES = { matches: "", match_count: 0, was_truncated: false };
const LOOKS_ALIKE = "These only look like the pattern: a space, a quote, a dash or an accent differs.";
const MOST_NUMBERED_CONTEXT = 4;
/** What follows a row's path. A name with a time in it, such as `10:30:00.log`, holds the same. */
const AFTER_PATH = /:(\d+)([:-])(.*)/s;
const RESULT_SCHEMA = object(
  { matches: { ...STRING, description: "Lines of path:line:text" }, match_count: INTEGER, was_truncated: BOOLEAN },
  { next: object({ offset: INTEGER }), note: STRING },
);

/**
 * The `grep` tool. Lines of `context` read `path:line-text`. Of a long run of them, the model is given the range in
 * place of each number. If the search itself was approved, the rule or function that asked does not hide files again.
 */
export function grep(workspace: Workspace): Tool {
  return tool({
    name: "grep",
    description: "Search files by regex, in smart case.",
    inputSchema: object(
      { pattern: STRING },
      {
        path: STRING,
        glob: STRING,
        context: { ...INTEGER, maximum: MOST_CONTEXT_LINES },
        max_matches: atLeast(1),
        offset: atLeast(0),
        include_ignored: BOOLEAN,
      },
    ),
    repairArguments,
    ...plainText(RESULT_SCHEMA, resultText, { expires: true }),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async (args: Args, target, context) => {
      const { pattern, glob = "", offset = 0, max_matches = 100, include_ignored = false } = args;
      const isCovered = await context.permissions.within(readRequest("grep", args, target.shown));
      const search = async (pattern: string, includeIgnored: boolean, signal: AbortSignal) => {
        const { byPath, isComplete } = await findMatches({ workspace, target, pattern, glob, includeIgnored, signal });
        const found: Match[] = [];
        for (const [path, matches] of [...byPath].sort(([a], [b]) => (a < b ? -1 : 1))) {
          if (path !== target.shown && !(await isCovered(readRequest("grep", args, path)))) continue;
          found.push(...matches);
        }
        return { found, isComplete };
      };

      let { found, isComplete } = await search(pattern, include_ignored, context.signal);
      if (found.length === 0 && !include_ignored && target.kind === "directory") {
        const ignored = async (signal: AbortSignal) =>
          (await search(pattern, true, signal)).found.map(({ path }) => path);
        const { note } = await noteOnIgnored(ignored, context.signal);
        if (note) return { ...NO_MATCHES, note };
      }
      if (found.length === 0 && pattern.includes("\\|"))
        return { ...NO_MATCHES, note: 'Here \\| is a literal bar. For "or", write |.' };
      const loose = found.length === 0 ? lookAlikePattern(pattern) : pattern;
      if (loose !== pattern) {
        const alike = await searchAgain((signal) => search(loose, include_ignored, signal), context.signal);
        if (alike) ({ found, isComplete } = alike);
      }
      const page = found.slice(offset, offset + max_matches);
      const shown = await describeMatches(workspace, page, args.context ?? 0, context.secrets);
      const gotAllItAskedFor = shown.length === args.max_matches;
      const more = remainder(found.length, offset, shown.length, isComplete);
      const value = {
        matches: shown.join("\n"),
        match_count: shown.length,
        ...more,
        ...(loose !== pattern && shown.length > 0 && { note: `${LOOKS_ALIKE} ${more.note ?? ""}`.trim() }),
        was_truncated: more.was_truncated && !gotAllItAskedFor,
      };
      const paths_with_times = [...new Set(page.map(({ path }) => path))].filter((path) => AFTER_PATH.test(path));
      return paths_with_times.length > 0 ? new ToolResult({ value, annotations: { paths_with_times } }) : value;
    }),
  });
}

function repairArguments(given: JsonObject): JsonObject {
  const names = { query: "pattern", include: "glob", limit: "max_matches", context_lines: "context", "-C": "context" };
  const args = renamed(given, names);
  const honoursIgnoreFiles = String(args.use_default_ignore).toLowerCase();
  if (honoursIgnoreFiles === "false") args.include_ignored = true;
  if (["true", "false"].includes(honoursIgnoreFiles)) delete args.use_default_ignore;
  const caseFlag = IGNORE_CASE_NAMES.find((name) => String(args[name]) === "true");
  if (caseFlag && typeof args.pattern === "string") {
    args.pattern = `(?i)${args.pattern}`;
    delete args[caseFlag];
  }
  // Several globs, as a list or as "*.py,*.go".
  const globs = typeof args.glob === "string" && !args.glob.includes("{") ? args.glob.split(/[, ]+/) : args.glob;
  if (Array.isArray(globs) && globs.length > 1 && globs.every((glob) => /^\*\.[\w.]+$/.test(String(glob)))) {
    args.glob = `{${globs.join(",")}}`;
  }
  return args;
}

/** One text for each match that fits in a result: `path:line:text`, and around it `path:line-text` for context. */
async function describeMatches(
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
    const text = (await decode(match.bytes)).replace(/\r$/, "");
    if (path !== page[index - 1]?.path) shownUpTo = 0;
    const isCut = CUT_END.test(text);
    if ((isCut || context > 0) && file?.path !== path) file = await linesOf(workspace, path);
    const { lines = [], isLegacy = false } = file?.path === path ? file : {};
    const next = page[index + 1];
    const last = Math.min(number + context, lines.length, next?.path === path ? next.number - 1 : Infinity);

    const rows: string[] = [];
    for (let at = Math.max(Math.min(number - context, number), shownUpTo + 1); at <= Math.max(last, number); at++) {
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

/** None, if the file is too large to hold or has gone since the search. */
async function linesOf(workspace: Workspace, path: string): Promise<FileLines> {
  const { real } = locateFound(workspace, path);
  const info = await workspace.files.stat(real);
  if (info?.kind !== "file" || info.size > MOST_FILE_BYTES) return { path, lines: [], isLegacy: false };
  const bytes = await readBytes(workspace, real);
  const lines = (await decodeFile(bytes))?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  return { path, lines, isLegacy: !bomOf(bytes).encoding && guessEncoding(bytes) === LEGACY };
}

function textBefore({ column, isTranscoded }: Match, line: string, isLegacy: boolean): string {
  const start = line.slice(0, column);
  return isLegacy && !isTranscoded ? start : Buffer.from(start).toString("utf8", 0, column);
}

/** Of a long line, the part around its match. The column is the one that `read_file` takes. */
function clip(line: string, matchAt: number, isLegacy: boolean): string {
  if (line.length <= MOST_COLUMNS) return line;
  const start = Math.max(0, Math.min(matchAt - MOST_COLUMNS / 3, line.length - MOST_COLUMNS));
  const before = start > 0 ? `[column ${isLegacy ? start : Buffer.byteLength(line.slice(0, start))}] ` : "";
  const after = start + MOST_COLUMNS < line.length ? "[...]" : "";
  return before + line.slice(start, start + MOST_COLUMNS).toWellFormed() + after;
}

/** Names each file once, above its lines. */
function resultText(result: Remainder & { matches: string }, annotations: Annotations): string {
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

/** A number costs about as much as half a line of code, so in a long run of lines only the matches have one. */
function runText(run: readonly Row[]): string {
  const numbered = ({ number, mark, text }: Row): string => (mark ? number + mark + text : text);
  if (run.filter(({ mark }) => mark === "-").length <= MOST_NUMBERED_CONTEXT) return run.map(numbered).join("\n");
  const lines = run.map((row) => (row.mark === ":" ? numbered(row) : row.text));
  return `[Lines ${run[0]?.number}-${run.at(-1)?.number}]\n${lines.join("\n")}`;
}
