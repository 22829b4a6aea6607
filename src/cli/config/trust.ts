/** Which folders may configure the agent. */
import { join } from "node:path";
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
  /** The trusted folders whose `.vibe` goes unused, because a sandboxed command may have written it. */
  readonly suspect: readonly string[];
}

const FILE = "trusted_folders.toml";
const LISTS = table({}, { trusted: listOf(text), untrusted: listOf(text) });
const CONFIGURATION = [...CONFIG_FOLDERS.map((name) => `${name}/`), ...GUIDANCE_FILES];

/**
 * The nearest folder that is listed as trusted or untrusted decides. `forThisRun` is trusted whatever the lists say,
 * and must be the working folder or one above it.
 */
export function trustOf(cwd: string, home: string, forThisRun?: string): Trust {
  const { trusted, untrusted } = listedFolders(home);
  const above = pathAndParents(cwd);
  const nearest = above.find((folder) => trusted.has(folder) || untrusted.has(folder));

  const top = nearest && !untrusted.has(nearest) ? nearest : forThisRun;
  if (top) {
    const folders = above.slice(0, above.indexOf(top) + 1);
    // A sandbox protects only the `.vibe` at its root, so a command may have written a `.vibe` in a subfolder. That is
    // used only if the user has trusted the subfolder itself.
    const isTrustedItself = (folder: string): boolean => trusted.has(folder) || folder === forThisRun;
    const suspect = folders.filter(
      (folder) => !isTrustedItself(folder) && hasNonEmpty(folder, ".vibe") && isBeneathSandboxed(folder, home),
    );
    return { state: "trusted", folders, ignored: [], suspect };
  }
  // In the user's home folder, `.vibe` and `.agents` are the user's own configuration and not a project's.
  const isUserHome = realFolder(join(cwd, ".vibe")) === (realFolder(home) ?? home);
  const ignored = CONFIGURATION.filter((name) => hasNonEmpty(cwd, name) && !(isUserHome && name.endsWith("/")));
  return { state: nearest ? "untrusted" : "unknown", folders: [], ignored, suspect: [] };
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
export function saveTrust(folder: string, home: string, trusted: boolean): void {
  const lists = readLists(ownFolder(home));
  const updated = (paths: string[], add: boolean): string[] =>
    paths.filter((path) => path !== folder).concat(add ? folder : []);
  writePrivately(
    join(ownFolder(home), FILE),
    stringify({ trusted: updated(lists.trusted, trusted), untrusted: updated(lists.untrusted, !trusted) }),
  );
}

function readLists(folder: string): { trusted: string[]; untrusted: string[] } {
  const { trusted = [], untrusted = [] } = readToml(join(folder, FILE), LISTS)?.value ?? {};
  return { trusted, untrusted };
}
