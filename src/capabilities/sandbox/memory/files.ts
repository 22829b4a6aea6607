import { posix } from "node:path";
import type { FsStat, IFileSystem } from "just-bash";
import type { FileInfo, WorkspaceFiles } from "../../../workspace/workspace.js";
import { fileError } from "../file-error.js";
import { hiddenFileError } from "../hidden-files.js";
import { ignoreMissing, resolvePath } from "../local/files.js";

export function memoryFiles(fs: IFileSystem): WorkspaceFiles {
  const links = { realpath: (path: string) => fs.realpath(path).catch(withCode), readlink: fs.readlink.bind(fs) };
  const resolve = (path: string): Promise<string> => resolvePath(path, links, posix);
  const stat = (path: string): Promise<FsStat | undefined> => fs.stat(path).catch(withCode).catch(ignoreMissing);
  return {
    resolve,

    async stat(path) {
      const stats = await stat(path);
      return stats && { kind: kindOf(stats), size: stats.size };
    },

    async list(path) {
      // Both of just-bash's file systems have this method.
      const entries = (await fs.readdirWithFileTypes?.(path).catch(withCode)) ?? [];
      return entries.map((entry) => ({ name: entry.name, kind: kindOf(entry) }));
    },

    async *read(path) {
      // Copied, since the file system hands out its own bytes.
      yield Buffer.from(await fs.readFileBuffer(path).catch(withCode));
    },

    async write(path, content, options) {
      const target = await resolve(path);
      const old = await stat(target);
      if (old?.isDirectory) throw fileError("EISDIR", "illegal operation on a directory", path);
      // just-bash would let a path be both a file and a folder.
      for (let folder = posix.dirname(target); folder !== "/"; folder = posix.dirname(folder)) {
        if ((await stat(folder))?.isFile) throw fileError("ENOTDIR", "not a directory", path);
      }
      const mode = options?.mode ?? old?.mode;
      await fs.mkdir(posix.dirname(target), { recursive: true }).catch(withCode);
      await fs.writeFile(target, new Uint8Array(content)).catch(withCode);
      if (mode !== undefined) await fs.chmod(target, mode);
    },
  };
}

/** Each method that reads or changes a file's content, and which of its arguments are paths. */
const CONTENT_ARGUMENTS: Partial<Record<string | symbol, number[]>> = {
  ...{ readFile: [0], readFileBytes: [0], readFileBuffer: [0], writeFile: [0], appendFile: [0], chmod: [0] },
  ...{ rm: [0], cp: [0, 1], mv: [0, 1] },
};

/**
 * Refuses to read, change, copy or move the files that `isHidden` names. Copying or removing a folder deals with the
 * rest of it, and then fails.
 * @internal Its declaration would need the types of an optional package.
 */
export function hidingFiles(fs: IFileSystem, isHidden: (path: string) => Promise<boolean>): IFileSystem {
  async function holdsHidden(path: string): Promise<boolean> {
    for await (const file of filesUnder(fs, path)) if (await isHidden(file)) return true;
    return false;
  }

  async function guarded(name: string | symbol, args: [string, ...unknown[]]): Promise<unknown> {
    const paths = (CONTENT_ARGUMENTS[name] ?? []).map((index) => args[index] as string);
    for (const path of paths) {
      const real = name === "rm" ? path : await fs.realpath(path).catch(() => path);
      if (await isHidden(real)) throw hiddenFileError(path);
    }
    const [source, target] = paths as [string, string];
    const isRecursive = (args.at(-1) as { recursive?: boolean } | undefined)?.recursive;
    if (name === "mv" && (await holdsHidden(source))) throw hiddenFileError(source);
    if (!isRecursive || !(await Promise.all(paths.map(holdsHidden))).includes(true)) {
      return Reflect.apply(Reflect.get(fs, name), fs, args);
    }
    if (name === "cp") await fs.mkdir(target, { recursive: true });
    let failure: unknown;
    for (const child of await fs.readdir(source)) {
      const inner = paths.map((path) => posix.join(path, child)) as [string];
      await guarded(name, [...inner, args.at(-1)]).catch((error) => {
        failure ??= error;
      });
    }
    if (failure) throw failure;
    return undefined;
  }

  return new Proxy(fs, {
    get: (target, name) =>
      CONTENT_ARGUMENTS[name] ? (...args: [string]) => guarded(name, args) : Reflect.get(target, name),
  });
}

/** @internal */
export async function* filesUnder(fs: IFileSystem, path: string): AsyncGenerator<string> {
  const stats = await fs.lstat(path).catch(() => undefined);
  if (stats?.isFile) yield path;
  if (stats?.isDirectory) for (const name of await fs.readdir(path)) yield* filesUnder(fs, posix.join(path, name));
}

function kindOf({ isFile, isDirectory }: Pick<FsStat, "isFile" | "isDirectory">): FileInfo["kind"] {
  if (isFile) return "file";
  return isDirectory ? "directory" : "other";
}

/** just-bash gives an error's code only in its message. */
function withCode(error: Error): never {
  throw Object.assign(error, { code: /^E[A-Z]+/.exec(error.message)?.[0] });
}
