/** Finds the paths under the roots that may have changed since the last look. It starts no program, not even git. */
import { type Dirent, readdirSync, type Stats, statfsSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { isUnchanged, pacer, readPlainFile, realPath, type Signature, signatureOf, statOf } from "./versions.js";

const MOST_PATHS = 200_000;
/** Left out whether or not an ignore file says so. */
const NEVER_LISTED = new Set([".git", ".hg", ".svn", ".jj", "node_modules", ".venv", "__pycache__"]);
/** The type of a file system that a program provides. Many of these leave a folder's times alone when its names change. */
const FUSE = 0x65735546;

/** The rules of one `.gitignore`. `base` is its folder, with a final separator. */
type Rules = { base: string; text: string; matcher: Ignore };

/** While what is at `path` matches `signature`, it need not be read again. */
type Seen = { readonly path: string; signature: Signature | undefined };

type Visitor = (path: string, stats: Stats | undefined) => void;

interface Folder extends Seen {
  /** Its own and those above it, the nearest first. */
  rules: readonly Rules[];
  /** Whether each name is ignored. Matching is the slow part of a walk, so it is done once for a name. */
  verdicts: Map<string, boolean>;
  hasIgnoreFile: boolean;
  /** Those that are not ignored. Links count among the files. */
  files: Seen[];
  folders: string[];
}

export class Listing {
  readonly #roots: readonly string[];
  readonly #excluded: readonly string[];
  /** By device. */
  readonly #keepsFolderTimes = new Map<number, boolean>();
  #folders = new Map<string, Folder>();
  /** Paths that are followed though no folder may list them: ignored ones, and those that have just left a listing. */
  readonly #loose = new Map<string, Seen>();

  constructor(roots: readonly string[], excluded: readonly string[]) {
    this.#roots = roots;
    this.#excluded = excluded;
  }

  /** Looks at `path` from now on, even if it is ignored. */
  follow(path: string): void {
    this.#loose.set(path, { path, signature: undefined });
  }

  /** The next look visits everything. */
  forget(): void {
    this.#folders.clear();
    this.#loose.clear();
  }

  /**
   * Visits each path that is new, gone or changed, and perhaps others. With `keepRules`, a folder that was listed before
   * is listed by the same rules. Otherwise a command that edits `.gitignore` would seem to have made the files that it
   * no longer ignores.
   */
  async look(keepRules: boolean, visit: Visitor): Promise<void> {
    const pace = pacer();
    const check = (seen: Seen, stats: Stats | undefined): void => {
      if (stats && isUnchanged(seen.signature, stats)) return;
      const signature = stats && signatureOf(stats);
      visit(seen.path, stats);
      seen.signature = signature;
    };
    for (const { files } of await this.#list(keepRules, visit)) {
      for (const file of files) {
        check(file, statOf(file.path));
        const pause = pace();
        if (pause) await pause;
      }
    }
    for (const [path, seen] of this.#loose) {
      // What is reached through a link is no longer in this place.
      const found = statOf(path);
      const stats = found && realPath(dirname(path)) === dirname(path) ? found : undefined;
      check(seen, stats);
      if (!stats) this.#loose.delete(path);
      await pace();
    }
  }

  async #list(keepRules: boolean, visit: Visitor): Promise<Iterable<Folder>> {
    const [folders, pace] = [new Map<string, Folder>(), pacer()];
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
    for (const { path, files } of this.#folders.values()) {
      if (!folders.has(path)) for (const gone of [{ path }, ...files]) this.follow(gone.path);
    }
    this.#folders = folders;
    return folders.values();
  }

  #folderAt(path: string, stats: Stats | undefined, above: readonly Rules[], keepRules: boolean): Folder {
    const known = this.#folders.get(path);
    const rulesWith = (hasIgnoreFile: boolean): readonly Rules[] =>
      known && keepRules ? known.rules : rulesAt(path, hasIgnoreFile, above, known?.rules);
    if (known && stats && isUnchanged(known.signature, stats) && rulesWith(known.hasIgnoreFile) === known.rules)
      return known;

    const signature = stats && this.#hasTrueTimes(path, stats) ? signatureOf(stats) : undefined;
    const entries = stats?.isDirectory() ? entriesOf(path) : [];
    const hasIgnoreFile = entries.some(({ name }) => name === ".gitignore");
    const rules = rulesWith(hasIgnoreFile);
    const verdicts = rules === known?.rules ? known.verdicts : new Map();
    const folder: Folder = { path, rules, verdicts, signature, hasIgnoreFile, files: [], folders: [] };
    const base = join(path, sep);
    const unmet = new Map(known?.files.map((file) => [file.path, file]));
    for (const entry of entries) {
      const inner = base + entry.name;
      if (this.#isIgnored(folder, inner, entry)) continue;
      if (entry.isDirectory()) folder.folders.push(inner);
      else folder.files.push(unmet.get(inner) ?? { path: inner, signature: undefined });
      unmet.delete(inner);
    }
    for (const gone of unmet.keys()) this.follow(gone);
    return folder;
  }

  /** Whether a new or a removed name is sure to show in the folder's times. Mounted buckets keep only whole seconds. */
  #hasTrueTimes(path: string, { dev, ctimeMs }: Stats): boolean {
    try {
      if (!this.#keepsFolderTimes.has(dev)) this.#keepsFolderTimes.set(dev, statfsSync(path).type !== FUSE);
    } catch {
      return false;
    }
    return ctimeMs % 1000 !== 0 && this.#keepsFolderTimes.get(dev) === true;
  }

  #isIgnored({ rules, verdicts }: Folder, path: string, entry: Dirent): boolean {
    const ending = entry.isDirectory() ? "/" : "";
    let isIgnored = verdicts.get(entry.name + ending);
    if (isIgnored === undefined) {
      isIgnored = NEVER_LISTED.has(entry.name) || this.#excluded.includes(path) || matches(rules, path + ending);
      verdicts.set(entry.name + ending, isIgnored);
    }
    return isIgnored;
  }
}

/** The rules that hold in a folder. If they are those of `known`, it is that very array. */
function rulesAt(
  path: string,
  hasIgnoreFile: boolean,
  above: readonly Rules[],
  known: readonly Rules[] | undefined,
): readonly Rules[] {
  const base = hasIgnoreFile && join(path, sep);
  const text = base && ignoreFileIn(base);
  const own = base && text && (known?.find((each) => each.base === base && each.text === text) ?? compile(base, text));
  const rules = own ? [own, ...above] : above;
  return known?.length === rules.length && known.every((each, at) => each === rules[at]) ? known : rules;
}

function compile(base: string, text: string): Rules {
  return { base, text, matcher: ignore({ ignorecase: false, allowRelativePaths: true }).add(text) };
}

/** The nearest ignore file that has a view decides. */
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
