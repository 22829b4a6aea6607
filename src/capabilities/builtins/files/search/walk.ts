/** Walks a workspace with ripgrep, for `grep` and `glob`. */

import { ToolError } from "../../../../protocol/tool-result.js";
import { mapInBatches, onAbort } from "../../../../support/async.js";
import { asBuffer } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { type Location, locationOf, pathsOf } from "../path-policy.js";
import { globFilter } from "./glob-filter.js";

export const SEARCH_TIMEOUT_MS = 60_000;
const SECOND_SEARCH_MS = 3000;
const PATTERN_ADVICE = "Escape a literal bracket with \\. A pattern matches within one line, and has no look-around.";
const MOST_NAMED = 3;
const IGNORE_FILE = ".vibeignore";
const MOST_COMPLAINT_CHARS = 2000;

/** ripgrep does not take the pattern as a regular expression. */
export class PatternError extends ToolError {}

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
    if (/regex/.test(problem)) throw new PatternError(`The search failed: ${problem}\n${PATTERN_ADVICE}`);
    throw new ToolError(`The search failed: ${problem}`);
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
): Promise<string | undefined> {
  const found = await searchAgain(search, signal);
  if (!found) return "Ignored files were not searched. Set include_ignored.";
  return noteNaming("Ignore rules hide matches", found, "Set include_ignored.");
}

/**
 * After a search that found nothing, a note that names the symbolic links that fit `glob` or that it leads through.
 * ripgrep lists no link, so they are looked for in the folders that it walks.
 */
export async function noteOnLinks(
  workspace: Workspace,
  target: Location,
  glob: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const paths = pathsOf(workspace);
  const { admits } = globFilter(workspace, target, glob);
  const isWanted = (link: Location): boolean => admits(link) || glob.split("/").includes(paths.basename(link.real));
  const links = await searchAgain(async (signal) => {
    const folders = new Set([target.real]);
    const onRecord = (record: Buffer): boolean => {
      let folder = paths.dirname(locateFound(workspace, record.toString()).real);
      for (; folder.length > target.real.length && !folders.has(folder); folder = paths.dirname(folder))
        folders.add(folder);
      return true;
    };
    await walk(workspace, { target, args: ["--files"], separator: "\0", includeIgnored: false, signal, onRecord });
    return mapInBatches([...folders].sort(), async (folder) => {
      signal.throwIfAborted();
      const entries = await workspace.files.list(folder).catch(() => []);
      return entries.flatMap(({ name, kind }) =>
        kind === "other" ? locationOf(workspace, paths.join(folder, name)) : [],
      );
    });
  }, signal);
  const wanted = (links ?? []).flat().filter(isWanted);
  return noteNaming(
    "Links are not followed",
    wanted.map(({ shown }) => shown),
    "Pass one as path.",
  );
}

/** A note that names the first few of `found`. Undefined if there are none. */
export function noteNaming(fact: string, found: readonly string[], remedy: string): string | undefined {
  const paths = [...new Set(found)];
  if (paths.length === 0) return undefined;
  return `${fact}: ${paths.slice(0, MOST_NAMED).join(", ")}${paths.length > MOST_NAMED ? " and more" : ""}. ${remedy}`;
}

/**
 * The fields of a result that say whether there is more. `found` counts all the results, shown or not. `remark` comes
 * first in the note.
 */
export function remainder(
  found: number,
  offset: number,
  shown: number,
  isComplete: boolean,
  remark?: string,
): Remainder {
  const note = (text: string): string => (remark ? `${remark} ${text}` : text);
  if (!isComplete) return { was_truncated: true, note: note("Too many to page through. Narrow the search.") };
  if (shown === 0 && found > 0) return { was_truncated: false, note: `offset is past the end: ${found} in all.` };
  if (offset + shown >= found) return { was_truncated: false, ...(remark && { note: remark }) };
  return { was_truncated: true, next: { offset: offset + shown }, note: note(`${found} in all.`) };
}
