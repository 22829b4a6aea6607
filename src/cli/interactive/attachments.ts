/** What goes to the model along with a message: files, skills and the user's own commands. */
import type { ContentBlock, DocumentBlock, SkillDefinition, TextBlock } from "../../index.js";
import type { Project } from "../project.js";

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

/** Splits `/name argument`. Undefined for any other text, a path such as `/etc/hosts` included. */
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

const INIT = `Write AGENTS.md at the top of this project, for a coding agent that is new to it. If there is an AGENTS.md or a CLAUDE.md, start from that and keep what is still true.
First read the README, the manifests, the CI configuration and some of the code.
Give the exact commands to build, lint, test and run one test; a short map of the layout; and the conventions and pitfalls that the code does not make obvious.
State only what you saw, in about 50 lines at most.`;

const REVIEW = `Review what the user names after /review, such as a branch, a commit or files. If they name nothing, review the uncommitted changes, untracked files included, or else this branch against the one it came from.
Read the code around each change. Look for bugs, security holes, broken callers and missing tests, and check each suspicion before you report it.
List the findings, the worst first, each with path:line, what goes wrong and a fix. Say so if there are none. Change no files.`;

/** The slash commands that are only a prompt. A user's skill of the same name takes their place. */
export const BUILT_IN_SKILLS: readonly SkillDefinition[] = [
  { name: "init", description: "Write an AGENTS.md for this project", content: INIT },
  { name: "review", description: "Review the uncommitted changes, or what you name", content: REVIEW },
];

/** A file from its bytes in base64. If the file is an image, the session turns the block into an image block. */
export function fileBlock(mediaType: string, base64: string, name: string): DocumentBlock {
  return { type: "document", document_url: `data:${mediaType};base64,${base64}`, document_name: name };
}
