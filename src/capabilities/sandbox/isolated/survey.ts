/** Finds the secret files and the git folders of a workspace, quickly enough to be asked around every command. */
import { readdirSync } from "node:fs";
import { relative } from "node:path";
import { pacer } from "../../../workspace/pacer.js";
import { attempt, statOf } from "./host-paths.js";

/** A folder that changed this recently may change again and keep the same timestamp, so its listing is not reused. */
const SETTLED_MS = 2000;

export interface Findings {
  /** Every folder below the roots. */
  readonly folders: string[];
  readonly secrets: string[];
  readonly sockets: string[];
  /** Where git keeps a repository, a worktree or a submodule, whatever the folder is called. */
  readonly gitFolders: string[];
  /** The `.git` files of worktrees and submodules. */
  readonly gitPointers: string[];
}

type Listing = Findings & { changedAt: number };

export class Survey {
  readonly #roots: readonly string[];
  readonly #isHidden: (pathFromRoot: string) => boolean;
  #listings = new Map<string, Listing>();

  constructor(roots: readonly string[], isHidden: (pathFromRoot: string) => boolean) {
    this.#roots = roots;
    this.#isHidden = isHidden;
  }

  /** Walks the roots without following links. It reads only the folders that have changed since the last walk. */
  async take(): Promise<Findings> {
    const listings = new Map<string, Listing>();
    const pace = pacer();
    for (const root of this.#roots) {
      const folders = [root];
      // The loop also visits the folders that it adds.
      for (const folder of folders) {
        const changedAt = listings.has(folder) ? undefined : statOf(folder)?.ctimeMs;
        if (changedAt === undefined) continue;
        const known = this.#listings.get(folder);
        const listing = known?.changedAt === changedAt ? known : this.#list(root, folder, changedAt);
        listings.set(folder, listing);
        for (const inner of listing.folders) folders.push(inner);
        await pace();
      }
    }
    this.#listings = listings;
    const all = (kind: keyof Findings): string[] => [...listings.values()].flatMap((listing) => listing[kind]);
    return {
      folders: all("folders"),
      secrets: all("secrets"),
      sockets: all("sockets"),
      gitFolders: all("gitFolders"),
      gitPointers: all("gitPointers"),
    };
  }

  #list(root: string, folder: string, changedAt: number): Listing {
    const isSettled = Date.now() - changedAt > SETTLED_MS;
    const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? unlistedEntries(folder);
    const names = new Set(entries.map(({ name }) => name.toLowerCase()));
    const isGitFolder = names.has("head") && (names.has("commondir") || (names.has("objects") && names.has("refs")));
    const files = entries.filter((entry) => entry.isFile() || entry.isSymbolicLink()).map(({ name }) => name);
    const fromRoot = relative(root, folder);
    const isSecret = (name: string): boolean => this.#isHidden(fromRoot ? `${fromRoot}/${name}` : name);
    const isGitsOwn = isGitFolder || `/${fromRoot}/`.includes("/.git/");
    const pathOf = (name: string): string => `${folder}/${name}`;
    return {
      changedAt: isSettled ? changedAt : Number.NaN,
      folders: entries.filter((entry) => entry.isDirectory()).map(({ name }) => pathOf(name)),
      secrets: isGitsOwn ? [] : files.filter(isSecret).map(pathOf),
      sockets: entries.filter((entry) => entry.isSocket()).map(({ name }) => pathOf(name)),
      gitFolders: isGitFolder ? [folder] : [],
      gitPointers: files.includes(".git") ? [pathOf(".git")] : [],
    };
  }
}

/** Git can use a folder that may be entered but not listed, so the names that it looks for are tried one by one. */
function unlistedEntries(folder: string) {
  return [".git", "HEAD", "commondir", "objects", "refs", "modules", "worktrees"].flatMap((name) => {
    const stats = statOf(`${folder}/${name}`);
    return stats ? [Object.assign(stats, { name })] : [];
  });
}
