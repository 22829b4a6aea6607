/**
 * The isolated sandbox can make a folder read-only only if it exists. So a missing `.vibe` is created while the sandbox
 * is open, or a command could create it and configure the next run.
 */
import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { CONFIG_FOLDERS, exists, HOLD_PREFIX, isEmptyFolder } from "../config/files.js";
import { configError } from "../problems.js";

/**
 * Creates the missing configuration folders, and returns a function that removes them again.
 *
 * Several runs may need the same folder at once. Each puts an empty folder of its own inside, so that only the last run
 * to end can remove it. Git does not show empty folders.
 */
export function holdConfigFolders(folders: readonly string[], home: string): () => void {
  const link = folders.map((folder) => join(folder, ".vibe")).find(isLink);
  if (link) throw configError(`${link} is a link, which a sandboxed command could replace. Make it a real folder.`);
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const holds = folders
    .flatMap((folder) => CONFIG_FOLDERS.map((name) => join(folder, name)))
    .filter((path) => !isLink(path) && (!exists(path) || isEmptyFolder(path)))
    .map((path) => join(path, HOLD_PREFIX + randomUUID()));
  for (const hold of holds) ignoring(["EROFS", "EACCES"], () => mkdirSync(hold, { recursive: true }));
  return () => {
    for (const folder of holds.flatMap((hold) => [hold, join(hold, "..")]))
      ignoring(["ENOENT", "ENOTEMPTY", "EROFS", "EACCES"], () => rmdirSync(folder));
  };
}

function isLink(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() === true;
}

function ignoring(codes: readonly string[], work: () => unknown): void {
  try {
    work();
  } catch (error) {
    if (!codes.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
  }
}
