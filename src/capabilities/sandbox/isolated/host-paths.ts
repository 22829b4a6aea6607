/** Which paths of the host can be trusted, given that an earlier command may have changed anything that is `writable`. */
import { existsSync, lstatSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { invalidConfig } from "../../../support/options.js";

const MOST_LINK_BYTES = 8192;

/** Skips the workspace, where an earlier command could have left one of its own, as in node_modules/.bin. */
export function findProgram(name: string, writable: readonly string[]): string | undefined {
  const isTrusted = (path: string): boolean => !writable.some((folder) => contains(folder, path));
  return (process.env.PATH ?? "/usr/bin")
    .split(":")
    .filter((folder) => isAbsolute(folder) && isTrusted(folder) && isTrusted(realPathOf(folder)))
    .map((folder) => realPathOf(join(folder, name)))
    .find((path) => isTrusted(path) && existsSync(path));
}

export function checkMountable(path: string, writable: readonly string[]): void {
  const refuse = (problem: string) => invalidConfig(`The sandbox's path ${path} ${problem}.`);
  if (!existsSync(path)) throw refuse("does not exist. Create it, or correct the path");
  if (passesWritableLink(path, writable)) {
    throw refuse("goes through a link that commands can change. Give the real path");
  }
}

function passesWritableLink(path: string, writable: readonly string[]): boolean {
  if (dirname(path) === path) return false;
  const parent = realpathSync(dirname(path));
  const changeable = lstatSync(path).isSymbolicLink() && writable.some((folder) => contains(folder, parent));
  return changeable || passesWritableLink(dirname(path), writable);
}

/** The repository that `root` is a git worktree of. Commands can forge `root/.git`, so it must name `root` in turn. */
export function repositoryOfWorktree(root: string, writable: readonly string[]): string | undefined {
  const link = join(root, ".git");
  const target = /^gitdir: (.+)/.exec(readSmallFile(link))?.[1];
  if (!target) return undefined;
  const records = realPathOf(resolve(root, target));
  const repository = dirname(dirname(records));
  const isVisible = writable.some((folder) => contains(folder, records));
  if (isVisible || basename(dirname(records)) !== "worktrees") return undefined;
  const linkBack = resolve(records, readSmallFile(join(records, "gitdir")).trim());
  return realPathOf(linkBack) === link ? repository : undefined;
}

/** Empty for anything but a small regular file. */
function readSmallFile(path: string): string {
  try {
    const stats = lstatSync(path);
    return stats.isFile() && stats.size < MOST_LINK_BYTES ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}

export function contains(folder: string, path: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

export function realPathOf(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}
