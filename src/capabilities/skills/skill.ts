import { isObject, type JsonObject } from "../../support/json.js";
import { unicodePattern } from "../../support/text.js";

/**
 * Instructions that the model loads when a task calls for them.
 *
 * In a SKILL.md, the keys are `name`, `description`, `disable-model-invocation`, `user-invocable`, `allowed-tools`,
 * `license`, `compatibility` and `metadata`. Other keys are ignored. The file can be up to 1 MiB, in UTF-8, UTF-16 with
 * a byte order mark, or Windows-1252. A `description` outside YAML's quotes or block form is taken as written, with any
 * `:` or `#` in it.
 */
export interface SkillDefinition {
  /** Up to 64 letters, digits, dashes, underscores, dots and spaces. */
  name: string;
  /** When to use it. With the name, this is all that the prompt holds. Up to 4,096 characters. */
  description: string;
  content: string;
  /** A folder on the host whose files the model may read. */
  directory?: string | undefined;
  /** Keeps the skill from the model, so that only a user can start it. */
  disableModelInvocation?: boolean | undefined;
  /** For hosts: false if the skill is not to be offered as a command. */
  userInvocable?: boolean | undefined;
  /** For hosts. It grants and forbids nothing. */
  allowedTools?: readonly string[] | undefined;
  license?: string | undefined;
  compatibility?: string | undefined;
  metadata?: JsonObject | undefined;
}

/**
 * A definition, or the path of a skill's folder, of its SKILL.md or of a folder of skills.
 *
 * Paths are read when a session first runs. A path with no skill, a faulty file, or two skills of one name fail the
 * turn with `invalid_config`.
 *
 * Hidden files, `node_modules` and `__pycache__` are never assets. A path or link that leads outside the skill's folder
 * is refused. In an isolated or memory sandbox, up to 2,000 files and 64 MiB are copied to `/tmp/vibe-skills/<name>`,
 * with their modes.
 */
export type SkillSource = SkillDefinition | string | URL;

/** Why a skill's file could not be loaded. */
export interface SkillProblem {
  file: string;
  line?: number | undefined;
  message: string;
}

/** What `loadSkills` found: the good skills, and what is wrong with the others. */
export interface LoadedSkills {
  skills: SkillDefinition[];
  problems: SkillProblem[];
}

const NAME = unicodePattern(String.raw`^[\p{L}\p{N}][\p{L}\p{M}\p{N}_. -]{0,63}$`);
const MOST_DESCRIPTION_CHARS = 4096;

/** What is wrong with a definition, if anything. */
export function faultOf(skill: unknown): { field: string; message: string } | undefined {
  const { name, description, content } = isObject(skill) ? skill : ({} as Record<string, unknown>);
  if (typeof name !== "string" || !NAME().test(name)) {
    return { field: "name", message: "A skill needs a name of up to 64 letters, digits and dashes." };
  }
  if (typeof description !== "string" || !description.trim() || description.length > MOST_DESCRIPTION_CHARS) {
    const message = `Skill "${name}" needs a description of up to ${MOST_DESCRIPTION_CHARS} characters that says when to use it.`;
    return { field: "description", message };
  }
  if (typeof content !== "string") return { field: "content", message: `Skill "${name}" needs content: its text.` };
  return undefined;
}

export function isPath(source: SkillSource): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

export function isSkillFile(name: string): boolean {
  return name.toUpperCase() === "SKILL.MD";
}
