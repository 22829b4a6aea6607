/** What is at a path at one moment. Links are never followed, and secret files are never read. */
import { hash } from "node:crypto";
import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readFileSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { isSecretPath } from "../../workspace/sensitive-files.js";

/**
 * A path's state as the archive's log has it, or null if nothing was there. `id` is the hash of the content. If the
 * content was not copied, `id` is the reading's `stamp`, and `problem` says why.
 */
export type Version = { mode: number; id: string; problem?: string } | null;

/**
 * A path's state as it was read. A link's content is its target, and a folder's is empty. `stamp` is made of the size
 * and the time, and tells two states apart when there is no content to compare.
 */
export type Reading = { mode: number; stamp: string; content?: Buffer | undefined; problem?: string | undefined };

/** What changes whenever a file's content or a folder's list of names does. */
export type Signature = Pick<Stats, "ino" | "mode" | "size" | "mtimeMs" | "ctimeMs">;

const MOST_FILE_BYTES = 10 * 2 ** 20;
/** A file system's clock moves in steps. Those that keep fractions of a second take short ones. */
const CLOCK_STEP_MS = { fine: 50, coarse: 2000 };
const QUIETLY = { throwIfNoEntry: false };

export const isFolder = ({ mode }: { mode: number }): boolean => (mode & constants.S_IFMT) === constants.S_IFDIR;
export const isLink = ({ mode }: { mode: number }): boolean => (mode & constants.S_IFMT) === constants.S_IFLNK;

/** Undefined where there is nothing that could be restored: no entry at all, or a pipe, socket or device. */
export function statOf(path: string): Stats | undefined {
  try {
    const stats = lstatSync(path, QUIETLY);
    return stats?.isFile() || stats?.isDirectory() || stats?.isSymbolicLink() ? stats : undefined;
  } catch {
    return undefined;
  }
}

/** As `statOf`, for a path that no listing has just led to. If a folder above it has become a link, it counts as gone. */
export function statWithoutLinks(path: string): Stats | undefined {
  const stats = statOf(path);
  return stats && realPath(dirname(path)) === dirname(path) ? stats : undefined;
}

/**
 * Call it before reading the file. Undefined if the file changed within the clock's last step, since it could then
 * change again without its times showing it.
 */
export function signatureOf({ ino, mode, size, mtimeMs, ctimeMs }: Stats): Signature | undefined {
  const step = ctimeMs % 1000 === 0 || mtimeMs % 1000 === 0 ? CLOCK_STEP_MS.coarse : CLOCK_STEP_MS.fine;
  return Date.now() - ctimeMs > step ? { ino, mode, size, mtimeMs, ctimeMs } : undefined;
}

export function isUnchanged(known: Signature | undefined, { ino, mode, size, mtimeMs, ctimeMs }: Stats): boolean {
  if (known?.ctimeMs !== ctimeMs) return false;
  return known.mtimeMs === mtimeMs && known.size === size && known.ino === ino && known.mode === mode;
}

export function read(path: string, stats: Stats, root: string): Reading {
  const reading = { mode: stats.mode, stamp: `${stats.size}@${stats.mtimeMs}` };
  if (stats.isDirectory()) return { ...reading, content: Buffer.alloc(0) };
  try {
    if (stats.isSymbolicLink()) return { ...reading, content: readlinkSync(path, "buffer") };
    if (isSecretPath(path, root)) return { ...reading, problem: "it may hold secrets, so it was not copied" };
    if (stats.size > MOST_FILE_BYTES) return { ...reading, problem: "it is over 10 MiB, so it was not copied" };
    return { ...reading, content: readPlainFile(path, stats.size) };
  } catch (error) {
    return { ...reading, problem: `it could not be read (${(error as NodeJS.ErrnoException).code})` };
  }
}

/** Follows no link and waits for no pipe, since a running command may have just put either in the file's place. */
export function readPlainFile(path: string, expectedSize = 0): Buffer {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    // Asking for one byte more shows whether the file has grown, without another `stat`.
    const content = Buffer.allocUnsafe(expectedSize + 1);
    const size = readSync(descriptor, content, 0, content.length, 0);
    return size === expectedSize ? content.subarray(0, size) : readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export function versionOf(reading: Reading | undefined): Version {
  if (!reading) return null;
  const { mode, stamp, content, problem = "it was not copied" } = reading;
  return content ? { mode, id: hash("sha256", content) } : { mode, id: stamp, problem };
}

export function isSame(first: Version, second: Version): boolean {
  return first?.id === second?.id && first?.mode === second?.mode;
}

/** Resolves the links in as much of a path as exists. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}

/** Is recorded as the old state of an ignored file or folder that a call has removed. */
export const IGNORED: Reading = { mode: 0, stamp: "ignored", problem: "a .gitignore names it, so it was not copied" };
