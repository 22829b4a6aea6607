/** Finds and reads skills on the host. */
import { readdir, readFile, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { mapInBatches } from "../../support/async.js";
import { messageOf } from "../../support/errors.js";
import { invalidConfig } from "../../support/options.js";
import { decode } from "../../workspace/file-text.js";
import { parseSkill, SkillSyntaxError } from "./parse-skill.js";
import { isSkillFile, type LoadedSkills, type SkillDefinition } from "./skill.js";

const MOST_SKILL_BYTES = 2 ** 20;

export async function collectSkills(paths: readonly (string | URL)[]): Promise<LoadedSkills> {
  const { skills, problems } = merge(await Promise.all(paths.map((path) => skillsAt(absolute(path)))));
  const byName = new Map<string, SkillDefinition>();
  for (const skill of skills) if (!byName.has(skill.name)) byName.set(skill.name, skill);
  return { skills: [...byName.values()], problems };
}

/** Rejects if a path has a faulty skill, or does not exist. */
export async function requireSkills(paths: readonly (string | URL)[]): Promise<SkillDefinition[]> {
  const all: SkillDefinition[] = [];
  for (const path of new Set(paths.map(absolute))) {
    const { skills, problems } = await skillsAt(path);
    const faults = problems.map(({ file, line, message }) => `${file}${line ? `:${line}` : ""}: ${message}`);
    if (faults.length > 0) throw invalidConfig(faults.join("\n"));
    if (skills.length === 0) {
      throw invalidConfig(`No skill is at ${path}. Give a folder that holds SKILL.md or NAME/SKILL.md.`);
    }
    all.push(...skills);
  }
  return all;
}

function absolute(path: string | URL): string {
  return resolve(typeof path === "string" ? path : fileURLToPath(path));
}

/** `path` is a SKILL.md, a skill's folder, or a folder of those. */
async function skillsAt(path: string): Promise<LoadedSkills> {
  if (isSkillFile(basename(path))) return loadFile(path);
  return loadFolder(path, async (names) => merge(await mapInBatches(names, (name) => loadFolder(join(path, name)))));
}

/** Loads the SKILL.md in `folder`. If there is none, `otherwise` is given the names in the folder. */
async function loadFolder(
  folder: string,
  otherwise = async (_names: string[]): Promise<LoadedSkills> => merge([]),
): Promise<LoadedSkills> {
  try {
    const names = (await readdir(folder)).sort();
    const name = names.find(isSkillFile);
    return name ? loadFile(join(folder, name)) : otherwise(names);
  } catch (error) {
    return failure(folder, error);
  }
}

async function loadFile(file: string): Promise<LoadedSkills> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MOST_SKILL_BYTES) throw new Error("A skill must be a file of up to 1 MiB.");
    const { text, isBinary } = await decode(await readFile(file));
    if (isBinary) throw new Error("This is not text in a known encoding. Save it as UTF-8.");
    const directory = dirname(file);
    return { skills: [{ ...parseSkill(text, basename(directory)), directory }], problems: [] };
  } catch (error) {
    return failure(file, error);
  }
}

/** Reports an error as a problem with `file`, unless the error is only that the path does not exist. */
function failure(file: string, error: unknown): LoadedSkills {
  const { code } = error as NodeJS.ErrnoException;
  if (code === "ENOENT" || code === "ENOTDIR") return merge([]);
  const line = error instanceof SkillSyntaxError ? error.line : undefined;
  return { skills: [], problems: [{ file, line, message: messageOf(error) }] };
}

function merge(all: readonly LoadedSkills[]): LoadedSkills {
  return { skills: all.flatMap(({ skills }) => skills), problems: all.flatMap(({ problems }) => problems) };
}
