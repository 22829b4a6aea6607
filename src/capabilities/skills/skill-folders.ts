/** Finds and reads skills on the host. */
import { readdir, readFile, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { mapInBatches } from "../../support/async.js";
import { messageOf, warnOnce } from "../../support/errors.js";
import { invalidConfig } from "../../support/options.js";
import { decode } from "../../workspace/file-text.js";
import { parseSkill, SkillSyntaxError } from "./parse-skill.js";
import { isSkillFile, type LoadedSkills, type SkillDefinition, type SkillProblem } from "./skill.js";

const MOST_SKILL_BYTES = 2 ** 20;
/** Deep enough for `repository/skills/name/SKILL.md`. */
const MOST_STRAY_DEPTH = 4;
const MISNAMED = /^skills?\.(?:md\.(?:txt|md)|md|txt|markdown)$/i;

/** `strays` are files that seem meant as skills, and are not loaded because of their name or their place. */
type Found = LoadedSkills & { strays?: SkillProblem[] };

export async function collectSkills(paths: readonly (string | URL)[]): Promise<LoadedSkills> {
  const found = merge(await Promise.all(paths.map((path) => skillsAt(absolute(path)))));
  const byName = new Map<string, SkillDefinition>();
  for (const skill of found.skills) if (!byName.has(skill.name)) byName.set(skill.name, skill);
  return { skills: [...byName.values()], problems: [...found.problems, ...straysOf(found)] };
}

/** Rejects if a path has a faulty skill, or none. A stray beside good skills gives a warning. */
export async function requireSkills(paths: readonly (string | URL)[]): Promise<SkillDefinition[]> {
  const all: Found[] = [];
  for (const path of new Set(paths.map(absolute))) {
    const found = await skillsAt(path);
    if (found.problems.length > 0) throw invalidConfig(found.problems.map(described).join("\n"));
    if (found.skills.length === 0) {
      const problem = `No skill is at ${path}. Give a folder that holds SKILL.md or NAME/SKILL.md.`;
      throw invalidConfig([problem, ...straysOf(found).map(described)].join("\n"));
    }
    all.push(found);
  }
  const found = merge(all);
  for (const stray of straysOf(found)) warnOnce(described(stray));
  return found.skills;
}

function described({ file, line, message }: SkillProblem): string {
  return `${file}${line ? `:${line}` : ""}: ${message}`;
}

/** Leaves out a skill that is too deep for one path, if another path has loaded it. */
function straysOf({ skills, strays = [] }: Found): SkillProblem[] {
  const loaded = new Set(skills.map(({ directory }) => directory));
  return strays.filter(({ file }) => !loaded.has(dirname(file)));
}

function absolute(path: string | URL): string {
  return resolve(typeof path === "string" ? path : fileURLToPath(path));
}

/** `path` is a SKILL.md, a skill's folder, or a folder of those. */
async function skillsAt(path: string): Promise<Found> {
  if (isSkillFile(basename(path))) return loadFile(path);
  const loadEntry = (name: string): Promise<Found> => {
    const entry = join(path, name);
    return loadFolder(entry, async () => ({ ...merge([]), strays: await strayAt(entry, 1) }));
  };
  return loadFolder(path, async (names) => merge(await mapInBatches(names, loadEntry)));
}

/** Loads the SKILL.md in `folder`. If there is none, `otherwise` is given the names in it, or none for a file. */
async function loadFolder(folder: string, otherwise: (names: string[]) => Promise<Found>): Promise<Found> {
  try {
    const names = (await readdir(folder)).sort();
    const name = names.find(isSkillFile);
    return name ? loadFile(join(folder, name)) : otherwise(names);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOTDIR" ? otherwise([]) : failure(folder, error);
  }
}

/** The first stray at or under `path`, which is `depth` names below a folder of skills. */
async function strayAt(path: string, depth: number): Promise<SkillProblem[]> {
  const name = basename(path);
  if (name.startsWith(".") || name === "node_modules") return [];
  const stray = (remedy: string): SkillProblem[] => [{ file: path, message: `This is not loaded. ${remedy}` }];
  if (isSkillFile(name)) return stray(`It is too deep: move its folder up, or add the path ${dirname(dirname(path))}.`);
  if (depth === 2 && MISNAMED.test(name)) return stray("Rename it to SKILL.md.");
  if (depth <= 2 && /^(?!readme).*\.md(?:\.txt)?$/i.test(name) && (await loadFile(path, "stray")).skills.length > 0) {
    return stray("A skill is a file named SKILL.md, in a folder of its own.");
  }
  if (depth === MOST_STRAY_DEPTH) return [];
  for (const inner of (await readdir(path).catch(() => [])).sort()) {
    const strays = await strayAt(join(path, inner), depth + 1);
    if (strays.length > 0) return strays;
  }
  return [];
}

async function loadFile(file: string, defaultName = basename(dirname(file))): Promise<LoadedSkills> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MOST_SKILL_BYTES) throw new Error("A skill must be a file of up to 1 MiB.");
    const { text, isBinary } = await decode(await readFile(file));
    if (isBinary) throw new Error("This is not text in a known encoding. Save it as UTF-8.");
    return { skills: [{ ...parseSkill(text, defaultName), directory: dirname(file) }], problems: [] };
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

function merge(all: readonly Found[]): Found {
  return {
    skills: all.flatMap(({ skills }) => skills),
    problems: all.flatMap(({ problems }) => problems),
    strays: all.flatMap(({ strays = [] }) => strays),
  };
}
