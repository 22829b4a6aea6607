/** `--worktree`: a git worktree under the home, laid out as the original's are. */
// biome-ignore-all lint/style/noRestrictedImports: it needs the list of unsafe git settings, which is not public
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { devNull } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import {
  type GitSetting,
  LIST_SETTINGS,
  namesProgram,
  parseSettings,
  unsafeFetchSetting,
} from "../workspace/git-settings.js";
import { exists, hashOfFolder, pathAndParents, realFolder } from "./config/files.js";
import { report, usageError } from "./problems.js";

const MOST_WORDS_IN_A_NAME = 5;

/** Creates or reuses the worktree. Returns its folders, from the one that corresponds to `cwd` up to its root. */
export function enterWorktree(cwd: string, home: string, wanted: string | true, prompt = ""): string[] {
  const location = git(cwd, ["rev-parse", "--git-common-dir", "--show-prefix"]);
  if (!location.ok) throw usageError("Path is not inside a git repository. --worktree needs one, and git.");
  const [gitDir = "", subfolder = ""] = location.output.split("\n");
  const repository = realFolder(resolve(cwd, gitDir)) ?? cwd;
  const hash = hashOfFolder(repository).slice(0, 12);
  const parent = join(home, "worktrees", `${basename(dirname(repository))}-${hash}`);
  const hasBranch = (branch: string): boolean => git(cwd, ["show-ref", "--verify", `refs/heads/${branch}`]).ok;

  const name =
    wanted === true ? freeName(prompt, (each) => exists(join(parent, each)) || hasBranch(`vibe/${each}`)) : wanted;
  const branch = wanted === true ? `vibe/${name}` : name;
  if (!git(cwd, ["check-ref-format", "--branch", branch]).ok) {
    throw usageError(`--worktree ${JSON.stringify(name)} is no valid branch name. Put a prompt before the flag.`);
  }
  const folder = join(parent, name);
  if (!exists(folder)) {
    createWorktree(cwd, folder, hasBranch(branch) ? [folder, branch] : ["-b", branch, folder]);
  } else if (!exists(join(folder, ".git")) || git(folder, ["branch", "--show-current"]).output !== branch) {
    throw usageError(`${folder} exists, but is not a worktree on branch ${branch}. Choose another name.`);
  }
  const root = realFolder(folder) ?? folder;
  return pathAndParents(realFolder(join(root, subfolder)) ?? root).filter((each) => each.startsWith(root));
}

/** Runs none of the repository's hooks or filters: nobody has been asked about them, and they would run on the host. */
function createWorktree(cwd: string, folder: string, target: readonly string[]): void {
  const gitOrThrow = (...command: Parameters<typeof git>): string => {
    const { ok, output } = git(...command);
    if (!ok) throw usageError(`Cannot create the worktree: ${output}`);
    return output;
  };
  const settingsIn = (place: string): GitSetting[] => {
    const settings = parseSettings(gitOrThrow(place, LIST_SETTINGS));
    const unsafe = unsafeFetchSetting(settings);
    if (!unsafe) return settings;
    throw usageError(
      `A checkout may run a program through the git setting ${unsafe.key}. Run git worktree add yourself.`,
    );
  };
  const programsIn = (place: string): string[] =>
    settingsIn(place).flatMap((setting) => (setting.isSetInFolder && namesProgram(setting) ? [setting.key] : []));

  const hasHook = exists(resolve(cwd, gitOrThrow(cwd, ["rev-parse", "--git-path", "hooks/post-checkout"])));
  gitOrThrow(cwd, ["worktree", "add", "--no-checkout", ...target], programsIn(cwd));
  // Read again, since an include can depend on the branch or the folder.
  const programs = programsIn(folder);
  const filters = programs.filter((key) => key.startsWith("filter."));
  // Git refuses to go on without a filter that is marked as required.
  const requiredFlags = filters.map((key) => key.replace(/\w+$/, "required"));
  gitOrThrow(folder, ["reset", "--hard", "--quiet", "--no-recurse-submodules"], [...programs, ...requiredFlags]);
  const skipped = [...(hasHook ? ["the post-checkout hook"] : []), ...filters];
  if (skipped.length > 0) report("Warning", `The worktree was checked out without ${skipped.join(", ")}.`);
}

function freeName(prompt: string, isTaken: (name: string) => boolean): string {
  const words = prompt.toLowerCase().match(/[a-z0-9]{1,20}/g);
  const stem = words?.slice(0, MOST_WORDS_IN_A_NAME).join("-") ?? randomUUID().slice(0, 8);
  let name = stem;
  for (let count = 2; isTaken(name); count++) name = `${stem}-${count}`;
  return name;
}

/** Runs git with no hooks, and with the settings named in `blanked` turned off. */
function git(cwd: string, args: readonly string[], blanked: readonly string[] = []): { ok: boolean; output: string } {
  // Unlike -c, --config-env takes a key that has an equals sign in it.
  const overrides = ["core.fsmonitor", ...blanked].map((key) => `--config-env=${key}=VIBE_BLANK`);
  // `rev-parse` runs no hook. It is asked where the hooks are, so it must see the real setting.
  if (args[0] !== "rev-parse") overrides.push("-c", `core.hooksPath=${devNull}`);
  const env = { ...process.env, VIBE_BLANK: "" };
  const { status, stdout, stderr } = spawnSync("git", [...overrides, ...args], { cwd, env, encoding: "utf8" });
  return { ok: status === 0, output: ((status === 0 ? stdout : stderr) ?? "").trim() };
}
