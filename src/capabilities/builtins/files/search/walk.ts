/** Walks a workspace with ripgrep, for `grep` and `glob`. */

import picomatch from "picomatch";
import { ToolError } from "../../../../protocol/tool-result.js";
import { onAbort } from "../../../../support/async.js";
import { asBuffer } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { plainName } from "../look-alikes.js";
import { type Location, locationOf, pathsOf } from "../path-policy.js";

export const SEARCH_TIMEOUT_MS = 60_000;
const SECOND_SEARCH_MS = 3000;
const PATTERN_ADVICE = "Escape a literal bracket with \\. A pattern matches within one line, and has no look-around.";
const MOST_IGNORED_NAMED = 3;
const IGNORE_FILE = ".vibeignore";
const MOST_COMPLAINT_CHARS = 2000;

interface Walk {
  target: Location;
  args: readonly string[];
  /** What ends each record of the output. */
  separator: "\0" | "\n";
  includeIgnored: boolean;
  signal: AbortSignal;
  /** Returns false to end the walk. */
  onRecord(record: Buffer): boolean;
}

/** Resolves to whether the walk reached its end. */
export async function walk(
  workspace: Workspace,
  { target, args, separator, includeIgnored, signal, onRecord }: Walk,
): Promise<boolean> {
  const paths = pathsOf(workspace);
  const hasIgnoreFile = (await workspace.files.stat(paths.join(workspace.root, IGNORE_FILE)))?.kind === "file";
  const scope = ["--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null"];
  if (includeIgnored) scope.push("--no-ignore");
  else if (hasIgnoreFile) scope.push(`--ignore-file=${IGNORE_FILE}`);
  signal.throwIfAborted();

  const separatorByte = separator.charCodeAt(0);
  let pending: Buffer = Buffer.alloc(0);
  let complaint = "";
  let isWanted = true;
  const child = workspace.ripgrep([...scope, ...args, "--", target.shown === "-" ? "./-" : target.shown], {
    onOutput(chunk, stream) {
      if (stream === "stderr") complaint = (complaint + asBuffer(chunk)).slice(0, MOST_COMPLAINT_CHARS);
      if (stream === "stderr" || !isWanted) return;
      pending = Buffer.concat([pending, chunk]);
      for (let end = pending.indexOf(separatorByte); isWanted && end >= 0; end = pending.indexOf(separatorByte)) {
        isWanted = onRecord(pending.subarray(0, end));
        pending = pending.subarray(end + 1);
      }
      // Deferred, since a sandbox may deliver output before it returns the process.
      if (!isWanted) queueMicrotask(stop);
    },
  });
  function stop(): void {
    void child.stop();
  }
  const code = await child.exited.finally(onAbort(signal, stop));
  signal.throwIfAborted();
  // ripgrep also fails for a file that it cannot open, and for a folder with nothing to search.
  if (isWanted && code > 1 && !/\(os error \d+\)|No files were searched/.test(complaint)) {
    // ripgrep's own advice names flags that these tools do not have.
    const problem = complaint.replace(/\n\s*Consider enabling.*/s, "").trim() || `ripgrep exited with ${code}`;
    const advice = /regex/.test(problem) ? `\n${PATTERN_ADVICE}` : "";
    throw new ToolError(`The search failed: ${problem}${advice}`);
  }
  return isWanted;
}

/** Locates a path that ripgrep printed. ripgrep follows no link, so the path is already real. */
export function locateFound(workspace: Workspace, printed: string): Location {
  return locationOf(workspace, pathsOf(workspace).resolve(workspace.root, printed));
}

export type Remainder = { was_truncated: boolean; next?: { offset: number }; note?: string };

export function remainderText({ next, note }: Remainder): string | undefined {
  return note && `[${note}${next ? ` Next: offset ${next.offset}.` : ""}]`;
}

/** Runs a wider search after one that found nothing. Gives up, with undefined, after a few seconds. */
export async function searchAgain<Found>(
  search: (signal: AbortSignal) => Promise<Found>,
  signal: AbortSignal,
): Promise<Found | undefined> {
  const deadline = AbortSignal.timeout(SECOND_SEARCH_MS);
  try {
    return await search(AbortSignal.any([signal, deadline]));
  } catch (error) {
    if (!deadline.aborted) throw error;
    return undefined;
  }
}

/**
 * After a search that found nothing, a note that says whether ignore rules hid any matches. `search` looks again
 * without those rules, and gives the paths.
 */
export async function noteOnIgnored(
  search: (signal: AbortSignal) => Promise<string[]>,
  signal: AbortSignal,
): Promise<{ note?: string }> {
  const found = await searchAgain(search, signal);
  if (!found) return { note: "Ignored files were not searched. Set include_ignored." };
  const paths = [...new Set(found)];
  if (paths.length === 0) return {};
  const named = paths.slice(0, MOST_IGNORED_NAMED).join(", ") + (paths.length > MOST_IGNORED_NAMED ? " and more" : "");
  return { note: `Ignore rules hide matches: ${named}. Set include_ignored.` };
}

/** The fields of a result that say whether there is more. `found` counts all the results, shown or not. */
export function remainder(found: number, offset: number, shown: number, isComplete: boolean): Remainder {
  if (!isComplete) return { was_truncated: true, note: "Too many to page through. Narrow the search." };
  if (shown === 0 && found > 0) return { was_truncated: false, note: `offset is past the end: ${found} in all.` };
  if (offset + shown >= found) return { was_truncated: false };
  return { was_truncated: true, next: { offset: offset + shown }, note: `${found} in all.` };
}

/** A pattern without a slash matches names at any depth. Others match from `folder` or from the root. */
export function globFilter(workspace: Workspace, folder: Location, glob: string): (file: Location) => boolean {
  const isNegated = glob.startsWith("!");
  const pattern = isNegated ? glob.slice(1) : glob;
  if (!pattern) return () => true;
  checkGlob(pattern);
  // picomatch would take parentheses and bars for the syntax of a regular expression.
  const escaped = asSeen(pattern).replace(/(?<!\\)[()|]/g, "\\$&");
  const matches = picomatch(pattern.includes("/") ? escaped : `**/${escaped}`, { dot: true, noextglob: true });
  const prefix = `${folder.shown}/`;
  return ({ shown, real }) => {
    const spellings = [shown.startsWith(prefix) ? shown.slice(prefix.length) : shown, shown];
    if (pathsOf(workspace).isAbsolute(pattern)) spellings.push(real);
    return spellings.some((spelling) => matches(asSeen(spelling))) !== isNegated;
  };
}

/**
 * Spells look-alike characters in one way, so that a glob also finds names that only look like it. ASCII names need no
 * work.
 */
function asSeen(name: string): string {
  return /[^ -~]|\.{3}/.test(name) ? plainName(name) : name;
}

/** Matching backtracks, so a glob with many wildcards could stall the process. */
function checkGlob(glob: string): void {
  const stars = (text: string): number => text.match(/\*+/g)?.length ?? 0;
  const starriest = (_: string, list: string): string => list.split(",").sort((a, b) => stars(b) - stars(a))[0] ?? "";
  const groups = glob.split("{").length - 1;
  if (glob.length <= 1000 && groups <= 8) {
    let worst = glob;
    for (let pass = 0; pass < groups; pass++) worst = worst.replace(/\{([^{}]*)\}/g, starriest);
    if (worst.split("**").length <= 5 && worst.split("/").every((name) => stars(name) <= 4)) return;
  }
  throw new ToolError("The glob is too complex. Keep to 1,000 characters, 8 {} groups, 4 ** and 4 * in a name.");
}
