/** Which folders may configure the agent. */
import { join } from "node:path";
import { stringify } from "smol-toml";
import {
  CONFIG_FOLDERS,
  exists,
  GUIDANCE_FILES,
  hashOfFolder,
  isVacant,
  lineage,
  ownFolder,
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
  /** Those of `folders` whose `.vibe` goes unused, because a sandboxed command may have written it. */
  readonly doubted: readonly string[];
}

const FILE = "trusted_folders.toml";
const LISTS = table({}, { trusted: listOf(text), untrusted: listOf(text) });
const CONFIGURATION = [...CONFIG_FOLDERS.map((name) => `${name}/`), ...GUIDANCE_FILES];

/** The nearest listed folder decides. `forThisRun`, the working folder or one above it, is trusted in any case. */
export function trustOf(cwd: string, home: string, forThisRun?: string): Trust {
  const { trusted, untrusted } = listedFolders(home);
  const above = lineage(cwd);
  const nearest = above.find((folder) => trusted.has(folder) || untrusted.has(folder));

  const top = nearest && !untrusted.has(nearest) ? nearest : forThisRun;
  if (top) {
    const folders = above.slice(0, above.indexOf(top) + 1);
    // A sandbox protects only the `.vibe` at its root, so a command may have written one in a subfolder. Such a one is
    // used only if the user has trusted that very folder.
    const doubted = folders.filter(
      (folder) =>
        !trusted.has(folder) &&
        folder !== forThisRun &&
        holds(folder, ".vibe") &&
        lineage(folder)
          .slice(1)
          .some((parent) => exists(sandboxMark(parent, home))),
    );
    return { state: "trusted", folders, ignored: [], doubted };
  }
  // In the user's home folder, `.vibe` and `.agents` are the user's own configuration and not a project's.
  const isUserHome = realFolder(join(cwd, ".vibe")) === (realFolder(home) ?? home);
  const ignored = CONFIGURATION.filter((name) => holds(cwd, name) && !(isUserHome && name.endsWith("/")));
  return { state: nearest ? "untrusted" : "unknown", folders: [], ignored, doubted: [] };
}

/**
 * Whether `folder`, which lies inside the trusted `cwd`, is itself listed as untrusted or lies in a subfolder that is.
 */
export function isDistrusted(folder: string, cwd: string, home: string): boolean {
  const { trusted, untrusted } = listedFolders(home);
  const nearest = lineage(folder).find((each) => each === cwd || trusted.has(each) || untrusted.has(each));
  return nearest !== cwd && untrusted.has(nearest);
}

function listedFolders(home: string): Record<"trusted" | "untrusted", Set<string | undefined>> {
  const files = [home, ownFolder(home)].map(readLists);
  const listed = (list: "trusted" | "untrusted"): Set<string | undefined> =>
    new Set(files.flatMap((lists) => lists[list]).map((path) => realFolder(resolvePath(path, home))));
  return { trusted: listed("trusted"), untrusted: listed("untrusted") };
}

function holds(folder: string, name: string): boolean {
  return exists(join(folder, name)) && !isVacant(join(folder, name));
}

/** Remembers that sandboxed commands have been free to write beneath `folder`. */
export function noteSandboxed(folder: string, home: string): void {
  writePrivately(sandboxMark(folder, home), `${folder}\n`);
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
