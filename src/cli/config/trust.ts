/** Which folders may configure the agent. */
import { homedir } from "node:os";
import { join, relative } from "node:path";
import { stringify } from "smol-toml";
import {
  CONFIG_FOLDERS,
  exists,
  GUIDANCE_FILES,
  hashOfFolder,
  isEmptyFolder,
  ownFolder,
  pathAndParents,
  realFolder,
  resolvePath,
  writePrivately,
} from "./files.js";
import { listOf, table, text } from "./schema.js";
import { readToml } from "./toml-file.js";

export interface Trust {
  /** `unknown` means that the user has not been asked. */
  readonly state: "trusted" | "untrusted" | "unknown";
  /** The working folder, then those above it as far as trust reaches. Empty unless trusted. */
  readonly folders: readonly string[];
  /** The working folder's configuration that goes unused for lack of trust, such as `.vibe/`. */
  readonly ignored: readonly string[];
  /** The same for the folders above it in its repository, such as `../AGENTS.md`. */
  readonly ignoredAbove: readonly string[];
  /** The trusted folders whose `.vibe` goes unused, because a sandboxed command may have written it. */
  readonly suspect: readonly string[];
}

const FILE = "trusted_folders.toml";
const LISTS = table({}, { trusted: listOf(text), untrusted: listOf(text) });
const CONFIGURATION = [...CONFIG_FOLDERS.map((name) => `${name}/`), ...GUIDANCE_FILES];

/**
 * The nearest folder that is listed as trusted or untrusted decides. `--trust` trusts the working folder whatever the
 * lists say, as `trustedFrom` does a folder above it. A repository that is listed as trusted counts beside a trusted
 * subfolder, unless a folder on the way is listed as untrusted.
 */
export function trustOf(
  cwd: string,
  home: string,
  { trust, trustedFrom }: { trust?: boolean | undefined; trustedFrom?: string | undefined },
): Trust {
  const { trusted, untrusted } = listedFolders(home);
  const above = pathAndParents(cwd);
  const nearest = above.find((folder) => trusted.has(folder) || untrusted.has(folder));
  const forThisRun = trustedFrom ?? (trust ? cwd : undefined);
  const inRepository = foldersInRepository(above);
  const repository = inRepository.at(-1) ?? cwd;
  const isWhole = trusted.has(repository) && !inRepository.some((folder) => untrusted.has(folder));
  const top = nearest && !untrusted.has(nearest) ? nearest : forThisRun;
  const folders = above.slice(0, Math.max(top ? above.indexOf(top) + 1 : 0, isWhole ? inRepository.length : 0));

  // A sandbox protects only the `.vibe` at its root, so a command may have written a `.vibe` in a subfolder. That is
  // used only if the user has trusted the subfolder itself.
  const isTrustedItself = (folder: string): boolean => trusted.has(folder) || folder === forThisRun;
  const suspect = folders.filter(
    (folder) => !isTrustedItself(folder) && hasNonEmpty(folder, ".vibe") && isBeneathSandboxed(folder, home),
  );
  const [ignored = [], ...further] = inRepository.map((folder) => {
    // In the user's home folder, `.vibe` and `.agents` are the user's own configuration and not a project's.
    const isUserHome = realFolder(join(folder, ".vibe")) === (realFolder(home) ?? home);
    const names = CONFIGURATION.filter((name) => hasNonEmpty(folder, name) && !(isUserHome && name.endsWith("/")));
    return folders.includes(folder) ? [] : names.map((name) => join(relative(cwd, folder), name));
  });
  const state = top ? "trusted" : nearest ? "untrusted" : "unknown";
  return { state, folders, ignored, ignoredAbove: further.flat(), suspect };
}

/**
 * The working folder and those above it, up to the top of its git repository. A repository does not count if it is the
 * user's whole home, or has another owner than the working folder, as one that somebody has planted in /tmp would.
 */
function foldersInRepository(above: readonly string[]): readonly string[] {
  const [cwd = "."] = above;
  const top = above.find((folder) => exists(join(folder, ".git")));
  const ownerOf = (path: string): number => process.getBuiltinModule("node:fs").lstatSync(path).uid;
  const counts =
    top && top !== realFolder(homedir()) && [top, join(top, ".git")].every((path) => ownerOf(path) === ownerOf(cwd));
  return counts ? above.slice(0, above.indexOf(top) + 1) : [cwd];
}

/** Whether `folder`, which is inside the trusted `cwd`, is listed as untrusted, or lies beneath a folder that is. */
export function isDistrusted(folder: string, cwd: string, home: string): boolean {
  const { trusted, untrusted } = listedFolders(home);
  const nearest = pathAndParents(folder).find((each) => each === cwd || trusted.has(each) || untrusted.has(each));
  return nearest !== cwd && untrusted.has(nearest);
}

function listedFolders(home: string): Record<"trusted" | "untrusted", Set<string | undefined>> {
  const files = [home, ownFolder(home)].map(readLists);
  const listed = (list: "trusted" | "untrusted"): Set<string | undefined> =>
    new Set(files.flatMap((lists) => lists[list]).map((path) => realFolder(resolvePath(path, home))));
  return { trusted: listed("trusted"), untrusted: listed("untrusted") };
}

function hasNonEmpty(folder: string, name: string): boolean {
  return exists(join(folder, name)) && !isEmptyFolder(join(folder, name));
}

/** Remembers that sandboxed commands have been free to write beneath `folder`. */
export function noteSandboxed(folder: string, home: string): void {
  writePrivately(sandboxMark(folder, home), `${folder}\n`);
}

function isBeneathSandboxed(folder: string, home: string): boolean {
  const [, ...parents] = pathAndParents(folder);
  return parents.some((parent) => exists(sandboxMark(parent, home)));
}

/** Each folder has a file of its own, so that runs at the same time cannot overwrite each other's marks. */
function sandboxMark(folder: string, home: string): string {
  return join(ownFolder(home), "sandboxed", hashOfFolder(folder));
}

/** Remembers the user's answer, in a list of our own beside the original's. */
export function saveTrust({ cwd, home }: { cwd: string; home: string }, trusted: boolean): void {
  const lists = readLists(ownFolder(home));
  const updated = (paths: string[], add: boolean): string[] =>
    paths.filter((path) => path !== cwd).concat(add ? cwd : []);
  writePrivately(
    join(ownFolder(home), FILE),
    stringify({ trusted: updated(lists.trusted, trusted), untrusted: updated(lists.untrusted, !trusted) }),
  );
}

function readLists(folder: string): { trusted: string[]; untrusted: string[] } {
  const { trusted = [], untrusted = [] } = readToml(join(folder, FILE), LISTS)?.value ?? {};
  return { trusted, untrusted };
}
