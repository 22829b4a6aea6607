/** The lines that match a pattern. ripgrep is fastest in no particular order, so they are gathered to be sorted after. */
import { isUtf8 } from "node:buffer";
import { ToolError } from "../../../../protocol/tool-result.js";
import { iconvFor, LEGACY } from "../../../../workspace/file-text.js";
import { isSecretPath } from "../../../../workspace/sensitive-files.js";
import type { FileInfo, Workspace } from "../../../../workspace/workspace.js";
import type { Location } from "../path-policy.js";
import { globFilter, locateFound, walk } from "./walk.js";

interface Search {
  workspace: Workspace;
  target: Location & FileInfo;
  pattern: string;
  glob: string;
  includeIgnored: boolean;
  signal: AbortSignal;
}

interface Matches {
  /** Each line is its number, a colon and its text. */
  byPath: Map<string, Buffer[]>;
  isComplete: boolean;
}

export const MOST_COLUMNS = 300;
const MOST_GATHERED = 10_000;
const BINARY_NOTICE = /binary file.*around offset \d+\)\r?$/;
const LEGACY_LETTER = /[\u00a0-\u017f\u2013-\u2122]/;
/** How ripgrep ends a line that it has cut, perhaps inside a character. */
export const CUT_END = /\P{ASCII}* \[\.\.\. [^\]]*\]\r?$/u;
const FORMAT = [
  "--line-number",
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

  const iconv = await iconvFor(LEGACY);
  // A line that ripgrep cut short may end inside a character.
  const isLegacy = (line: Buffer): boolean => !isUtf8(iconv.encode(line.toString().replace(CUT_END, ""), LEGACY));
  const second = await gather(search, LEGACY, isLegacy);
  const { byPath } = first;
  for (const [path, lines] of second.byPath) byPath.set(path, inOrderOnce([...lines, ...(byPath.get(path) ?? [])]));
  return { byPath, isComplete: second.isComplete };
}

async function gather(search: Search, encoding: string, keeps: (line: Buffer) => boolean): Promise<Matches> {
  const { workspace, target, pattern, glob, includeIgnored, signal } = search;
  const isWanted = globFilter(workspace, target, glob);
  const byPath: Matches["byPath"] = new Map();
  const reader = new MatchReader();
  let count = 0;
  let lastPrinted: string | undefined;
  /** Of the latest file, unless it is left out. */
  let lines: Buffer[] | undefined;

  const isComplete = await walk(workspace, {
    target,
    args: [...FORMAT, ...typeFilter(glob), "--smart-case", "--crlf", `--encoding=${encoding}`, `--regexp=${pattern}`],
    separator: "\n",
    includeIgnored,
    signal,
    onRecord(record) {
      const match = reader.read(record);
      if (!match || !keeps(match.line)) return true;
      if (match.path !== lastPrinted) {
        lastPrinted = match.path;
        const file = locateFound(workspace, match.path);
        lines = isWanted(file) && !isHidden(workspace, file) ? [] : undefined;
        if (lines) byPath.set(file.shown, lines);
      }
      if (!lines) return true;
      // Copied, so that a line does not keep its whole chunk alive.
      lines.push(Buffer.from(match.line));
      return ++count < MOST_GATHERED;
    },
  });
  if (reader.metBinary && target.kind === "file") {
    throw new ToolError(`${target.shown} matches, but it is a binary file.`);
  }
  return { byPath, isComplete };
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

/** A file type spares ripgrep the other files, and unlike --glob it does not override ignore files. */
function typeFilter(glob: string): string[] {
  const extension = glob.startsWith("!") ? undefined : /\*\.\w+$/.exec(glob)?.[0];
  return extension ? [`--type-add=wanted:${extension}`, "--type=wanted"] : [];
}

function isHidden(workspace: Workspace, { real }: Location): boolean {
  return !workspace.isolated && isSecretPath(real, workspace.root);
}

/** Of two lines with one number, keeps the later. */
function inOrderOnce(lines: readonly Buffer[]): Buffer[] {
  const byNumber = new Map(lines.map((line) => [Number.parseInt(line.toString(), 10), line]));
  return [...byNumber].sort(([a], [b]) => a - b).map(([, line]) => line);
}
