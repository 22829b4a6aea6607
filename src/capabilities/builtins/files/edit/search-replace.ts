import { ToolError } from "../../../../protocol/tool-result.js";
import { isObject, type Json, type JsonObject, parseJson } from "../../../../support/json.js";
import { array, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import { withLf } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { applyEdits, type Edit } from "./apply-edits.js";
import { hasOnlyCrlf } from "./text-file.js";
import { writing } from "./writing.js";

type Args = { file_path: string; content: Edit[]; encoding?: string };
type Result = { file: string; lines?: number[]; warnings: string[] };

/** What other agents' edit tools call the fields of an edit. */
const EDIT_FIELDS = {
  ...{ old_string: "old_str", old_text: "old_str", old: "old_str", search: "old_str" },
  ...{ new_string: "new_str", new_text: "new_str", new: "new_str", replace: "new_str" },
  ...{ old_str: "old_str", new_str: "new_str", replace_all: "replace_all" },
};
const MARKED_EDIT = /^<{5,} SEARCH\r?\n(.*?)^={5,}\r?\n(.*?)^>{5,} REPLACE$/gms;

/**
 * The `search_replace` tool. In its result, `lines` gives where each change starts, for the first 20.
 * - `edit({ file_path, old_string, new_string })`, as Mistral's own command has it, is taken as `search_replace`.
 * - An `old_str` or a path that matches nothing may match the one text that looks the same: no-break spaces, curly
 *   quotes, dashes, ellipses, decomposed accents and trailing spaces do not count. What the edit does not change keeps
 *   the file's characters.
 * - Several changes to one file in one step all land, in call order, or in the order of their approvals if those come
 *   later.
 */
export function searchReplace(workspace: Workspace): Tool {
  const edit = object({ old_str: STRING, new_str: STRING }, { replace_all: BOOLEAN });
  const changedLines = new WeakMap<Args, number[]>();
  return tool({
    name: "search_replace",
    aliases: ["edit"],
    description: "Edit a file. Each old_str must match once. Returns line numbers.",
    inputSchema: object({ file_path: STRING, content: array(edit, { minItems: 1 }) }, { encoding: STRING }),
    repairArguments: asEditList,
    ...plainText(
      object({ file: STRING, lines_changed: INTEGER, warnings: array(STRING) }, { lines: array(INTEGER) }),
      ({ file, lines, warnings }: Result) =>
        joinLines(`Edited ${file}${lines?.length ? `:${lines.join(", ")}` : ""}`, ...warnings),
      { expires: true },
    ),
    ...writing(workspace, {
      pathOf: ({ file_path }: Args) => file_path,
      async revise(args, file, exists) {
        if (!exists) throw new ToolError(`${file.path} does not exist. Check the path, or create it with write_file.`);
        // Converting once spares each edit the work of keeping line endings.
        const isCrlf = hasOnlyCrlf(file.text);
        const { text, lines } = await applyEdits(isCrlf ? { ...file, text: withLf(file.text) } : file, args.content);
        changedLines.set(args, lines);
        return isCrlf ? text.replaceAll("\n", "\r\n") : text;
      },
      report: ({ path, linesChanged, blocks }, args) => ({
        value: {
          file: path,
          lines_changed: linesChanged,
          lines: (linesChanged > 0 && changedLines.get(args)) || [],
          warnings: linesChanged ? [] : ["The edits change nothing."],
        },
        annotations: { "mistralai.vibe.sdk.search_replace": { blocks } },
      }),
    }),
  });
}

/**
 * Accepts other ways of writing the edits: one edit without a list, as Mistral's own command has it, the SEARCH and
 * REPLACE blocks of its older versions, and other agents' names for the fields.
 */
function asEditList(given: JsonObject): JsonObject {
  const args = renamed(given, { ...EDIT_FIELDS, edits: "content" });
  const { old_str, new_str, replace_all, ...rest } = args;
  const { content = null } = args;
  if (content === null && old_str !== undefined && new_str !== undefined) {
    return { ...rest, content: [{ old_str, new_str, ...(replace_all !== undefined && { replace_all }) }] };
  }
  if (typeof content === "string" && isOnlyMarkedEdits(content)) {
    const edits = Array.from(content.matchAll(MARKED_EDIT), ([, old = "", wanted = ""]) =>
      // The line break before a marker belongs to the marker, unless whole lines are deleted.
      wanted ? { old_str: old.slice(0, -1), new_str: wanted.slice(0, -1) } : { old_str: old, new_str: "" },
    );
    return { ...args, content: edits };
  }
  const parsed = (value: Json): Json => (typeof value === "string" && parseJson(value)) || value;
  const listed = [parsed(content)].flat().map(parsed);
  if (!listed.every(isObject)) return args;
  const edits = (listed as JsonObject[]).map((edit) => renamed(edit, EDIT_FIELDS));
  const [only] = edits;
  const belongsToOnlyEdit = replace_all !== undefined && edits.length === 1 && only?.replace_all === undefined;
  if (!belongsToOnlyEdit) return { ...args, content: edits };
  const { replace_all: _, ...others } = args;
  return { ...others, content: [{ ...only, replace_all }] };
}

/** Whether `text` holds nothing but SEARCH and REPLACE blocks and code fences. */
function isOnlyMarkedEdits(text: string): boolean {
  const rest = text.replace(MARKED_EDIT, "").replace(/^```.*/gm, "");
  return rest.trim() === "";
}
