import { ToolError } from "../../../../protocol/tool-result.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { type Tool, tool } from "../../../../tools/tool.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { plainText } from "../../model-text.js";
import { checkAddition, endingOf, withEndingsOf } from "./text-file.js";
import { writing } from "./writing.js";

type Args = { path: string; content: string; overwrite?: boolean; encoding?: string };

export function writeFile(workspace: Workspace): Tool {
  return tool({
    name: "write_file",
    aliases: ["write"],
    description: "Create a file and its folders, or replace one with overwrite.",
    inputSchema: object({ path: STRING, content: STRING }, { overwrite: BOOLEAN, encoding: STRING }),
    ...plainText(
      object({ path: STRING, bytes_written: INTEGER, file_existed: BOOLEAN }),
      ({ path, file_existed }: { path: string; file_existed: boolean }) =>
        `${file_existed ? "Replaced" : "Created"} ${path}`,
    ),
    ...writing(workspace, {
      pathOf: ({ path }: Args) => path,
      revise({ path: given, content, overwrite }, file, exists) {
        if (given.endsWith("/")) throw new ToolError(`${given} names a folder. Write a file in it, which creates it.`);
        const { path, text, bom } = file;
        if (exists && !overwrite) throw new ToolError(`${path} exists. Set overwrite, or use search_replace.`);
        checkAddition(file, content);
        return withEndingsOf(text, bom.length > 0 ? content.replace(/^\uFEFF/, "") : content, endingOf(text));
      },
      report: ({ path, bytes, existed, blocks }) => ({
        value: { path, bytes_written: bytes.length, file_existed: existed },
        annotations: { "mistralai.vibe.sdk.write_file": { blocks } },
      }),
    }),
  });
}
