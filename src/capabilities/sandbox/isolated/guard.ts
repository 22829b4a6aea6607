/**
 * Decides what in a workspace is hidden or read-only. Mounts are fixed when a sandbox starts, but files go on changing,
 * so the guard also checks the workspace before and after each command.
 */
import { mkdirSync, readFileSync, type Stats, watch } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { invalidConfig } from "../../../support/options.js";
import type { GitSetting } from "../../../workspace/git-settings.js";
import { CONTROLLING_NAMES, isSecretPath } from "../../../workspace/sensitive-files.js";
import { hiddenNames } from "../hidden-files.js";
import type { IsolatedSandboxOptions } from "../sandboxes.js";
import { CONFIG_ENTRIES, CONTROLLING_ENTRIES, HostGit, renameAside, withoutLogins, worktreeOf } from "./git.js";
import { attempt, contains, foldersAbove, isWithin, realPathOf, statOf } from "./host-paths.js";
import { type Findings, Survey } from "./survey.js";

/** Each guarded path takes a mount, and bubblewrap slows down with the square of the number of mounts. */
const MOST_GUARDED_PATHS = 1000;

export interface Protections {
  /** Git folders outside the workspace that commands may write to. */
  readonly repositories: readonly string[];
  /** Folders that can be written to, but not renamed or removed. */
  readonly pinned: readonly string[];
  readonly readOnly: readonly string[];
  readonly hidden: readonly string[];
  /** Files of git settings that hold a login, with the text to show instead. */
  readonly rewritten: ReadonlyMap<string, string>;
  /** The hidden files by their paths from each folder that is, or could become, the top of a repository. */
  readonly hiddenFromGit: readonly string[];
  readonly gitSettings: readonly GitSetting[];
}

export class WorkspaceGuard {
  readonly #writable: readonly string[];
  readonly #unprotected: readonly string[];
  readonly #repositories: readonly string[];
  readonly #sharesNetwork: boolean;
  readonly #git: HostGit;
  readonly #survey: Survey;
  #hidden = new Set<string>();
  /** The identity of each path that the running sandbox guards. */
  #guarded = new Map<string, string>();
  /**
   * For each git folder, by its identity: the controlling entries that are the user's own, each with its target if it
   * is a link.
   */
  #trusted = new Map<string, Map<string, string | undefined>>();
  /**
   * Paths that should be read-only, but did not exist and so could not be mounted: protected names, and the hooks and
   * settings that a repository names.
   */
  #absent: string[] = [];
  /** Protected names that are links, with what each led to. A link cannot be mounted, so a command can replace it. */
  #links = new Map<string, string | undefined>();
  /** Secret files that the session made itself, and git entries found harmless, with the version of each. */
  readonly #own = new Map<string, string>();
  /** The folders that were there before the commands that now run. */
  #oldFolders: readonly string[] = [];
  /** Secret files that are not the session's own, and that the running sandbox has no mount for. */
  #exposed: readonly string[] = [];

  static async open(writable: readonly string[], options: IsolatedSandboxOptions): Promise<WorkspaceGuard> {
    const unknown = options.unprotect?.find((name) => !CONTROLLING_NAMES.includes(name));
    if (unknown !== undefined)
      throw invalidConfig(
        `unprotect cannot take "${unknown}". The protected names are ${CONTROLLING_NAMES.join(", ")}.`,
      );
    const git = new HostGit(writable);
    const outer = await Promise.all(writable.map((folder) => git.outerRepository(folder)));
    return new WorkspaceGuard(writable, [...new Set(outer.flatMap((folder) => folder ?? []))], git, options);
  }

  private constructor(writable: readonly string[], outer: string[], git: HostGit, options: IsolatedSandboxOptions) {
    this.#writable = [...writable, ...outer];
    this.#repositories = outer;
    this.#sharesNetwork = options.network === true;
    this.#git = git;
    this.#unprotected = options.unprotect ?? [];
    this.#survey = new Survey(this.#writable, hiddenNames(options.allowSecretFiles));
  }

  get #guardsGit(): boolean {
    return !this.#unprotected.includes(".git");
  }

  /** Whether file tools must keep away from a path. */
  hides(path: string): boolean {
    return this.#hidden.has(path) || this.#exposed.includes(path);
  }

  /**
   * The protections for a sandbox that is about to start. Every repository is trusted as the user's own, just as it is
   * now.
   */
  async protections(): Promise<Protections> {
    const found = await this.#survey.take();
    const hidden = this.#secretsToHide(found);
    const git = await this.#gitProtections(this.#guardsGit ? found : { ...found, gitFolders: [], gitPointers: [] });
    const names = CONTROLLING_NAMES.filter((name) => name !== ".git" && !this.#unprotected.includes(name));
    const controlling = this.#writable.flatMap((folder) => names.map((name) => join(folder, name)));
    this.#absent.push(...controlling.filter((path) => !statOf(path) && !this.#absent.includes(path)));
    this.#links = new Map(controlling.filter(linkTarget).map((path) => [path, linkTarget(path)]));
    const targets = [...this.#links.keys()].map(realPathOf).filter((path) => this.#isBelowRoot(path));
    const readOnly = [...new Set([...controlling, ...targets, ...git.readOnly])].filter((path) => this.#canGuard(path));
    const aboveTargets = targets.flatMap(foldersAbove).filter((path) => this.#isBelowRoot(path));
    const pinned = [
      ...new Set([...git.pinned, ...aboveTargets, ...hidden.flatMap((path) => this.#foldersThatMakeSecret(path))]),
    ];
    const guarded = [...pinned, ...readOnly, ...hidden];
    if (guarded.length > MOST_GUARDED_PATHS) {
      const problem = `The workspace has ${hidden.length} secret files and ${found.gitFolders.length} git folders`;
      const remedy = "Use a smaller folder, or allow the secret files that are only test data.";
      throw invalidConfig(`${problem}, and the sandbox can guard ${MOST_GUARDED_PATHS} paths. ${remedy}`);
    }
    this.#hidden = new Set(hidden);
    this.#exposed = [];
    this.#oldFolders = found.folders;
    this.#guarded = new Map(guarded.map((path) => [path, identityOf(path)]));
    const hiddenFromGit = hidden.flatMap((path) => tailsOf(this.#fromRoot(path)).filter((tail) => isSecretPath(tail)));
    return {
      ...git,
      repositories: this.#repositories,
      pinned: pinned.filter((path) => !isWithin(readOnly, path)),
      readOnly,
      hidden,
      hiddenFromGit: [...new Set(hiddenFromGit)],
      gitSettings: await this.#git.settingsIn(this.#writable[0] as string),
    };
  }

  /**
   * Finds a path that the running sandbox does not guard, such as a secret file that the user has since made or saved.
   * `wasQuiet` says that nothing has run in the sandbox since `settle`, so a new repository is the user's too.
   */
  async unguarded(wasQuiet: boolean): Promise<string | undefined> {
    const found = await this.#survey.take();
    this.#oldFolders = found.folders;
    this.#exposed = [];
    // A mount is lost when the host replaces its file.
    const replaced = [...this.#guarded].find(([path, identity]) => identityOf(path) !== identity)?.[0];
    const repository = wasQuiet ? (this.#uncheckedEntries(found)[0]?.join("/") ?? this.#planted()[0]) : undefined;
    return replaced ?? repository ?? this.#secretsToHide(found).find((path) => !this.#hidden.has(path));
  }

  /**
   * Calls `onExposed` as soon as the host replaces a hidden file, which is how many editors save. That removes the
   * mount, so a server that reloads `.env` would get the real file. Returns a function that stops watching.
   */
  watchHidden(onExposed: (path: string) => void): () => void {
    const check = (path: string): void => {
      if (this.#hidden.has(path) && statOf(path) && identityOf(path) !== this.#guarded.get(path)) onExposed(path);
    };
    // If the system has no watches left, the check before the next command still finds the change.
    const watchers = [...new Set([...this.#hidden].map((path) => dirname(path)))].map((folder) =>
      attempt(() =>
        watch(folder, { persistent: false }, (_, name) => check(join(folder, name ?? ""))).on("error", () => {}),
      ),
    );
    return () => {
      for (const watcher of watchers) watcher?.close();
    };
  }

  /**
   * Renames whatever commands have left for the host to run, and returns a notice for each. `request` is the text of
   * the work that has just ended. Secret files that this work made stay visible.
   */
  async settle(request?: string): Promise<string[]> {
    const found = await this.#survey.take();
    const guarded = new Set(this.#guarded.values());
    const fresh = this.#secretsToHide(found).filter((path) => !this.#hidden.has(path));
    // A file with the identity of a guarded one is not new: it has moved with its folder.
    const own = fresh.filter((path) => request && !guarded.has(identityOf(path)) && this.#isMadeBy(request, path));
    for (const path of own) this.#own.set(path, versionOf(path));
    this.#exposed = fresh.filter((path) => !own.includes(path));
    const notices: string[] = [];
    const report = (path: string, aside: string | undefined): void => {
      if (aside) notices.push(`${path} could make a program run on the host, so it is now ${basename(aside)}.`);
    };
    for (const path of this.#planted()) {
      const planted = foldersAbove(path).findLast((folder) => statOf(folder)?.isSymbolicLink()) ?? path;
      if (isWithin(this.#writable, planted)) report(planted, renameAside(planted));
    }
    for (const [folder, entry] of this.#uncheckedEntries(found)) {
      const path = join(folder, entry);
      const version = versionOf(path);
      const aside = await this.#git.setAside(folder, entry, found.gitFolders);
      report(path, aside);
      this.#own.set(path, aside ? versionOf(path) : version);
    }
    return notices;
  }

  /**
   * The system does not say who wrote a file, and the user may have written it while a command ran. So a secret file
   * counts as the command's only if the command names it, or if the file is in a new folder and is secret by its own
   * name.
   */
  #isMadeBy(request: string, path: string): boolean {
    const [folder, name] = [dirname(path), basename(path)];
    const word = new RegExp(`(?<![\\w.-])${name.replace(/\W/g, "\\$&")}(?![\\w.-])`);
    return (
      word.test(request) || (this.#isBelowRoot(folder) && !this.#oldFolders.includes(folder) && isSecretPath(name))
    );
  }

  /** Protected paths that have appeared, or that lead somewhere else, since the sandbox started. */
  #planted(): string[] {
    const relinked = [...this.#links].filter(([path, target]) => linkTarget(path) !== target).map(([path]) => path);
    return [...this.#absent, ...relinked].filter(statOf);
  }

  /** The controlling entries of git folders that are neither the user's own nor already found harmless. */
  #uncheckedEntries({ gitFolders }: Findings): [folder: string, entry: string][] {
    return (this.#guardsGit ? gitFolders : []).flatMap((folder) => {
      const trusted = this.#trusted.get(identityOf(folder));
      const isUnchecked = (entry: string): boolean => {
        const path = join(folder, entry);
        if (trusted?.has(entry) && trusted.get(entry) === linkTarget(path)) return false;
        return statOf(path) !== undefined && this.#own.get(path) !== versionOf(path);
      };
      return CONTROLLING_ENTRIES.filter(isUnchecked).map((entry): [string, string] => [folder, entry]);
    });
  }

  async #gitProtections({ gitFolders, gitPointers }: Findings) {
    const readOnly = [...gitPointers];
    const rewritten = new Map<string, string>();
    const pinned = [...gitFolders];
    this.#trusted = new Map();
    this.#absent = [];
    for (const folder of gitFolders) {
      const tree = worktreeOf(folder);
      const isOfOutsideWorktree = tree && !isWithin(this.#writable, tree);
      if (isOfOutsideWorktree) readOnly.push(folder);
      // Only what exists can be mounted.
      if (!tree) attempt(() => mkdirSync(join(folder, "hooks")));
      const entries = CONTROLLING_ENTRIES.filter((entry) => statOf(join(folder, entry)));
      this.#trusted.set(identityOf(folder), new Map(entries.map((entry) => [entry, linkTarget(join(folder, entry))])));
      readOnly.push(...[...entries, "gitdir"].map((entry) => realPathOf(join(folder, entry))));
      const named = isOfOutsideWorktree ? [] : await this.#git.namedBy(folder, tree ?? dirname(folder));
      for (const path of named.filter((each) => this.#isBelowRoot(each) && !isWithin(readOnly, each))) {
        (statOf(path) ? readOnly : this.#absent).push(path);
        // Otherwise a command could move a folder on the way aside, and make its own.
        if (!contains(folder, path)) pinned.push(...foldersAbove(path).filter((above) => this.#canGuard(above)));
      }
      for (const path of CONFIG_ENTRIES.map((entry) => join(folder, entry))) {
        const text = withoutLogins(path);
        if (text !== undefined) rewritten.set(path, text);
      }
    }
    return { pinned: pinned.filter((folder) => this.#isBelowRoot(folder)), readOnly, rewritten };
  }

  /**
   * For a link with a secret name, its target is hidden. So is a socket that the host serves, which would be a way out
   * of the sandbox.
   */
  #secretsToHide({ secrets, sockets }: Findings): string[] {
    const targets = secrets.map(realPathOf).filter((path) => isWithin(this.#writable, path) && statOf(path)?.isFile());
    const files = [...new Set(targets)].filter((path) => this.#own.get(path) !== versionOf(path));
    return [...files, ...(this.#sharesNetwork ? [] : servedByHost(sockets))];
  }

  /**
   * The folders whose names make `path` secret. They are pinned, since renaming `secrets` would make `secrets/db.txt`
   * an ordinary file for the next session.
   */
  #foldersThatMakeSecret(path: string): string[] {
    const depth = tailsOf(this.#fromRoot(path)).findIndex((tail) => isSecretPath(tail));
    return foldersAbove(path).slice(0, Math.max(depth, 0));
  }

  #fromRoot(path: string): string {
    return relative(this.#writable.find((root) => contains(root, path)) as string, path);
  }

  #isBelowRoot(path: string): boolean {
    return isWithin(this.#writable, path) && !this.#writable.includes(path);
  }

  #canGuard(path: string): boolean {
    const stats = statOf(path);
    return isWithin(this.#writable, path) && (stats?.isFile() || stats?.isDirectory()) === true;
  }
}

/** `a/b/c` gives `c`, `b/c` and `a/b/c`. */
function tailsOf(path: string): string[] {
  return path.split("/").map((_, count, names) => names.slice(-count - 1).join("/"));
}

/**
 * The sockets that a process of the host listens on. Linux lists only those in our own network namespace. It gives the
 * path that each was bound to, which may be relative, so only the names are compared.
 */
function servedByHost(sockets: readonly string[]): string[] {
  const listed = sockets.length > 0 && attempt(() => readFileSync("/proc/net/unix", "utf8"));
  return sockets.filter(
    (path) => listed && ["/", " "].some((before) => listed.includes(`${before}${basename(path)}\n`)),
  );
}

function linkTarget(path: string): string | undefined {
  return statOf(path)?.isSymbolicLink() ? realPathOf(path) : undefined;
}

const describeFile = (path: string, fields: readonly (keyof Stats)[]): string => {
  const stats = statOf(path);
  return fields.map((field) => stats?.[field]).join(":");
};

/** Stays the same when a file is edited in place or moved. */
const identityOf = (path: string): string => describeFile(path, ["dev", "ino"]);
/** Changes with every edit. No command can set `ctime`. */
const versionOf = (path: string): string => describeFile(path, ["ino", "size", "ctimeMs"]);
