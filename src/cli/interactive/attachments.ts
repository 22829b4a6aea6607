/** What goes to the model along with a message: files, skills and the user's own commands. */
import type { ContentBlock, SkillDefinition, TextBlock } from "../../index.js";
import type { Project } from "../project.js";
import { BUILT_IN_SKILLS } from "./built-in-skills.js";

export function attachment(kind: "file" | "skill" | "command", name: string, content: string): TextBlock {
  return { type: "text", text: `<attached_${kind} name=${JSON.stringify(name)}>\n${content}\n</attached_${kind}>` };
}

/** Splits a user's message into what they typed and labels for the rest. */
export function partsOf(content: readonly ContentBlock[]): { typed: string; attached: string[] } {
  const typed: string[] = [];
  const attached: string[] = [];
  for (const block of content) {
    if (block.type === "image") attached.push("image");
    if (block.type === "document") attached.push(`document ${block.document_name ?? ""}`.trim());
    if (block.type !== "text") continue;
    const [, kind, name] = /^<attached_(\w+) name="(.*)">\n/.exec(block.text) ?? [];
    if (kind) attached.push(`${kind} ${name?.replace(/\\(["\\])/g, "$1")}`);
    else typed.push(block.text);
  }
  return { typed: typed.join("\n"), attached };
}

export function invocableSkills({ skills }: Project): SkillDefinition[] {
  const own = skills.filter(({ userInvocable }) => userInvocable !== false);
  return [...BUILT_IN_SKILLS.filter(({ name }) => !own.some((skill) => skill.name === name)), ...own];
}

/** The name and the rest of `/name rest`. A path such as `/etc/hosts` is no command. */
export function parseCommand(text: string): { name: string; argument: string } | undefined {
  const [, name, argument = ""] = /^\/([\w:-]+)(?:\s+(.*))?$/s.exec(text) ?? [];
  return name ? { name, argument } : undefined;
}

/** The instructions of the skill that `/name` at the start of `text` asks for, if any. */
export function invokedSkill(project: Project, text: string): TextBlock[] {
  const wanted = parseCommand(text)?.name;
  return invocableSkills(project)
    .filter(({ name }) => name === wanted)
    .map(({ name, content, directory }) =>
      attachment("skill", name, directory ? `${content}\n\nIts files are in ${directory}` : content),
    );
}
