/** Compact TypeScript for tools, made from their schemas. */

import { declarationOf } from "../../tools/define.js";
import { toJsonSchema } from "../../tools/schema.js";
import type { Tool } from "../../tools/tool.js";
import { comment, key, typeOf } from "../../tools/type-writer.js";

/** A member of `tools`. Unless `documented`, it leaves out the descriptions of the tool and its arguments. */
export async function signatureOf(tool: Tool, { documented }: { documented: boolean }): Promise<string> {
  const { name, description, parameters } = await declarationOf(tool);
  // A result that JSON Schema cannot describe, such as a transformed one, is still a result.
  const output = tool.outputSchema && (await toJsonSchema(tool.outputSchema, "output", name).catch(() => undefined));
  const args = typeOf(parameters, documented);
  const result = typeOf(output, true);
  return `${documented ? comment(description) : ""}${key(name)}(${args === "{}" ? "" : `args: ${args}`}): Promise<${result}>;`;
}
