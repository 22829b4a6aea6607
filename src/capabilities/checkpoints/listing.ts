/** Lists the paths under the roots that a command's changes are looked for in. It starts no program, not even git. */
import { type Dirent, readdirSync, type Stats, statfsSync } from "node:fs";
import { join, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { isUnchanged, pacer, readPlainFile, type Signature, signatureOf, statOf } from "./versions.js";

const MOST_PATHS = 200_000;
/** Left out whether or not an ignore file says so. */
const NEVER_LISTED = new Set([".git", ".hg", ".svn", ".jj", "node_modules", ".venv", "__pycache__"]);
/** The type of a file system that a program provides. Many of these leave a folder's times alone when its names change. */
const FUSE = 0x65735546;

/** The rules of one `.gitignore`. `base` is its folder, with a final separator. */
type Rules = { base: string; text: string; matcher: Ignore };

/** A folder with the paths in it that are not ignored. Links count among the `files`. */
export type Listed = { path: string; stats: Stats | undefined; files: readonly string[] };

interface Folder {
  /** Its own and those above it, the nearest first. */
  rules: readonly Rules[];
  /** Whether each name is ignored. Matching is the slow part of a walk, so it is done once for a name. */
  verdicts: Map<string, boolean>;
  /** While the folder matches this, it need not be read again. */
  signature: Signature | undefined;
  hasIgnoreFile: boolean;
  files: string[];
  folders: string[];
}

export class Listing {
  readonly #roots: readonly string[];
  readonly #excluded: readonly string[];
  /** By device. */
  readonly #keepsFolderTimes = new Map<number, boolean>();
  #folders = new Map<string, Folder>();

  constructor(roots: readonly string[], excluded: readonly string[]) {
    this.#roots = roots;
    this.#excluded = excluded;
  }

  /**
   * With `keepRules`, a folder that was listed before is listed by the same rules. Otherwise a command that edits
   * `.gitignore` would seem to have made the files that it no longer ignores.
   */
  async list(keepRules: boolean): Promise<Listed[]> {
    const [listed, folders, pace] = [[] as Listed[], new Map<string, Folder>(), pacer()];
    const pending = this.#roots.map((path) => ({ path, above: [] as readonly Rules[] }));
    let count = 0;
    for (const { path, above } of pending) {
      const stats = statOf(path);
      const folder = this.#folderAt(path, stats, above, keepRules);
      folders.set(path, folder);
      listed.push({ path, stats, files: folder.files });
      for (const inner of folder.folders) pending.push({ path: inner, above: folder.rules });
      count += folder.files.length + folder.folders.length;
      if (count > MOST_PATHS) throw new RangeError(`there are over ${MOST_PATHS} files to watch`);
      const pause = pace();
      if (pause) await pause;
    }
    this.#folders = folders;
    return listed;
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
    const folder: Folder = { rules, verdicts, signature, hasIgnoreFile, files: [], folders: [] };
    const base = join(path, sep);
    for (const entry of entries) {
      const inner = base + entry.name;
      if (!this.#isIgnored(folder, inner, entry)) (entry.isDirectory() ? folder.folders : folder.files).push(inner);
    }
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
