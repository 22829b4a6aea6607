/** The files beside a SKILL.md. Nothing here leads outside that folder. */
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { join, posix, sep } from "node:path";
import { mapInBatches } from "../../support/async.js";
import type { Workspace } from "../../workspace/workspace.js";
import { isSkillFile } from "./skill.js";

interface Asset {
  /** From the skill's folder, with forward slashes. */
  name: string;
  real: string;
  size: number;
  mode: number;
}

const MOST_ASSETS = 2000;
const MOST_COPIED_BYTES = 64 * 2 ** 20;
const SANDBOX_FOLDER = "/tmp/vibe-skills";
/** Hidden files are skipped because they may hold keys. */
const SKIPPED = /^(\.|node_modules$|__pycache__$)/;

/**
 * Lists a skill's files, with those in shallower folders first. A link is listed only if its target would be listed
 * too.
 */
export async function listAssets(directory: string): Promise<Asset[]> {
  const root = await realpath(directory);
  const assets: Asset[] = [];
  const folders = [""];
  for (const folder of folders) {
    const entries = await readdir(join(root, folder), { withFileTypes: true });
    const names: string[] = [];
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const name = posix.join(folder, entry.name);
      if (SKIPPED.test(entry.name) || isSkillFile(name)) continue;
      (entry.isDirectory() ? folders : names).push(name);
    }
    const found = await mapInBatches(names.slice(0, MOST_ASSETS), (name) => assetAt(root, name));
    assets.push(...found.filter((asset) => asset !== undefined));
    if (assets.length >= MOST_ASSETS) return assets.slice(0, MOST_ASSETS);
  }
  return assets;
}

export async function findAsset(directory: string, name: string): Promise<Asset | undefined> {
  return assetAt(await realpath(directory), name);
}

async function assetAt(root: string, name: string): Promise<Asset | undefined> {
  const real = await realpath(join(root, name)).catch(() => "");
  const parts = real.slice(root.length + 1).split(sep);
  if (!real.startsWith(root + sep) || parts.some((part) => SKIPPED.test(part))) return undefined;
  const stats = await stat(real);
  return stats.isFile() ? { name, real, size: stats.size, mode: stats.mode & 0o777 } : undefined;
}

/** Puts the assets where an isolated sandbox's commands can run them, and gives that folder. */
export async function copyAssets(workspace: Workspace, skill: string, assets: readonly Asset[]): Promise<string> {
  if (assets.reduce((sum, { size }) => sum + size, 0) > MOST_COPIED_BYTES) throw new Error("they are over 64 MiB");
  const folder = posix.join(SANDBOX_FOLDER, skill);
  await mapInBatches(assets, async ({ name, real, mode }) =>
    workspace.files.write(posix.join(folder, name), await readFile(real), { mode: mode | 0o600 }),
  );
  return folder;
}
