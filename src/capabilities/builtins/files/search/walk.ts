/** Walks a workspace with ripgrep, for `grep` and `glob`. */

import { ToolError } from "../../../../protocol/tool-result.js";
import { onAbort } from "../../../../support/async.js";
import { asBuffer } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { type Location, locationOf, pathsOf } from "../path-policy.js";

export const SEARCH_TIMEOUT_MS = 60_000;
const IGNORE_FILE = ".vibeignore";
const MOST_COMPLAINT_CHARS = 2000;

interface Walk {
  target: Location;
  args: readonly string[];
  /** What ends each record of the output. */
  separator: "\0" | "\n";
  signal: AbortSignal;
  /** Returns false to end the walk. */
  onRecord(record: Buffer): boolean;
}

/** Resolves to whether the walk reached its end. */
export async function walk(
  workspace: Workspace,
  { target, args, separator, signal, onRecord }: Walk,
): Promise<boolean> {
  const paths = pathsOf(workspace);
  const hasIgnoreFile = (await workspace.files.stat(paths.join(workspace.root, IGNORE_FILE)))?.kind === "file";
  const scope = ["--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null"];
  if (hasIgnoreFile) scope.push(`--ignore-file=${IGNORE_FILE}`);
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
    throw new ToolError(`The search failed: ${complaint.trim() || `ripgrep exited with ${code}`}`);
  }
  return isWanted;
}

/** For a path that ripgrep printed. It follows no link, so the path is real. */
export function locateFound(workspace: Workspace, printed: string): Location {
  return locationOf(workspace, pathsOf(workspace).resolve(workspace.root, printed));
}
