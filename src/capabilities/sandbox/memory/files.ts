import { posix } from "node:path";
import type { FsStat, IFileSystem } from "just-bash";
import type { FileInfo, WorkspaceFiles } from "../../../workspace/workspace.js";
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
      if (old?.isDirectory) withCode(new Error(`EISDIR: illegal operation on a directory, write '${path}'`));
      // just-bash would let a path be both a file and a folder.
      for (let folder = posix.dirname(target); folder !== "/"; folder = posix.dirname(folder)) {
        if ((await stat(folder))?.isFile) withCode(new Error(`ENOTDIR: not a directory, write '${path}'`));
      }
      const mode = options?.mode ?? old?.mode;
      await fs.mkdir(posix.dirname(target), { recursive: true }).catch(withCode);
      await fs.writeFile(target, new Uint8Array(content)).catch(withCode);
      if (mode !== undefined) await fs.chmod(target, mode);
    },
  };
}

/** To just-bash, /dev/null is a regular file, which would give back what was last thrown away. */
export function withNullDevice(fs: IFileSystem): IFileSystem {
  for (const name of ["writeFile", "appendFile"] as const) {
    const write = fs[name].bind(fs);
    fs[name] = (path, content, options) => write(path, path === "/dev/null" ? "" : content, options);
  }
  return fs;
}

function kindOf({ isFile, isDirectory }: Pick<FsStat, "isFile" | "isDirectory">): FileInfo["kind"] {
  if (isFile) return "file";
  return isDirectory ? "directory" : "other";
}

/** just-bash gives an error's code only in its message. */
function withCode(error: Error): never {
  throw Object.assign(error, { code: /^E[A-Z]+/.exec(error.message)?.[0] });
}
