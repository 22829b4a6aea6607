import type { Capability } from "../../loop/capability.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, invalidConfig, type Rules } from "../../support/options.js";
import { faultOf, isPath, type LoadedSkills, type SkillDefinition, type SkillSource } from "./skill.js";

export type { SkillSource };

const RULES: Rules<SkillDefinition> = {
  name: is.STRING,
  description: is.STRING,
  content: is.STRING,
  directory: is.STRING,
  disableModelInvocation: is.FLAG,
  userInvocable: is.FLAG,
  allowedTools: is.STRINGS,
  license: is.STRING,
  compatibility: is.STRING,
  metadata: is.OBJECT,
};

/** Folders are read as each session opens, so a new session sees what has changed. */
export function skillsCapability(sources: readonly SkillSource[]): Capability {
  const inline = sources.filter((source): source is SkillDefinition => !isPath(source));
  const paths = sources.filter(isPath);
  check(inline);
  for (const skill of inline) checkOptions(`The skill "${skill.name}"`, skill, RULES);
  return {
    async open() {
      const skills = [...inline];
      if (paths.length > 0) skills.push(...(await (await import("./skill-folders.js")).requireSkills(paths)));
      check(skills);
      const offered = skills.filter((skill) => !skill.disableModelInvocation);
      return offered.length > 0 ? (await import("./skill-tool.js")).offerSkills(offered) : {};
    },
  };
}

/**
 * Reads skill folders for a host that carries on past a bad one. A path that does not exist is skipped,
 * and of two skills with one name the first wins. A misnamed or misplaced skill file is among the problems.
 */
export async function loadSkills(paths: readonly (string | URL)[]): Promise<LoadedSkills> {
  return (await import("./skill-folders.js")).collectSkills(paths);
}

function check(skills: readonly SkillDefinition[]): void {
  const names = new Set<string>();
  for (const skill of skills) {
    const fault = faultOf(skill);
    if (fault) throw invalidConfig(fault.message);
    if (names.has(skill.name)) throw invalidConfig(`Two skills are named "${skill.name}". Rename one.`);
    names.add(skill.name);
  }
}
