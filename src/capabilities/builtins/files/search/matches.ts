/**
 * Finds the lines that match a pattern. ripgrep is fastest when it need not sort, so the lines are gathered and sorted
 * later.
 */
import { isUtf8 } from "node:buffer";
import { ToolError } from "../../../../protocol/tool-result.js";
import { LEGACY } from "../../../../workspace/file-text.js";
import { isSecretPath } from "../../../../workspace/sensitive-files.js";
import type { FileInfo, Workspace } from "../../../../workspace/workspace.js";
import type { Location } from "../path-policy.js";
import { extensionOf, globFilter } from "./glob-filter.js";
import { locateFound, walk } from "./walk.js";

export interface Search {
  workspace: Workspace;
  target: Location & FileInfo;
  pattern: string;
  glob: string;
  includeIgnored: boolean;
  /** Whether to search files that hold a NUL, which ripgrep otherwise takes for binary. */
  includeBinary?: boolean;
  signal: AbortSignal;
}

/** A line that matched, as ripgrep printed it. A long line is cut. */
export interface Match {
  path: string;
  number: number;
  /** How many bytes come before the match: in UTF-8 if `isTranscoded`, and otherwise in the file's own encoding. */
  column: number;
  isTranscoded: boolean;
  bytes: Buffer;
}

interface Matches {
  byPath: Map<string, Match[]>;
  isComplete: boolean;
  /** The files in which ripgrep found matches, and then stopped at a NUL. */
  cutShort: string[];
}

export const BINARY_ADVICE = "Search with a command, such as grep -a.";
export const MOST_COLUMNS = 300;
const MOST_GATHERED = 10_000;
const BINARY_NOTICE = /binary file.*around offset \d+\)\r?$/;
const LEGACY_LETTER = /[\u00a0-\u017f\u2013-\u2122]/;
/** How ripgrep ends a line that it has cut, perhaps inside a character. */
export const CUT_END = /\P{ASCII}* \[\.\.\. [^\]]*\]\r?$/u;
/**
 * The line's number, and the match's column from 1. An empty match at the very end of a file has no column. That is why
 * the fields end in a NUL: with colons, a line that starts with a time would seem to have a column.
 */
const PLACE = /^(\d+)\0(?:(\d+)\0)?/;
const FORMAT = [
  "--line-number",
  "--column",
  "--field-match-separator=\\x00",
  "--with-filename",
  "--no-heading",
  `--max-columns=${MOST_COLUMNS}`,
  "--max-columns-preview",
];

/** ripgrep takes files as UTF-8, so a pattern with accents needs a second pass for those that are Windows-1252. */
export async function findMatches(search: Search): Promise<Matches> {
  const { workspace, target, pattern } = search;
  if (target.kind === "file" && isHidden(workspace, target)) {
    throw new ToolError(`${target.shown} may hold secrets, so grep skips it. Use read_file.`);
  }
  if (pattern.includes("\0")) throw new ToolError("A pattern cannot hold a NUL character.");
  const first = await gather(search, "auto", () => true);
  if (!first.isComplete || workspace.emulated || !LEGACY_LETTER.test(pattern)) return first;

  const second = await gather(search, LEGACY, isLegacy);
  const { byPath } = first;
  for (const [path, lines] of second.byPath) byPath.set(path, inOrderOnce([...lines, ...(byPath.get(path) ?? [])]));
  return { ...first, isComplete: second.isComplete };
}

/** Whether a line that ripgrep read as Windows-1252 was not UTF-8 in its file. */
function isLegacy(line: Buffer): boolean {
  // A line that ripgrep cut short may end inside a character.
  const text = line.toString().replace(CUT_END, "");
  // What Windows-1252 has beyond Latin-1 is in the bytes 80 to 9F, any of which continues a character in UTF-8.
  return !isUtf8(Buffer.from(text.replace(/[\u0100-\uffff]/g, "\x90"), "latin1"));
}

async function gather(search: Search, encoding: string, keeps: (line: Buffer) => boolean): Promise<Matches> {
  const { workspace, target, pattern, glob, includeIgnored, includeBinary, signal } = search;
  const { admits } = globFilter(workspace, target, glob);
  const byPath: Matches["byPath"] = new Map();
  const isTranscoded = encoding === LEGACY || Boolean(workspace.emulated);
  const reader = new MatchReader();
  const cutShort: string[] = [];
  let count = 0;
  let lastPrinted: string | undefined;
  /** The matches in the latest file. Unset if that file is left out of the results. */
  let kept: { path: string; matches: Match[] } | undefined;

  const files = [...typeFilter(glob), ...(includeBinary ? ["--text", "--max-count=1"] : [])];
  const isComplete = await walk(workspace, {
    target,
    args: [...FORMAT, ...files, "--smart-case", "--crlf", `--encoding=${encoding}`, `--regexp=${pattern}`],
    separator: "\n",
    includeIgnored,
    signal,
    onRecord(record) {
      const match = reader.read(record);
      if (!match && kept && BINARY_NOTICE.test(record.toString())) cutShort.push(kept.path);
      if (!match || !keeps(match.line)) return true;
      if (match.path !== lastPrinted) {
        lastPrinted = match.path;
        const file = locateFound(workspace, match.path);
        kept = admits(file) && !isHidden(workspace, file) ? { path: file.shown, matches: [] } : undefined;
        if (kept) byPath.set(kept.path, kept.matches);
      }
      if (!kept) return true;
      const [place = "", number, column = 1] = PLACE.exec(match.line.toString("latin1")) ?? [];
      // Copied, so that a line does not keep its whole chunk alive.
      const bytes = Buffer.from(match.line.subarray(place.length));
      kept.matches.push({ path: kept.path, number: Number(number), column: Number(column) - 1, isTranscoded, bytes });
      return ++count < MOST_GATHERED;
    },
  });
  if (reader.metBinary && target.kind === "file") {
    throw new ToolError(`${target.shown} matches, but it is a binary file. ${BINARY_ADVICE}`);
  }
  return { byPath, isComplete, cutShort };
}

/** Takes ripgrep's output a line at a time. A match is a path, a NUL and the line that matched. */
class MatchReader {
  metBinary = false;
  /** A name with a line break in it comes in pieces, and is skipped. */
  #isInName = false;

  read(record: Buffer): { path: string; line: Buffer } | undefined {
    const pathEnd = record.indexOf(0);
    if (pathEnd < 0) {
      const isNotice = BINARY_NOTICE.test(record.toString());
      this.metBinary ||= isNotice;
      this.#isInName = !isNotice;
    } else if (this.#isInName) this.#isInName = false;
    else return { path: record.toString("utf8", 0, pathEnd), line: record.subarray(pathEnd + 1) };
    return undefined;
  }
}

/**
 * Turns a glob such as `*.ts` into a file type, so that ripgrep skips other files. `--glob` would override ignore
 * files.
 */
function typeFilter(glob: string): string[] {
  const extension = extensionOf(glob);
  return extension ? [`--type-add=wanted:${extension}`, "--type=wanted"] : [];
}

function isHidden(workspace: Workspace, { real }: Location): boolean {
  return !workspace.isolated && isSecretPath(real, workspace.root);
}

/** Sorts matches by line. Of two matches on one line, it keeps the later in the list. */
function inOrderOnce(matches: readonly Match[]): Match[] {
  const byNumber = new Map(matches.map((match) => [match.number, match]));
  return [...byNumber.values()].sort((a, b) => a.number - b.number);
}
