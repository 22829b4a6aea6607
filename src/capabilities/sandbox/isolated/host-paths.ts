/** Reads the host's paths with care, since an earlier command may have changed anything that is `writable`. */
import { existsSync, lstatSync, readFileSync, realpathSync, type Stats } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { invalidConfig } from "../../../support/options.js";

const MOST_SMALL_BYTES = 2 ** 20;

export const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/**
 * Finds a program on the PATH. It skips the workspace, where an earlier command could have planted one, as in
 * node_modules/.bin.
 */
export function findProgram(name: string, writable: readonly string[]): string | undefined {
  const isTrusted = (path: string): boolean => !isWithin(writable, path);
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
  const changeable = lstatSync(path).isSymbolicLink() && isWithin(writable, parent);
  return changeable || passesWritableLink(dirname(path), writable);
}

/** The text of a small regular file. Empty for anything else. */
export function readSmallFile(path: string): string {
  const stats = statOf(path);
  return (stats?.isFile() && stats.size < MOST_SMALL_BYTES && attempt(() => readFileSync(path, "utf8"))) || "";
}

/** The stats of a path, without following a link. Undefined if it is missing or out of reach. */
export function statOf(path: string): Stats | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }));
}

/** Gives undefined if `read` throws. It is for paths that may be missing, or closed to the user. */
export function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function isSystem(path: string): boolean {
  return isWithin(SYSTEM, path);
}

export function isWithin(folders: readonly string[], path: string): boolean {
  return folders.some((folder) => contains(folder, path));
}

export function contains(folder: string, path: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

/** The folders that hold `path`, nearest first. */
export function foldersAbove(path: string): string[] {
  return dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}

export function realPathOf(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}
