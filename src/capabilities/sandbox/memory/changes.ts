import { posix } from "node:path";
import type { IFileSystem } from "just-bash";
import { filesUnder } from "./files.js";

/** A file that has changed in a memory sandbox. `path` is from the workspace's root. */
export type FileChange =
  | { path: string; change: "added" | "modified"; content: Uint8Array; mode: number }
  | { path: string; change: "deleted" };

/** Each method that changes files, and which of its arguments it changes. */
const WRITTEN_ARGUMENTS: Partial<Record<string | symbol, number[]>> = {
  writeFile: [0],
  appendFile: [0],
  createExclusive: [0],
  chmod: [0],
  rm: [0],
  cp: [1],
  mv: [0, 1],
};

/**
 * Watches `current`, so that only the paths that were written need comparing with `original`.
 * @internal Its declaration would need the types of an optional package.
 */
export function trackChanges(
  original: IFileSystem,
  current: IFileSystem,
  root: string,
): { fs: IFileSystem; changes(): Promise<FileChange[]> } {
  const written = new Set<string>();
  const fs = new Proxy(current, {
    get(target, name) {
      const member = Reflect.get(target, name);
      if (typeof member !== "function") return member;
      return (...args: string[]) => {
        for (const index of WRITTEN_ARGUMENTS[name] ?? []) written.add(posix.resolve("/", args[index] as string));
        return member.apply(target, args);
      };
    },
  });

  async function changes(): Promise<FileChange[]> {
    const paths = new Set<string>();
    for (const given of written) {
      for (const path of new Set([given, await current.realpath(given).catch(() => given)])) {
        for (const side of [original, current]) for await (const file of filesUnder(side, path)) paths.add(file);
      }
    }
    const found: FileChange[] = [];
    for (const file of [...paths].filter((path) => path.startsWith(`${root}/`)).sort()) {
      const path = posix.relative(root, file);
      const [before, after] = await Promise.all([statFile(original, file), statFile(current, file)]);
      if (!after) {
        found.push({ path, change: "deleted" });
        continue;
      }
      const content = await current.readFileBuffer(file);
      const alike = before?.size === after.size && before.mode === after.mode;
      if (alike && Buffer.compare(await original.readFileBuffer(file), content) === 0) continue;
      found.push({ path, change: before ? "modified" : "added", content, mode: after.mode });
    }
    return found;
  }

  return { fs, changes };
}

async function statFile(fs: IFileSystem, path: string): Promise<{ size: number; mode: number } | undefined> {
  const stats = await fs.lstat(path).catch(() => undefined);
  return stats?.isFile ? { size: stats.size, mode: stats.mode & 0o777 } : undefined;
}
