/** Lists the paths under the roots that a command's changes are looked for in. It starts no program, not even git. */
import { type Dirent, readdirSync } from "node:fs";
import { join, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { pacer, readPlainFile } from "./versions.js";

const MOST_PATHS = 200_000;
/** Left out whether or not an ignore file says so. */
const NEVER_LISTED = new Set([".git", ".hg", ".svn", ".jj", "node_modules", ".venv", "__pycache__"]);

/** The rules of one `.gitignore`. `base` is its folder, with a final separator. */
type Rules = { base: string; text: string; matcher: Ignore };

interface Folder {
  /** Its own and those above it, the nearest first. */
  rules: readonly Rules[];
  /** Whether each name is ignored. Matching is the slow part of a walk, so it is done once for a name. */
  verdicts: Map<string, boolean>;
}

export class Listing {
  readonly #roots: readonly string[];
  readonly #excluded: readonly string[];
  #folders = new Map<string, Folder>();

  constructor(roots: readonly string[], excluded: readonly string[]) {
    this.#roots = roots;
    this.#excluded = excluded;
  }

  /**
   * Folders come before what is in them. With `keepRules`, a folder that was listed before is listed by the same rules.
   * Otherwise a command that edits `.gitignore` would seem to have made the files that it no longer ignores.
   */
  async list(keepRules: boolean): Promise<Set<string>> {
    const [paths, folders, pace] = [new Set<string>(), new Map<string, Folder>(), pacer()];
    const pending = this.#roots.map((path) => ({ path, above: [] as readonly Rules[] }));
    for (const { path, above } of pending) {
      const entries = entriesOf(path);
      const folder = (keepRules && this.#folders.get(path)) || this.#folderAt(path, entries, above);
      folders.set(path, folder);
      const base = join(path, sep);
      for (const entry of entries) {
        const inner = base + entry.name;
        if (this.#isIgnored(folder, inner, entry)) continue;
        paths.add(inner);
        if (entry.isDirectory()) pending.push({ path: inner, above: folder.rules });
      }
      if (paths.size > MOST_PATHS) throw new RangeError(`there are over ${MOST_PATHS} files to watch`);
      await pace();
    }
    this.#folders = folders;
    return paths;
  }

  #folderAt(path: string, entries: readonly Dirent[], above: readonly Rules[]): Folder {
    const known = this.#folders.get(path);
    const base = join(path, sep);
    const text = entries.some(({ name }) => name === ".gitignore") ? ignoreFileIn(base) : "";
    const own = text && (known?.rules.find((each) => each.base === base && each.text === text) ?? compile(base, text));
    const rules = own ? [own, ...above] : above;
    const isUnchanged = known?.rules.length === rules.length && known.rules.every((each, at) => each === rules[at]);
    return isUnchanged ? known : { rules, verdicts: new Map() };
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
