import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { constants, type Dirent, type Stats } from "node:fs";
import * as fs from "node:fs/promises";
import type { PlatformPath } from "node:path";
import paths, { dirname, join } from "node:path";
import type { FileInfo, WorkspaceFiles } from "../../../workspace/workspace.js";
import { fileError } from "../file-error.js";

const CHUNK_BYTES = 256 * 1024;
/** The errors from replacing a file that is someone else's, is in a read-only folder, or is mounted on its own. */
const CANNOT_REPLACE = ["EPERM", "EINVAL", "EACCES", "EROFS", "EBUSY"];

/** The files that this process sees. */
export const localFiles: WorkspaceFiles = {
  resolve,

  async stat(path) {
    const stats = await fs.stat(path).catch(ignoreMissing);
    return stats && { kind: kindOf(stats), size: stats.size };
  },

  async list(path) {
    const entries = await fs.readdir(path, { withFileTypes: true });
    return entries.map((entry) => ({ name: entry.name, kind: kindOf(entry) }));
  },

  async *read(path) {
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    const file = await fs.open(path, constants.O_RDONLY | constants.O_NONBLOCK);
    yield* file.createReadStream({ highWaterMark: CHUNK_BYTES });
  },

  async write(path, content, options) {
    const target = await resolve(path);
    const old = await fs.stat(target).catch(ignoreMissing);
    if (old && !old.isFile()) throw fileError(old.isDirectory() ? "EISDIR" : "EINVAL", "not a regular file", path);
    // A rename would replace a read-only file without complaint.
    if (old) await fs.access(target, constants.W_OK);
    else await fs.mkdir(dirname(target), { recursive: true });
    const mode = options?.mode ?? old?.mode;
    // Replacing a file that has hard links would leave its other names with the old content.
    if (old && old.nlink > 1) return overwrite(target, content, mode);
    try {
      await replace(target, content, mode, old);
    } catch (error) {
      if (!old || !CANNOT_REPLACE.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
      await overwrite(target, content, mode);
    }
  },
};

/** Atomic: writes a new file, and renames it over `target`. */
async function replace(
  target: string,
  content: Uint8Array,
  mode: number | undefined,
  old: Stats | undefined,
): Promise<void> {
  const draft = join(dirname(target), `.vibe-${randomUUID()}.tmp`);
  try {
    await fs.writeFile(draft, content, { flag: "wx", mode, flush: true });
    if (old) await fs.chown(draft, old.uid, old.gid);
    if (old && process.platform === "linux") await copyAttributes(target, draft);
    if (mode !== undefined) await fs.chmod(draft, mode);
    await fs.rename(draft, target);
  } catch (error) {
    await fs.rm(draft, { force: true });
    throw error;
  }
}

/** Copies extended attributes and ACLs, for which Node has no call. If `cp` fails, the write still succeeds. */
function copyAttributes(from: string, to: string): Promise<void> {
  const args = ["--attributes-only", "--preserve=mode,xattr", "--", from, to];
  return new Promise((done) => execFile("/bin/cp", args, { env: {}, timeout: 10_000 }, () => done()));
}

/** Writes into the existing file. The file is grown first, so that a full disk fails before any old content is lost. */
async function overwrite(target: string, content: Uint8Array, mode: number | undefined): Promise<void> {
  const old = await fs.stat(target);
  try {
    await fs.appendFile(target, content.subarray(old.size));
  } catch (error) {
    await fs.truncate(target, old.size);
    throw error;
  }
  await fs.writeFile(target, content, { flag: "r+", flush: true });
  await fs.truncate(target, content.length);
  if (mode !== undefined && mode !== (await fs.stat(target)).mode) await fs.chmod(target, mode);
}

function resolve(path: string): Promise<string> {
  return resolvePath(path, fs, paths);
}

function kindOf(entry: Stats | Dirent): FileInfo["kind"] {
  if (entry.isFile()) return "file";
  return entry.isDirectory() ? "directory" : "other";
}

interface Links {
  realpath(path: string): Promise<string>;
  readlink(path: string): Promise<string>;
}

const MOST_LINKS = 40;

/** `WorkspaceFiles.resolve`, over any file system. */
export async function resolvePath(path: string, links: Links, paths: PlatformPath, followed = 0): Promise<string> {
  const real = await links.realpath(path).catch(ignoreMissing);
  if (real) return real;
  if (paths.dirname(path) === path) return path;
  const parent = await resolvePath(paths.dirname(path), links, paths, followed);
  const candidate = paths.join(parent, paths.basename(path));
  // A link to something missing still decides where a write would land.
  const target = await links.readlink(candidate).catch(() => undefined);
  if (target === undefined) return candidate;
  if (followed >= MOST_LINKS) throw fileError("ELOOP", "too many links", path);
  return resolvePath(paths.isAbsolute(target) ? target : `${parent}/${target}`, links, paths, followed + 1);
}

export function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
}
