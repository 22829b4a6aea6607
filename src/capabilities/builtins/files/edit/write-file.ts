import { ToolError } from "../../../../protocol/tool-result.js";
import { isObject } from "../../../../support/json.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { SessionContext, Tool } from "../../../../tools/tool.js";
import { withLf } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { latestResults } from "../../call-results.js";
import { plainText, renamed } from "../../model-text.js";
import { checkAddition, endingOf, type TextFile, withEndingsOf } from "./text-file.js";
import { writing } from "./writing.js";

type Args = { path: string; content: string; overwrite?: boolean; encoding?: string };

/**
 * The `write_file` tool. These hold for `search_replace` too:
 * - A key in the file reads as a label, such as `[MISTRAL_API_KEY]`, and is put back on writing. Once the model has
 *   seen a label, it is refused in a command or in another file.
 * - The approval request has a unified diff as `preview.diff`, cut at 100,000 characters.
 * - If someone else changes the file while the approval waits, the call fails and writes nothing. This holds across a
 *   restart.
 *
 * The result's annotations hold `diff`, and under `mistralai.vibe.sdk.write_file` or
 * `mistralai.vibe.sdk.search_replace` the changed lines as `{ blocks: [{ old_start_line, new_start_line, old_lines,
 * new_lines }] }`.
 */
export function writeFile(workspace: Workspace): Tool {
  return tool({
    name: "write_file",
    aliases: ["write"],
    description: "Create or replace a file.",
    inputSchema: object({ path: STRING, content: STRING }, { overwrite: BOOLEAN, encoding: STRING }),
    repairArguments: (given) => renamed(given, { contents: "content", file_text: "content", text: "content" }),
    ...plainText(
      object({ path: STRING, bytes_written: INTEGER, file_existed: BOOLEAN }),
      ({ path, file_existed }: { path: string; file_existed: boolean }) =>
        `${file_existed ? "Replaced" : "Created"} ${path}`,
      { expires: true },
    ),
    ...writing(workspace, {
      pathOf: ({ path }: Args) => path,
      async revise({ path: given, content, overwrite }, file, exists, context) {
        if (given.endsWith("/")) throw new ToolError(`${given} names a folder. Write a file in it, which creates it.`);
        const { path, text, bom } = file;
        if (exists && !(overwrite ?? (text === "" || hasSeenAllOf(file, context)))) {
          throw new ToolError(`${path} exists. Set overwrite, or use search_replace.`);
        }
        await checkAddition(file, content);
        return withEndingsOf(text, bom ? content.replace(/^\uFEFF/, "") : content, endingOf(text));
      },
      report: ({ path, bytes, existed, blocks }) => ({
        value: { path, bytes_written: bytes.length, file_existed: existed },
        annotations: { "mistralai.vibe.sdk.write_file": { blocks } },
      }),
    }),
  });
}

/** Whether the agent has read or written exactly this text at this path, so that replacing it loses nothing unseen. */
function hasSeenAllOf({ path, text }: TextFile, { history }: SessionContext): boolean {
  const plain = withLf(text);
  for (const { name, state } of latestResults(history)) {
    const value = state.output.status === "completed" && state.output.value;
    if (!isObject(value) || value.path !== path) continue;
    const source = name === "write_file" ? state.input : value;
    if (isObject(source) && source.content === plain) return true;
  }
  return false;
}
