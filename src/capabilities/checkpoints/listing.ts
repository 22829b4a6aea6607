/** Finds the paths under the roots that may have changed since the last scan. It starts no program, not even git. */
import { type Dirent, readdirSync, type Stats, statfsSync } from "node:fs";
import { join, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { pacer } from "../../workspace/pacer.js";
import { isUnchanged, readPlainFile, type Signature, signatureOf, statOf, statWithoutLinks } from "./versions.js";

const MOST_PATHS = 200_000;
/** Left out whether or not an ignore file says so. */
const NEVER_LISTED = new Set([".git", ".hg", ".svn", ".jj", "node_modules", ".venv", "__pycache__"]);
/** The `statfs` type of FUSE. Many such file systems do not update a folder's times when its entries change. */
const FUSE = 0x65735546;

/** The rules of one `.gitignore`. `base` is its folder, with a final separator. */
type Rules = { base: string; text: string; matcher: Ignore };

/** A path, and its signature at the last scan. While the signature still matches, the path need not be read again. */
type Seen = { readonly path: string; signature: Signature | undefined };

type Visitor = (path: string, stats: Stats | undefined) => void;

interface Folder extends Seen {
  /** The folder's own ignore rules and those of the folders above it, the nearest first. */
  rules: readonly Rules[];
  /** Whether each name in the folder is ignored. Matching is the slow part of a scan, so its results are kept. */
  ignoredNames: Map<string, boolean>;
  hasIgnoreFile: boolean;
  /** The entries that are not ignored. Links count as files. */
  files: Seen[];
  folders: string[];
  /** The entries that an ignore file leaves out. Each is true unless a watched command made it. */
  ignored: Map<string, boolean>;
}

export class Listing {
  readonly #roots: readonly string[];
  readonly #excluded: readonly string[];
  /** For each device, whether its file system updates a folder's times. See `FUSE`. */
  readonly #keepsFolderTimes = new Map<number, boolean>();
  #folders = new Map<string, Folder>();
  /** Paths that are checked though no folder lists them: ignored files that a tool wrote, and files that have gone. */
  readonly #unlisted = new Map<string, Seen>();

  constructor(roots: readonly string[], excluded: readonly string[]) {
    this.#roots = roots;
    this.#excluded = excluded;
  }

  /** Checks `path` in every scan from now on, even if it is ignored. */
  follow(path: string): void {
    this.#unlisted.set(path, { path, signature: undefined });
  }

  isExcluded(path: string): boolean {
    return this.#excluded.includes(path);
  }

  /** Makes the next scan visit everything. */
  forget(): void {
    this.#folders.clear();
    this.#unlisted.clear();
  }

  /**
   * Visits each path that is new, gone or changed, and perhaps others. With `keepRules`, a folder keeps the ignore
   * rules that it had at the last scan. Without that, a command that edits `.gitignore` would seem to have created
   * every file that is no longer ignored. `onLost` gets each ignored file or folder that has gone, before any file is
   * visited.
   */
  async scan(keepRules: boolean, visit: Visitor, onLost: (path: string) => void): Promise<void> {
    const pace = pacer();
    const check = (seen: Seen, stats: Stats | undefined): void => {
      if (stats && isUnchanged(seen.signature, stats)) return;
      const signature = stats && signatureOf(stats);
      visit(seen.path, stats);
      seen.signature = signature;
    };
    for (const { files } of await this.#list(keepRules, visit, onLost)) {
      for (const file of files) {
        check(file, statOf(file.path));
        const pause = pace();
        if (pause) await pause;
      }
    }
    for (const [path, seen] of this.#unlisted) {
      const stats = statWithoutLinks(path);
      check(seen, stats);
      if (!stats) this.#unlisted.delete(path);
      await pace();
    }
  }

  /** Walks the folders, and visits those that have changed. Resolves with all of them. */
  async #list(keepRules: boolean, visit: Visitor, onLost: (path: string) => void): Promise<Iterable<Folder>> {
    const folders = new Map<string, Folder>();
    const pace = pacer();
    const pending = this.#roots.map((path) => ({ path, above: [] as readonly Rules[] }));
    let count = 0;
    for (const { path, above } of pending) {
      // One root may lie in another.
      if (folders.has(path)) continue;
      const stats = statOf(path);
      const folder = this.#folderAt(path, stats, above, keepRules);
      if (folder !== this.#folders.get(path) && !this.#roots.includes(path)) visit(path, stats);
      folders.set(path, folder);
      for (const inner of folder.folders) pending.push({ path: inner, above: folder.rules });
      count += folder.files.length + folder.folders.length;
      if (count > MOST_PATHS) throw new RangeError(`there are over ${MOST_PATHS} files to watch`);
      const pause = pace();
      if (pause) await pause;
    }
    for (const before of this.#folders.values()) {
      const now = folders.get(before.path);
      if (now === before) continue;
      if (!now) for (const gone of [before, ...before.files]) this.follow(gone.path);
      for (const [path, wasThere] of before.ignored)
        if (wasThere && !now?.ignored.has(path) && !statOf(path)) onLost(path);
    }
    this.#folders = folders;
    return folders.values();
  }

  /** The folder's listing. It is the very object from the last scan if the folder and its rules are unchanged. */
  #folderAt(path: string, stats: Stats | undefined, above: readonly Rules[], keepRules: boolean): Folder {
    const known = this.#folders.get(path);
    const rulesWith = (hasIgnoreFile: boolean): readonly Rules[] =>
      known && keepRules ? known.rules : rulesAt(path, hasIgnoreFile, above, known?.rules);
    if (known && stats && isUnchanged(known.signature, stats) && rulesWith(known.hasIgnoreFile) === known.rules)
      return known;

    const signature = stats && this.#hasReliableTimes(path, stats) ? signatureOf(stats) : undefined;
    const entries = stats?.isDirectory() ? entriesOf(path) : [];
    const hasIgnoreFile = entries.some(({ name }) => name === ".gitignore");
    const rules = rulesWith(hasIgnoreFile);
    const ignoredNames = rules === known?.rules ? known.ignoredNames : new Map();
    const folder: Folder = {
      path,
      rules,
      ignoredNames,
      signature,
      hasIgnoreFile,
      files: [],
      folders: [],
      ignored: new Map(),
    };
    const base = join(path, sep);
    const missing = new Map(known?.files.map((file) => [file.path, file]));
    for (const entry of entries) {
      const inner = base + entry.name;
      if (NEVER_LISTED.has(entry.name) || this.isExcluded(inner)) continue;
      if (isIgnored(folder, inner, entry)) {
        folder.ignored.set(inner, known?.ignored.get(inner) ?? !keepRules);
        continue;
      }
      if (entry.isDirectory()) folder.folders.push(inner);
      else folder.files.push(missing.get(inner) ?? { path: inner, signature: undefined });
      missing.delete(inner);
    }
    for (const gone of missing.keys()) this.follow(gone);
    return folder;
  }

  /**
   * Whether adding or removing an entry is sure to change the folder's times. It is not on FUSE, nor where times are
   * whole seconds, as in a mounted bucket.
   */
  #hasReliableTimes(path: string, { dev, ctimeMs }: Stats): boolean {
    try {
      if (!this.#keepsFolderTimes.has(dev)) this.#keepsFolderTimes.set(dev, statfsSync(path).type !== FUSE);
    } catch {
      return false;
    }
    return ctimeMs % 1000 !== 0 && this.#keepsFolderTimes.get(dev) === true;
  }
}

function isIgnored({ rules, ignoredNames }: Folder, path: string, entry: Dirent): boolean {
  const ending = entry.isDirectory() ? "/" : "";
  const isMatch = ignoredNames.get(entry.name + ending) ?? matches(rules, path + ending);
  ignoredNames.set(entry.name + ending, isMatch);
  return isMatch;
}

/** The rules that hold in a folder. If they have not changed, it returns `known` itself, so that `===` can tell. */
function rulesAt(
  path: string,
  hasIgnoreFile: boolean,
  above: readonly Rules[],
  known: readonly Rules[] | undefined,
): readonly Rules[] {
  const own = hasIgnoreFile ? ownRulesAt(join(path, sep), known) : undefined;
  const rules = own ? [own, ...above] : above;
  return known?.length === rules.length && known.every((each, at) => each === rules[at]) ? known : rules;
}

/** The rules of the `.gitignore` in `base`. They are compiled only if they are not among `known`. */
function ownRulesAt(base: string, known: readonly Rules[] = []): Rules | undefined {
  const text = ignoreFileIn(base);
  if (!text) return undefined;
  const same = known.find((each) => each.base === base && each.text === text);
  return same ?? { base, text, matcher: ignore({ ignorecase: false, allowRelativePaths: true }).add(text) };
}

/** The nearest ignore file with a pattern that matches decides. */
function matches(rules: readonly Rules[], path: string): boolean {
  for (const { base, matcher } of rules) {
    const { ignored, unignored } = matcher.test(path.slice(base.length));
    if (ignored || unignored) return ignored;
  }
  return false;
}

function ignoreFileIn(base: string): string {
  try {
    return readPlainFile(`${base}.gitignore`).toString();
  } catch {
    // Git too goes on without an ignore file that is a link, or that it cannot read.
    return "";
  }
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES", "EPERM"].includes((error as NodeJS.ErrnoException).code ?? "")) return [];
    throw error;
  }
}
