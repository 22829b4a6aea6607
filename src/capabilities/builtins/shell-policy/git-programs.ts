/**
 * Checks that git would run none of a folder's code. This comes before any use of git in the folder, by a command or by
 * this policy.
 */
import { posix } from "node:path";
import {
  type GitSetting,
  isPartialClone,
  LIST_SETTINGS,
  namesProgram,
  parseSettings,
  unsafeFetchSetting,
} from "../../../workspace/git-settings.js";
import { NotUnderstood } from "./options.js";
import type { Reach } from "./reach.js";

const MOST_REPOSITORIES = 200;
/** `git status` and `git diff` refresh the index, which is the one step of theirs that has a hook. */
const READING_HOOKS = ["post-index-change"];
const FETCHING_HOOKS = ["reference-transaction", "pre-auto-gc"];

/** Throws `NotUnderstood` if the repository at `reach`, or one of its submodules, could make git start a program. */
export async function refuseGitPrograms(reach: Reach): Promise<void> {
  await refuseBareRepository(reach);
  // The loop also visits the folders that it adds.
  const folders = new Set([reach.cwd]);
  for (const folder of folders) {
    for (const submodule of await checkRepository(reach.within(folder))) folders.add(submodule);
    if (folders.size > MOST_REPOSITORIES) throw new NotUnderstood("reaches too many submodules to check");
  }
}

/** Checks one repository. Resolves with its checked-out submodules, since git would start another git in each. */
async function checkRepository(reach: Reach): Promise<string[]> {
  const [listing, places] = await Promise.all([
    reach.probe(`git ${LIST_SETTINGS.join(" ")}`),
    reach.probe("git rev-parse --path-format=absolute --show-toplevel --git-path hooks || true"),
  ]);
  const settings = parseSettings(listing);
  if (places === "" && !settings.some(({ isSetInFolder }) => isSetInFolder)) return [];
  const [, top, hooks] = /^(\/[^\n\uFFFD]*)\n(\/[^\n\uFFFD]*)\n$/.exec(places) ?? [];
  if (top === undefined) throw new NotUnderstood("runs in a repository whose settings could not be checked");
  const atTop = reach.within(top);

  const fetching = unsafeFetchSetting(settings);
  for (const setting of settings) {
    if (setting === fetching || (await startsFolderCode(setting, atTop))) {
      throw new NotUnderstood(`may run a program through the git setting ${setting.key}`);
    }
  }
  for (const hook of [...READING_HOOKS, ...(isPartialClone(settings) ? FETCHING_HOOKS : [])]) {
    if (await reach.exists(`${hooks}/${hook}`)) throw new NotUnderstood(`may run the git hook ${hook}`);
  }

  // Only now is it safe to read the index. Git goes by the submodules in the index, whatever `.gitmodules` says.
  const index = await atTop.probe("git ls-files --stage -z");
  const submodules: string[] = [];
  for (const [, path = ""] of index.matchAll(/(?<![^\0])160000 [^\t]*\t([^\0]*)/g)) {
    if (path.includes("\uFFFD")) throw new NotUnderstood("reaches a name that is not UTF-8");
    if (await atTop.exists(`${path}/.git`)) submodules.push(posix.join(top, path));
  }
  return submodules;
}

async function startsFolderCode(setting: GitSetting, atTop: Reach): Promise<boolean> {
  const { key, value, isSetInFolder } = setting;
  // This sends git into submodules that the index no longer lists.
  if (key === "status.submodulesummary") return isSetInFolder;
  if (!namesProgram(setting)) return false;
  if (isSetInFolder) return true;
  // The user's own setting can name a file by a relative path, such as `.git/hooks/query-watchman`.
  const relative = value.split(/[\s"']+/).filter((word) => /^[^/]/.test(word));
  return (await Promise.all(relative.map((word) => atTop.exists(word)))).includes(true);
}

/** Git takes any folder with a `HEAD` file for a repository, and such a folder can arrive in an ordinary clone. */
async function refuseBareRepository(reach: Reach): Promise<void> {
  let folder = await reach.workspace.files.resolve(reach.cwd);
  for (; folder.length > 1 && !(await reach.exists(`${folder}/.git/HEAD`)); folder = posix.dirname(folder)) {
    if ((await reach.exists(`${folder}/HEAD`)) && !(await reach.isFolder(`${folder}/HEAD`))) {
      throw new NotUnderstood("runs in a bare repository, whose settings can start programs");
    }
  }
}
