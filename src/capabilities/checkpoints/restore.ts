/** Adds up the archived changes of some turns, and undoes them. */
import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { messageOf } from "../../support/errors.js";
import { pacer } from "../../workspace/pacer.js";
import { Archive, type Change, MOST_DIFFED_BYTES, type Turns } from "./archive.js";
import type { ChangedFile, CheckpointOptions, RestoreResult } from "./index.js";
import {
  IGNORED,
  isFolder,
  isLink,
  isSame,
  read,
  realPath,
  statWithoutLinks,
  type Version,
  versionOf,
} from "./versions.js";

const MOST_DIFF_MS = 250;
const NO_COPY = "there was no room to keep its copy";
/** The id of an empty file, and of every folder. */
const EMPTY = hash("sha256", "");

/** What several turns did to one path, added up. */
interface Total extends Change {
  /** The turn folder that holds the content of `before`. */
  from: string;
  /** The turn folder that holds the content of `after`. */
  to: string;
  /** The ids of the contents that the turns put there. */
  written: string[];
  /** The ids of the contents that held somebody else's work when one of the turns changed the file. */
  foreign: string[];
  conflict: boolean;
}

/** A total, compared with what is on disk now. */
interface NetChange extends Total {
  /** The path as `ChangedFile` gives it. */
  shown: string;
  now: Version;
  problem: string | undefined;
}

export async function listChanges(options: CheckpointOptions, turns: Turns): Promise<ChangedFile[]> {
  const archive = new Archive(options.folder);
  const changes = await netChanges(archive, archive.foldersOf(turns), options);
  return changes.filter(isOfFile).map((change) => ({
    path: change.shown,
    kind: change.before ? (change.after ? "modified" : "deleted") : "added",
    conflict: change.conflict,
    ...(change.during && { during: change.during }),
    ...(change.problem && { problem: change.problem }),
    diff: () => diffOf(archive, change),
  }));
}

export async function restore(
  options: CheckpointOptions,
  turns: Turns,
  overwrite: readonly string[],
): Promise<RestoreResult> {
  const archive = new Archive(options.folder);
  const folders = archive.foldersOf(turns);
  const changes = await netChanges(archive, folders, options);
  const result: RestoreResult = { restored: [], conflicts: [], failed: [] };
  const mayOverwrite = new Set(overwrite);
  const unrestored = new Set<string>();
  const pace = pacer();
  // Files are removed before their folder is, and brought back after their folder is.
  const removals = changes.filter(({ before }) => !before).reverse();
  for (const change of [...removals, ...changes.filter(({ before }) => before)]) {
    const { path, shown, conflict, problem } = change;
    try {
      if (problem) throw new Error(problem);
      if (conflict && !mayOverwrite.has(shown)) {
        unrestored.add(path);
        if (isOfFile(change)) result.conflicts.push(shown);
      } else {
        putBack(archive, change);
        if (isOfFile(change)) result.restored.push(shown);
      }
    } catch (error) {
      unrestored.add(path);
      result.failed.push({ path: shown, problem: messageOf(error) });
    }
    await pace();
  }
  for (const folder of folders) archive.keepOnly(folder, unrestored);
  result.restored.sort();
  return result;
}

/** One total for each path that these turns changed, sorted by path. */
function addUp(archive: Archive, folders: string[]): Total[] {
  const totals = new Map<string, Total>();
  for (const folder of folders) {
    for (const { path, before, after, during } of archive.changesIn(folder)) {
      const earlier = totals.get(path);
      const start = earlier ?? { path, before, from: folder, written: [] as string[], foreign: [] as string[] };
      // It is a conflict if somebody else changed the file between two of the session's changes.
      const conflict = earlier !== undefined && (earlier.conflict || !isSame(earlier.after, before));
      if (conflict && before) start.foreign.push(before.id);
      if (after && after.id !== EMPTY) start.written.push(after.id);
      totals.set(path, { ...start, after, to: folder, conflict, during: earlier?.during ?? during });
    }
  }
  return [...totals.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** What there is to undo. It leaves out the paths that ended as they began, and those that have since been put back. */
async function netChanges(archive: Archive, folders: string[], options: CheckpointOptions): Promise<NetChange[]> {
  const root = realPath(options.root);
  const pace = pacer();
  const changes: NetChange[] = [];
  const totals = addUp(archive, folders);
  /** The contents that a restore does not bring back unasked. */
  const atRisk = new Set(totals.flatMap(({ foreign }) => foreign));
  for (const change of totals) {
    const { path, before, from, after } = change;
    const stats = statWithoutLinks(path);
    const now = versionOf(stats && read(path, stats, root));
    await pace();
    if (isSame(before, after) || isSame(before, now)) continue;
    const problem = before?.problem ?? (before && !archive.has(from, before.id) ? NO_COPY : undefined);
    const hasOthersWork = change.conflict || !isSame(after, now);
    // Bringing back a file that is gone, or removing an empty folder, loses nobody's work.
    const during = !hasOthersWork && !problem && now && !isFolder(now) ? change.during : undefined;
    const conflict = !problem && (hasOthersWork || during !== undefined);
    if (before && (problem || hasOthersWork)) atRisk.add(before.id);
    changes.push({ ...change, shown: shownPath(path, root), now, problem, during, conflict });
  }
  const mayBeOnlyCopy = onlyCopyTest(totals, atRisk);
  return changes.map((change) =>
    change.now && !change.problem && mayBeOnlyCopy(change) ? { ...change, conflict: true, during: undefined } : change,
  );
}

/**
 * If a content that is at risk was moved, the file that it went to may be all that is left of it. A file that one
 * command both moved and edited cannot be followed, and nor can an ignored folder, so then every file that the same
 * turn made is suspected.
 */
function onlyCopyTest(totals: Total[], atRisk: Set<string>): (change: Total) => boolean {
  const allWritten = new Set(totals.flatMap(({ written }) => written));
  const vanished = totals.filter(({ before, after, foreign }) => {
    if (before?.problem === IGNORED.problem) return true;
    const last = foreign.at(-1);
    return !after && last !== undefined && last !== EMPTY && !allWritten.has(last);
  });
  const suspectTurns = new Set(vanished.map(({ to }) => to));
  return ({ before, from, written }) => {
    const isNewWithContent = !before && written.length > 0;
    return written.some((id) => atRisk.has(id)) || (isNewWithContent && suspectTurns.has(from));
  };
}

function shownPath(path: string, root: string): string {
  if (path === root) return ".";
  return path.startsWith(join(root, sep)) ? relative(root, path).replaceAll(sep, "/") : path;
}

/** Only files are listed. Folders are made and removed along with them. */
function isOfFile({ before, after }: NetChange): boolean {
  return [before, after].some((version) => version && !isFolder(version));
}

function putBack(archive: Archive, { path, before, from, now }: NetChange): void {
  const parent = dirname(path);
  // A link that a command left in place of a folder must not lead a write out of the workspace.
  if (realPath(parent) !== parent) throw new Error("a folder above it is now a link");
  const wasFolder = before !== null && isFolder(before);
  const content = before && !wasFolder ? archive.content(from, before.id) : undefined;
  if (before && !wasFolder && !content) throw new Error("its copy is damaged");

  if (now && isFolder(now)) {
    // A folder that the session made stays if anything is still in it, such as ignored files.
    if (!before && fs.readdirSync(path).length > 0) return;
    if (!wasFolder) fs.rmdirSync(path);
  } else if (now && !content) fs.unlinkSync(path);
  if (!before) return;

  fs.mkdirSync(wasFolder ? path : parent, { recursive: true });
  if (content) replaceInOneStep(path, content, before);
  else fs.chmodSync(path, before.mode);
}

function replaceInOneStep(path: string, content: Buffer, before: { mode: number }): void {
  const draft = join(dirname(path), `.restore-${randomUUID()}`);
  try {
    if (isLink(before)) fs.symlinkSync(content, draft);
    else {
      fs.writeFileSync(draft, content, { flag: "wx", mode: 0o600 });
      fs.chmodSync(draft, before.mode);
    }
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

async function diffOf(archive: Archive, { shown, before, from, after, to }: NetChange): Promise<string | undefined> {
  const textOf = (version: Version, folder: string): string | undefined => {
    if (!version) return "";
    const content = archive.content(folder, version.id);
    return content && content.length <= MOST_DIFFED_BYTES && !content.includes(0) ? content.toString() : undefined;
  };
  const [old, changed] = [textOf(before, from), textOf(after, to)];
  if (old === undefined || changed === undefined) return undefined;
  const { createTwoFilesPatch, FILE_HEADERS_ONLY } = await import("diff");
  const names = [before ? `a/${shown}` : "/dev/null", after ? `b/${shown}` : "/dev/null"] as const;
  const options = { context: 3, timeout: MOST_DIFF_MS, headerOptions: FILE_HEADERS_ONLY };
  return createTwoFilesPatch(...names, old, changed, undefined, undefined, options);
}
