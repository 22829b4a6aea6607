import { createReadStream } from "node:fs";
import { resolve } from "node:path";
import type { Provision } from "../../loop/capability.js";
import { ToolError, type ToolResult } from "../../protocol/tool-result.js";
import { messageOf } from "../../support/errors.js";
import { isObject, type Json } from "../../support/json.js";
import { atLeast, object, STRING } from "../../support/json-schema.js";
import { tool } from "../../tools/define.js";
import type { ToolContext } from "../../tools/tool.js";
import { PAGE_CHARS, type Page, readPage } from "../../workspace/file-page.js";
import { copyAssets, findAsset, listAssets } from "./assets.js";
import type { SkillDefinition } from "./skill.js";

type Args = { name: string; file?: string; offset?: number; column?: number };

const MOST_LISTED_CHARS = 4000;

export function offerSkills(skills: readonly SkillDefinition[]): Provision {
  const entries = skills.map(({ name, description }) => `- ${name}: ${asLine(description)}\n`);
  const skillTool = tool({
    name: "skill",
    access: "direct",
    description: "Load a skill's instructions, or with file one of its files. To read on, pass the result's next.",
    inputSchema: object({ name: STRING }, { file: STRING, offset: atLeast(0), column: atLeast(0) }),
    idempotent: true,
    changesFiles: false,
    formatResult: assetText,
    execute(args: Args, context): Promise<unknown> {
      const skill = skills.find(({ name }) => name === args.name);
      if (skill) return args.file ? readAsset(skill, args.file, args, context) : load(skill, args, context);
      const names = skills.map(({ name }) => name).join(", ");
      throw new ToolError(`There is no skill named ${JSON.stringify(args.name)}. Available: ${names}.`);
    },
  });
  return {
    tools: [skillTool],
    instructions: `When a task fits one of these skills, first load it with the skill tool.\n<available_skills>\n${entries.join("")}</available_skills>`,
  };
}

/** A file's text as it is. Undefined for a skill's instructions, which are text already. */
function assetText(value: Json): string | undefined {
  if (!isObject(value) || typeof value.content !== "string") return undefined;
  const { content, note, next } = value;
  return (
    [content, note, next && `There is more. next: ${JSON.stringify(next)}`].filter(Boolean).join("\n") || "[empty]"
  );
}

/** Puts a description on one line and escapes its tags, so that it cannot pose as another entry or end the list. */
function asLine(text: string): string {
  return text.trim().replace(/\s+/g, " ").replaceAll("<", "&lt;");
}

async function load(skill: SkillDefinition, { offset, column }: Args, context: ToolContext): Promise<string> {
  const { name, content } = skill;
  const bytes = Buffer.from(content);
  const request = { offset, column, limit: PAGE_CHARS };
  const { value: page } = await readPage(
    { path: name, size: bytes.length, chunks: [bytes], secrets: context.secrets },
    request,
    context.signal,
  );
  const parts = [`<skill_content name="${name}">\n${page.content}\n</skill_content>`];
  if (page.next) parts.push(`There is more. next: ${JSON.stringify(page.next)}`);
  if (!offset && !column) parts.push(...(await describeAssets(skill, context)));
  return parts.join("\n");
}

async function describeAssets({ name, directory }: SkillDefinition, { workspace }: ToolContext): Promise<string[]> {
  const assets = directory ? await listAssets(directory) : [];
  if (!directory || assets.length === 0) return [];
  const names = assets.map((asset) => asset.name).join(", ");
  const listed = names.length > MOST_LISTED_CHARS ? `${names.slice(0, MOST_LISTED_CHARS)}...` : names;
  const files = `Its files, to read with this tool: ${listed}`;
  if (!workspace) return [files];
  try {
    const folder = workspace.isolated ? await copyAssets(workspace, name, assets) : resolve(directory);
    return [files, `Commands find them in ${folder}`];
  } catch (error) {
    return [files, `They could not be copied into the sandbox: ${messageOf(error)}`];
  }
}

async function readAsset(
  { name, directory }: SkillDefinition,
  file: string,
  { offset, column }: Args,
  { signal, secrets }: ToolContext,
): Promise<ToolResult<Page>> {
  const asset = directory && (await findAsset(directory, file));
  if (!asset) throw new ToolError(`Skill "${name}" has no file ${JSON.stringify(file)}. Load the skill for a list.`);
  return readPage(
    { path: file, size: asset.size, chunks: createReadStream(asset.real), secrets },
    { offset, column },
    signal,
  );
}
