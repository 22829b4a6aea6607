import { isReply, toolCallsIn } from "../../../../protocol/history.js";
import { ToolError } from "../../../../protocol/tool-result.js";
import { isObject } from "../../../../support/json.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { SessionContext, Tool } from "../../../../tools/tool.js";
import { withLf } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { latestResults } from "../../call-results.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { checkAddition, ENDINGS_ARE_KEPT, endingOf, type TextFile, withEndingsOf } from "./text-file.js";
import { writing } from "./writing.js";

type Args = { path: string; content: string; overwrite?: boolean; encoding?: string };
type Result = { path: string; file_existed: boolean; unchanged?: boolean; note?: string };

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
  const notes = new WeakMap<Args, string>();
  return tool({
    name: "write_file",
    aliases: ["write"],
    description: "Create or replace a file.",
    inputSchema: object({ path: STRING, content: STRING }, { overwrite: BOOLEAN, encoding: STRING }),
    repairArguments: (given) => renamed(given, { contents: "content", file_text: "content", text: "content" }),
    ...plainText(
      object({ path: STRING, bytes_written: INTEGER, file_existed: BOOLEAN }, { unchanged: BOOLEAN, note: STRING }),
      ({ path, file_existed, unchanged, note }: Result) =>
        joinLines(unchanged ? `No byte of ${path} changed.` : `${file_existed ? "Replaced" : "Created"} ${path}`, note),
      { expires: true },
    ),
    ...writing(workspace, {
      pathOf: ({ path }: Args) => path,
      replacesText: true,
      revise(args, file, exists, context) {
        const { path: given, content, overwrite } = args;
        if (given.endsWith("/")) throw new ToolError(`${given} names a folder. Write a file in it, which creates it.`);
        const { path, text, bom } = file;
        if (exists && !(overwrite ?? (text === "" || hasSeenAllOf(file, context)))) {
          throw new ToolError(`${path} exists. Set overwrite, or use search_replace.`);
        }
        checkAddition(file, content);
        const wanted = bom ? content.replace(/^\uFEFF/, "") : content;
        const revised = withEndingsOf(text, wanted, endingOf(text));
        const conversion = file.convertedFrom && `Converted from ${file.convertedFrom} to ${file.encoding}.`;
        notes.set(args, joinLines(conversion, revised !== wanted && ENDINGS_ARE_KEPT));
        return revised;
      },
      report: ({ path, bytes, existed, isSame, blocks }, args) => ({
        value: {
          path,
          bytes_written: bytes.length,
          file_existed: existed,
          ...(isSame && { unchanged: true }),
          ...(notes.get(args) && { note: notes.get(args) }),
        },
        annotations: { "mistralai.vibe.sdk.write_file": { blocks } },
      }),
    }),
  });
}

/** Whether the agent has read or written exactly this text at this path, so that replacing it loses nothing unseen. */
function hasSeenAllOf({ path, text }: TextFile, { history }: SessionContext): boolean {
  const plain = withLf(text);
  // The model wrote this step's calls before it saw any of their results.
  const ofThisStep = new Set(
    toolCallsIn(history, history.findLastIndex(isReply) + 1).map(({ result }) => result.payload),
  );
  for (const result of latestResults(history)) {
    const { name, state } = result;
    if (name !== "write_file" && ofThisStep.has(result)) continue;
    const value = state.output.status === "completed" && state.output.value;
    if (!isObject(value) || value.path !== path) continue;
    const source = name === "write_file" ? state.input : value;
    if (isObject(source) && source.content === plain) return true;
  }
  return false;
}
