/**
 * Lets commands commit, but not leave behind anything that git would later run on the host. In a repository that was
 * there before, the settings and hooks are read-only. In a repository that a command made, they are renamed when the
 * command ends.
 */
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { type GitSetting, LIST_SETTINGS, parseSettings } from "../../../workspace/git-settings.js";
import { attempt, findProgram, isWithin, readSmallFile, realPathOf, statOf } from "./host-paths.js";

/** The entries of a git folder that can name programs, or can lead git to another folder that does. */
export const CONTROLLING_ENTRIES = ["config", "config.worktree", "hooks", "commondir"] as const;
export const CONFIG_ENTRIES = CONTROLLING_ENTRIES.slice(0, 2);

/**
 * The settings that `git init`, `clone`, `remote`, `branch` and `submodule` write, and a few common preferences. None
 * can start a program.
 */
const PLAIN_SETTING = new RegExp(
  `^(${[
    "core\\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol)",
    "core\\.sparsecheckout(cone)?|index\\.sparse|extensions\\.(objectformat|refstorage|worktreeconfig|relativeworktrees)",
    "user\\.(name|email)|init\\.defaultbranch|pull\\.(rebase|ff)|push\\.(default|autosetupremote)|(commit|tag)\\.gpgsign",
    "remote\\..*\\.(url|pushurl|fetch|tagopt|mirror|promisor|partialclonefilter)",
    "branch\\..*\\.(remote|merge|rebase)|submodule\\.(.*\\.)?(url|active)|gc\\.auto|(advice|color)\\..*",
  ].join("|")})$`,
);
const LOGIN_IN_ADDRESS = /(?<=:\/\/)(?!git@)[^/\s]*@/g;
const SECRET_SETTING = /^\s*[\w-]*(header|token|pass|secret)\w*\s*=.*$/gim;
const GIT_TIMEOUT_MS = 10_000;

/** The host's git. It is used only to read and write settings, which starts no other program. */
export class HostGit {
  readonly #writable: readonly string[];
  readonly #program: string | undefined;

  constructor(writable: readonly string[]) {
    this.#writable = writable;
    this.#program = findProgram("git", writable);
  }

  /** The settings that hold in a folder, the user's own included. */
  async settingsIn(folder: string): Promise<GitSetting[]> {
    return parseSettings((await this.#run("-C", folder, ...LIST_SETTINGS)) ?? "");
  }

  /**
   * The repository that `root` is a worktree or a submodule of. A command can forge `root/.git`, so the repository
   * counts only if it points back to `root`.
   */
  async outerRepository(root: string): Promise<string | undefined> {
    const pointer = join(root, ".git");
    const target = /^gitdir: (.+)/.exec(readSmallFile(pointer))?.[1];
    const folder = target && realPathOf(resolve(root, target));
    if (!folder || isWithin(this.#writable, folder)) return undefined;
    if (basename(dirname(folder)) === "worktrees")
      return worktreeOf(folder) === root ? dirname(dirname(folder)) : undefined;
    const tree = (await this.#settingsOf(join(folder, "config")))?.findLast(({ key }) => key === "core.worktree");
    return tree && realPathOf(resolve(folder, tree.value)) === root ? folder : undefined;
  }

  /** The scripts and further settings that a repository names, which may lie among the files of the project. */
  async namedBy(folder: string, tree: string): Promise<string[]> {
    const from = (base: string, path: string): string => resolve(base, path.replace(/^~(?=\/)/, homedir()));
    const named = (await this.settingsIn(folder)).flatMap(({ key, value }) => {
      if (key === "core.hookspath" || (key === "core.fsmonitor" && value.includes("/"))) return from(tree, value);
      return /^include(if\..*)?\.path$/.test(key) ? from(folder, value) : [];
    });
    const hooks = join(folder, "hooks");
    const scripts = (attempt(() => readdirSync(hooks)) ?? []).map((name) => join(hooks, name));
    return [...named, hooks, ...scripts].map(realPathOf);
  }

  /**
   * Renames an entry of a git folder if it could make git run something, and returns the new path. A file of settings
   * is then written again with only the harmless ones, and a worktree's `commondir` is pointed back at its repository.
   */
  async setAside(folder: string, entry: string, gitFolders: readonly string[]): Promise<string | undefined> {
    const path = join(folder, entry);
    const stats = statOf(path);
    if (!stats) return undefined;
    let kept: GitSetting[] = [];
    if (entry === "hooks") {
      if (stats.isDirectory() && attempt(() => readdirSync(path))?.every((name) => name.endsWith(".sample"))) return;
    } else if (entry === "commondir") {
      const common = realPathOf(resolve(folder, readSmallFile(path).trim()));
      if (dirname(dirname(folder)) === common && gitFolders.includes(common)) return undefined;
    } else {
      const settings = stats.isFile() ? await this.#settingsOf(path) : undefined;
      const isPlain = ({ key, value }: GitSetting): boolean =>
        key === "core.worktree"
          ? isWithin(this.#writable, realPathOf(resolve(folder, value)))
          : PLAIN_SETTING.test(key);
      kept = settings?.filter(isPlain) ?? [];
      if (kept.length === settings?.length) return undefined;
    }
    const aside = renameAside(path);
    if (!aside) return undefined;
    if (entry === "commondir" && gitFolders.includes(dirname(dirname(folder))) && worktreeOf(folder)) {
      writeFileSync(path, "../..\n", { flag: "wx" });
    }
    for (const { key, value } of kept) await this.#run("config", "--file", path, "--add", "--", key, value);
    return aside;
  }

  async #settingsOf(file: string): Promise<GitSetting[] | undefined> {
    const listing = await this.#run(...LIST_SETTINGS, "--file", file);
    return listing === undefined ? undefined : parseSettings(listing);
  }

  async #run(...args: string[]): Promise<string | undefined> {
    if (!this.#program) return undefined;
    const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = process.env;
    const options = { cwd: "/", env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL }, timeout: GIT_TIMEOUT_MS };
    return (await promisify(execFile)(this.#program, args, options).catch(() => undefined))?.stdout;
  }
}

/**
 * Renames `path` to `*.untrusted-*`, and returns the new path. Does nothing if a background job has swapped one of its
 * folders for a link.
 */
export function renameAside(path: string): string | undefined {
  const folder = dirname(path);
  if (realPathOf(folder) !== folder) return undefined;
  const aside = `${path}.untrusted-${randomBytes(3).toString("hex")}`;
  attempt(() => chmodSync(folder, (statOf(folder)?.mode ?? 0) | 0o700));
  renameSync(path, aside);
  return aside;
}

/** Where the files of a linked worktree are, given the folder in which git keeps it. */
export function worktreeOf(folder: string): string | undefined {
  const pointer = readSmallFile(join(folder, "gitdir")).trim();
  return pointer ? realPathOf(dirname(resolve(folder, pointer))) : undefined;
}

/** A file of git settings without its logins, or undefined if it has none. */
export function withoutLogins(path: string): string | undefined {
  const text = readSmallFile(path);
  const clean = text.replace(LOGIN_IN_ADDRESS, "").replace(SECRET_SETTING, "");
  return clean === text ? undefined : clean;
}

/**
 * The files of git settings for the sandbox, by name, to be placed in `folder`. They carry the user's name over. They
 * also keep the stand-in of a hidden file from being committed: an untracked one is ignored, and a tracked one reads as
 * unchanged.
 */
export function guestGitFiles(folder: string, host: readonly GitSetting[], hidden: readonly string[]) {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const users = host.filter(({ isSetInFolder }) => !isSetInFolder);
  const habits = users.filter(({ key }) => /^(user\.(name|email)|init\.defaultbranch|core\.autocrlf)$/.test(key));
  const ignoreFile = users.findLast(({ key }) => key === "core.excludesfile")?.value ?? "~/.config/git/ignore";
  const patterns = hidden.map((path) => `/${path.replace(/[\\*?[\s"]/g, "?")}`);
  return {
    gitconfig: [
      ...habits.map(({ key, value }) => `[${key.replace(".", "] ")} = ${quoted(value)}`),
      `[core] excludesFile = ${quoted(`${folder}/gitignore`)}`,
      `[core] attributesFile = ${quoted(`${folder}/gitattributes`)}`,
      `[filter "hidden"] clean = "if test -w %f; then cat; else git cat-file blob :%f; fi"`,
      `[filter "hidden"] smudge = cat`,
      `[filter "hidden"] required = true`,
      // The sandbox cannot see the user's other worktrees, so git must not prune them as missing.
      "[gc] worktreePruneExpire = never\n",
    ].join("\n"),
    gitignore: [readSmallFile(realPathOf(ignoreFile.replace(/^~/, homedir()))), ...patterns, ""].join("\n"),
    gitattributes: patterns.map((pattern) => `${pattern} filter=hidden\n`).join(""),
  };
}
