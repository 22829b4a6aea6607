/**
 * The files as one command sees them. just-bash's own file systems replace a link that is written to, forget modes, and
 * overwrite where a real file system refuses. This layer behaves as a real file system does, or fails.
 */
import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import type { IFileSystem } from "just-bash";
import { asBuffer } from "../../../workspace/file-text.js";
import { fileError } from "../file-error.js";
import { memoryFiles } from "./files.js";

export const SHELL_METHODS = [
  ...["readFile", "readFileBytes", "readFileBuffer", "writeFile", "appendFile", "createExclusive"],
  ...["exists", "stat", "lstat", "readdir", "readdirWithFileTypes", "readlink", "realpath"],
  ...["mkdir", "rm", "cp", "mv", "chmod", "symlink", "link", "utimes"],
] as const;

export type ShellFiles = Pick<Required<IFileSystem>, (typeof SHELL_METHODS)[number]>;
type Writer = ShellFiles["writeFile"];

const REPLACEMENT_CHARACTER = Buffer.from("\uFFFD");

/** `warn` is given the reason for each refusal, since most programs would print a wrong reason. */
export function shellFiles(given: IFileSystem, warn: (reason: string) => void): ShellFiles {
  // Both of just-bash's file systems have the optional methods.
  const fs = given as Required<IFileSystem>;
  const { resolve } = memoryFiles(fs);
  /** Follows the links before the last name, for operations on a link itself. */
  const place = async (path: string) => posix.join(await resolve(posix.dirname(path)), posix.basename(path));
  const find = (path: string) => fs.lstat(path).catch(() => undefined);
  /**
   * For each file that was read and is not UTF-8: byte sequences that a write would hold only if a program had garbled
   * that file's text.
   */
  const garbled = new Map<string, Buffer[]>();

  function refuse(code: string, problem: string, path: string): never {
    warn(`${path}: ${problem}`);
    throw fileError(code, problem, path);
  }

  async function inFolder(path: string): Promise<string> {
    const folder = await find(posix.dirname(path));
    if (!folder) throw fileError("ENOENT", "no such file or directory", path);
    if (!folder.isDirectory) throw fileError("ENOTDIR", "not a directory", path);
    return path;
  }

  /** To just-bash, /dev/stdin is a file that is always empty. */
  function readable(path: string): string {
    return path === "/dev/stdin" ? refuse("ENOTSUP", "this shell cannot open it. Use - or no file name", path) : path;
  }

  async function read(path: string): Promise<Buffer> {
    const content = await fs.readFileBuffer(await resolve(readable(path))).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "EACCES") warn(error.message);
      throw error;
    });
    const bytes = asBuffer(content);
    if (!garbled.has(path) && !isUtf8(bytes) && !bytes.includes(0)) {
      const sample = /\w{0,3}[\x80-\xff]+/.exec(bytes.toString("latin1"))?.[0] as string;
      garbled.set(
        path,
        [REPLACEMENT_CHARACTER, Buffer.from(sample)].filter((sign) => !bytes.includes(sign)),
      );
    }
    return bytes;
  }

  const writer =
    (method: "writeFile" | "appendFile"): Writer =>
    async (path, content, options) => {
      // To just-bash this is a regular file, which would give back what was last thrown away.
      if (path === "/dev/null") return;
      const bytes = typeof content === "string" ? Buffer.from(content, encodingIn(options)) : asBuffer(content);
      for (const [source, signs] of garbled) {
        if (isUtf8(bytes) && signs.some((sign) => bytes.includes(sign))) {
          refuse(
            "EILSEQ",
            `not written, since this shell would garble the text of ${source}, which is not UTF-8`,
            path,
          );
        }
      }
      const target = await inFolder(await resolve(path));
      const old = await find(target);
      if (old?.isDirectory) throw fileError("EISDIR", "is a directory", path);
      await fs[method](target, new Uint8Array(bytes));
      if (old) await fs.chmod(target, old.mode);
    };

  return {
    readFile: async (path, options) => (await read(path)).toString(encodingIn(options)),
    readFileBytes: async (path) => (await read(path)).toString("latin1") as never,
    readFileBuffer: read,
    writeFile: writer("writeFile"),
    appendFile: writer("appendFile"),
    createExclusive: async (path, options) => fs.createExclusive(await place(path), options),
    exists: async (path) => fs.exists(await resolve(path).catch(() => path)),
    stat: async (path) => fs.stat(await resolve(path)),
    lstat: async (path) => fs.lstat(await place(path)),
    readdir: async (path) => fs.readdir(await resolve(path)),
    readdirWithFileTypes: async (path) => fs.readdirWithFileTypes(await resolve(path)),
    readlink: async (path) => fs.readlink(await place(path)),
    realpath: (path) => fs.realpath(path),
    mkdir: async (path, options) => fs.mkdir(await (options?.recursive ? resolve : place)(path), options),
    rm: async (path, options) => fs.rm(await place(path), options),
    chmod: async (path, mode) => fs.chmod(await resolve(path), mode),
    utimes: async (path, read, written) => fs.utimes(await resolve(path), read, written),
    symlink: async (target, path) => fs.symlink(target, await inFolder(await place(path))),
    link: async (_, path) => refuse("EPERM", "this shell has no hard links. Use cp or ln -s", path),

    async cp(source, path, options) {
      const from = await (options?.recursive ? place : resolve)(readable(source));
      const to = await inFolder(await resolve(path));
      const [copied, old] = [await fs.lstat(from), await find(to)];
      if (copied.isDirectory && old && !old.isDirectory) throw fileError("ENOTDIR", "not a directory", path);
      await fs.cp(from, to, options);
    },

    async mv(source, path) {
      const [from, to] = [await place(source), await inFolder(await place(path))];
      const [moved, old] = [await fs.lstat(from), await find(to)];
      if (from === to) return;
      if (old && moved.isDirectory !== old.isDirectory) throw fileError("ENOTDIR", "only one is a directory", path);
      if (old?.isDirectory && (await fs.readdir(to)).length > 0)
        throw fileError("ENOTEMPTY", "directory not empty", path);
      await fs.mv(from, to);
    },
  };
}

function encodingIn(options: Parameters<ShellFiles["readFile"]>[1]): BufferEncoding {
  return (typeof options === "string" ? options : options?.encoding) ?? "utf8";
}
