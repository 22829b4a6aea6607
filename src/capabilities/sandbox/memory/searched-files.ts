/**
 * Lists the files that ripgrep would search. just-bash's `rg` cannot be asked, since it skips folders such as `venv`,
 * and misreads nested ignore files.
 */
import { posix } from "node:path";
import { setImmediate as giveWay } from "node:timers/promises";
import ignore, { type Ignore } from "ignore";
import type { IFileSystem } from "just-bash";

/** One ignore file. `folder` ends in a slash. */
type Rules = { rank: number; folder: string; patterns: Ignore };

export interface Scope {
  cwd: string;
  signal: AbortSignal;
  honoursIgnoreFiles: boolean;
  /** Further ignore files, which rank below those that are found. */
  ignoreFiles: readonly string[];
  skips(name: string, isFolder: boolean): boolean;
}

/** A name that is earlier in this list overrules a later one. Among files of the same name, the nearest decides. */
const IGNORE_FILES = [".rgignore", ".ignore", ".gitignore", ".git/info/exclude"];

/** Gives absolute paths. What `start` names counts even if it is ignored. */
export async function searchedFiles(fs: IFileSystem, start: string, scope: Scope): Promise<string[]> {
  if (!(await fs.stat(start)).isDirectory) return [start];
  const files: string[] = [];

  async function readRules(folder: string, name: string, rank: number): Promise<Rules[]> {
    const path = posix.resolve(folder, name);
    const text = scope.honoursIgnoreFiles && (await fs.exists(path)) && (await fs.readFile(path).catch(() => ""));
    return text ? [{ rank, folder, patterns: ignore({ ignorecase: false }).add(text) }] : [];
  }

  async function enter(folder: string, outer: Rules[]): Promise<Rules[]> {
    const own = await Promise.all(IGNORE_FILES.map((name, rank) => readRules(folder, name, rank)));
    return [...own.flat(), ...outer.map((rules) => admitting(folder, rules))].sort((a, b) => a.rank - b.rank);
  }

  async function visit(folder: string, outer: Rules[]): Promise<void> {
    await giveWay();
    scope.signal.throwIfAborted();
    const rules = await enter(folder, outer);
    for (const { name, isFile, isDirectory } of (await fs.readdirWithFileTypes?.(folder).catch(() => [])) ?? []) {
      const path = isDirectory ? `${folder}${name}/` : folder + name;
      if (scope.skips(name, isDirectory) || isIgnored(path, rules)) continue;
      if (isDirectory) await visit(path, rules);
      else if (isFile) files.push(path);
    }
  }

  const given = scope.ignoreFiles.map((name) => readRules(posix.join(scope.cwd, "/"), name, IGNORE_FILES.length));
  let rules = (await Promise.all(given)).flat();
  let folder = "/";
  for (const name of start.split("/").filter(Boolean)) {
    rules = await enter(folder, rules);
    folder += `${name}/`;
  }
  await visit(folder, rules);
  return files;
}

function isIgnored(path: string, all: readonly Rules[]): boolean {
  for (const rules of all) {
    const { ignored, unignored } = verdictOn(path, rules);
    if (ignored || unignored) return ignored;
  }
  return false;
}

/**
 * Changes `rules` so that they no longer ignore a folder that has been entered. Otherwise they would hide all that is
 * in it.
 */
function admitting(entered: string, rules: Rules): Rules {
  if (!verdictOn(entered, rules).ignored) return rules;
  const foldersAsDeep = entered.slice(rules.folder.length).replace(/[^/]+/g, "*");
  return { ...rules, patterns: ignore({ ignorecase: false }).add(rules.patterns).add(`!/${foldersAsDeep}`) };
}

function verdictOn(path: string, { folder, patterns }: Rules): { ignored: boolean; unignored: boolean } {
  const inner = path.startsWith(folder) ? path.slice(folder.length) : "";
  return ignore.isPathValid(inner) ? patterns.test(inner) : { ignored: false, unignored: false };
}
