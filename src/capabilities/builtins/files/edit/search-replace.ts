import { ToolError } from "../../../../protocol/tool-result.js";
import { isObject, type Json, type JsonObject, parseJson } from "../../../../support/json.js";
import { array, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import { withLf } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { applyEdits, type Edit } from "./apply-edits.js";
import { ENDINGS_ARE_KEPT, hasOnlyCrlf } from "./text-file.js";
import { writing } from "./writing.js";

type Args = { file_path: string; content: Edit[]; encoding?: string };
type Result = { file: string; lines?: number[]; warnings: string[] };

/** What other agents' edit tools call the fields of an edit. */
const EDIT_FIELDS = {
  ...{ old_string: "old_str", old_text: "old_str", old: "old_str", search: "old_str" },
  ...{ new_string: "new_str", new_text: "new_str", new: "new_str", replace: "new_str" },
  ...{ old_str: "old_str", new_str: "new_str", replace_all: "replace_all" },
};
const BLOCK = /^(<{5,}) SEARCH *\n(.*?)^>{5,} REPLACE *$/gms;
const BLOCK_MARKER = /^(?:<{5,} SEARCH|>{5,} REPLACE) *$/m;

/**
 * The `search_replace` tool. In its result, `lines` gives where each change starts, for the first 20.
 * - `edit({ file_path, old_string, new_string })`, as Mistral's own command has it, is taken as `search_replace`.
 * - SEARCH and REPLACE blocks become edits with `whole_lines`, which match only from the start of a line. That field is
 *   not declared to the model.
 * - An `old_str` or a path that matches nothing may match the one text that looks the same: no-break spaces, curly
 *   quotes, dashes, ellipses, decomposed accents and trailing spaces do not count. What the edit does not change keeps
 *   the file's characters.
 * - Several changes to one file in one step all land, in call order, or in the order of their approvals if those come
 *   later.
 */
export function searchReplace(workspace: Workspace): Tool {
  const schemaWith = (options: Record<string, JsonObject>, bounds = {}) => {
    const edit = object({ old_str: STRING, new_str: STRING }, { replace_all: BOOLEAN, ...options });
    return object({ file_path: STRING, content: array(edit, bounds) }, { encoding: STRING });
  };
  const outcomes = new WeakMap<Args, { lines: number[]; warnings: string[] }>();
  const whole = tool({
    name: "search_replace",
    aliases: ["edit", "edit_file", "multi_edit", "str_replace"],
    description: "Edit a file. Each old_str must match once. Returns line numbers.",
    inputSchema: schemaWith({ whole_lines: BOOLEAN }, { minItems: 1 }),
    repairArguments: asEditList,
    ...plainText(
      object({ file: STRING, lines_changed: INTEGER, warnings: array(STRING) }, { lines: array(INTEGER) }),
      ({ file, lines, warnings }: Result) =>
        joinLines(`Edited ${file}${lines?.length ? `:${lines.join(", ")}` : ""}`, ...warnings),
      { expires: true },
    ),
    ...writing(workspace, {
      pathOf: ({ file_path }: Args) => file_path,
      async revise(args, file) {
        // Converting once spares each edit the work of keeping line endings.
        const isCrlf = hasOnlyCrlf(file.text);
        const { text, ...outcome } = await applyEdits(
          isCrlf ? { ...file, text: withLf(file.text) } : file,
          args.content,
        );
        outcomes.set(args, outcome);
        return isCrlf ? text.replaceAll("\n", "\r\n") : text;
      },
      report({ path, linesChanged, blocks }, args) {
        const { lines = [], warnings = [] } = outcomes.get(args) ?? {};
        const hasCr = args.content.some(({ old_str, new_str }) => (old_str + new_str).includes("\r"));
        const noChange = `The edits change nothing.${hasCr ? ` ${ENDINGS_ARE_KEPT}` : ""}`;
        return {
          value: {
            file: path,
            lines_changed: linesChanged,
            ...(linesChanged > 0 ? { lines, warnings } : { lines: [], warnings: [noChange] }),
          },
          annotations: { "mistralai.vibe.sdk.search_replace": { blocks } },
        };
      },
    }),
  });
  return { ...whole, declaredSchema: schemaWith({}) };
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
  if (typeof content === "string" && BLOCK_MARKER.test(content)) return { ...args, content: editsIn(withLf(content)) };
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

/**
 * Reads SEARCH and REPLACE blocks, with nothing but code fences around them. The text in a block may have its own lines
 * of `=`, under a heading or in a merge conflict, so a block is refused unless only one line can be its divider.
 */
function editsIn(text: string): Edit[] {
  const refusal = (problem: string): ToolError =>
    new ToolError(`${problem} Nothing was changed. Send content as a list of { old_str, new_str }.`);
  if (
    text
      .replace(BLOCK, "")
      .replace(/^```.*/gm, "")
      .trim()
  ) {
    throw refusal("There is text outside the SEARCH and REPLACE blocks, or a block lacks a marker.");
  }
  return Array.from(text.matchAll(BLOCK), ([, opening = "", body = ""], index) => {
    if (BLOCK_MARKER.test(body)) throw refusal(`Block ${index + 1} has no REPLACE marker.`);
    const exact = body.split(new RegExp(`^={${opening.length}} *\n`, "m"));
    const sides = exact.length > 1 ? exact : body.split(/^={5,} *\n/m);
    if (sides.length !== 2) throw refusal(`Block ${index + 1} needs one line of =======, and has ${sides.length - 1}.`);
    const [old_str = "", new_str = ""] = sides;
    return { old_str, new_str, whole_lines: true };
  });
}
