import { ToolError } from "../../../../protocol/tool-result.js";
import { isObject, type Json, type JsonObject } from "../../../../support/json.js";
import { array, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { type Tool, tool } from "../../../../tools/tool.js";
import { withLf } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { lookAlikeEdits } from "../look-alikes.js";
import { checkAddition, endingOf, hasOnlyCrlf, offsetsIn, type TextFile, withEndingsOf } from "./text-file.js";
import { writing } from "./writing.js";

type Edit = { old_str: string; new_str: string; replace_all?: boolean };
type Args = { file_path: string; content: Edit[]; encoding?: string };
type Result = { file: string; lines?: number[]; warnings: string[] };
type Style = { ending: string | undefined; isGuessed: boolean };

const MOST_CHARS = 2 ** 27;
const BATCH = 4096;
const MOST_LINES_NAMED = 20;
/** What other agents' edit tools call the fields of an edit. */
const EDIT_FIELDS = { old_string: "old_str", new_string: "new_str", oldText: "old_str", newText: "new_str" };
const MARKED_EDIT = /^<{5,} SEARCH\r?\n(.*?)^={5,}\r?\n(.*?)^>{5,} REPLACE$/gms;
/** In Shift-JIS, GBK and Big5, the byte after a high one can look like a letter and be half of a character. */
const MAYBE_ONE_CHARACTER = /^[^\p{ASCII}][^\p{Cc} -?]$/u;

export function searchReplace(workspace: Workspace): Tool {
  const edit = object({ old_str: STRING, new_str: STRING }, { replace_all: BOOLEAN });
  return tool({
    name: "search_replace",
    aliases: ["edit"],
    description: "Edit a file. Each old_str must match once, unless replace_all.",
    inputSchema: object({ file_path: STRING, content: array(edit, { minItems: 1 }) }, { encoding: STRING }),
    repairArguments: asEditList,
    ...plainText(
      object({ file: STRING, lines_changed: INTEGER, warnings: array(STRING) }, { lines: array(INTEGER) }),
      ({ file, lines, warnings }: Result) =>
        joinLines(`Edited ${file}${lines?.length ? `:${lines.join(", ")}` : ""}`, ...warnings),
    ),
    ...writing(workspace, {
      pathOf: ({ file_path }: Args) => file_path,
      async revise({ content }, file, exists) {
        if (!exists) throw new ToolError(`${file.path} does not exist. Create it with write_file.`);
        // Converting once spares each edit the work of keeping line endings.
        if (!hasOnlyCrlf(file.text)) return applyEdits(file, content);
        return (await applyEdits({ ...file, text: withLf(file.text) }, content)).replaceAll("\n", "\r\n");
      },
      report: ({ path, linesChanged, blocks }) => ({
        value: {
          file: path,
          lines_changed: linesChanged,
          lines: blocks.slice(0, MOST_LINES_NAMED).map((block) => block.new_start_line),
          warnings: linesChanged ? [] : ["The edits change nothing."],
        },
        annotations: { "mistralai.vibe.sdk.search_replace": { blocks } },
      }),
    }),
  });
}

/** Takes one edit without its list, as Mistral's own command does, and the SEARCH and REPLACE blocks that it once took. */
function asEditList(given: JsonObject): JsonObject {
  const args = renamed(given, { ...EDIT_FIELDS, edits: "content" });
  const { old_str, new_str, replace_all, ...rest } = args;
  const { content = null } = args;
  if (content === null && old_str !== undefined && new_str !== undefined) {
    return { ...rest, content: [{ old_str, new_str, ...(replace_all !== undefined && { replace_all }) }] };
  }
  if (
    typeof content === "string" &&
    !content
      .replace(MARKED_EDIT, "")
      .replace(/^```.*/gm, "")
      .trim()
  ) {
    const edits = Array.from(content.matchAll(MARKED_EDIT), ([, old = "", wanted = ""]) =>
      // The line break before a marker belongs to the marker, unless whole lines are deleted.
      wanted ? { old_str: old.slice(0, -1), new_str: wanted.slice(0, -1) } : { old_str: old, new_str: "" },
    );
    return { ...args, content: edits };
  }
  const repaired = (edit: Json): Json => (isObject(edit) ? renamed(edit as JsonObject, EDIT_FIELDS) : edit);
  return Array.isArray(content) ? { ...args, content: content.map(repaired) } : args;
}

async function applyEdits(file: TextFile, edits: readonly Edit[]): Promise<string> {
  const style = { ending: endingOf(file.text), isGuessed: file.isGuessed };
  let { text } = file;
  for (const [index, edit] of edits.entries()) {
    checkAddition(file, edit.new_str);
    const which = edits.length > 1 ? `Edit ${index + 1} of ${edits.length}: ` : "";
    const refusal = (problem: string): Error => new ToolError(`${which}${problem} ${file.path} is unchanged.`);
    text = replace(text, await asSpeltIn(withLf(text), edit, refusal), style, refusal);
  }
  return text;
}

/** If `old_str` only looks like a part of the text, the edit in the text's own characters. */
async function asSpeltIn(text: string, edit: Edit, refusal: (problem: string) => Error): Promise<Edit> {
  const old = withLf(edit.old_str);
  if (text.includes(old)) return edit;
  const [meant, other] = await lookAlikeEdits(text, { old, wanted: withLf(edit.new_str) });
  if (!meant) return edit;
  if (!other) return { ...edit, old_str: meant.old, new_str: meant.wanted };
  const lines = [meant, other].map(({ old }) => lineAt(text, text.indexOf(old))).join(" and ");
  throw refusal(`old_str was not found, and the text at lines ${lines} only looks like it. Quote more.`);
}

/** Matches whatever the line endings are, and copies everything around a match as it is. */
function replace(text: string, edit: Edit, { ending, isGuessed }: Style, refusal: (problem: string) => Error): string {
  const [plain, sought] = [withLf(text), withLf(edit.old_str)];
  if (!sought) throw refusal("old_str is empty. Quote the text to replace.");
  const first = plain.indexOf(sought);
  if (first < 0) throw refusal(`old_str was not found. ${hintFor(plain, sought)}`);
  const second = edit.replace_all ? -1 : plain.indexOf(sought, first + 1);
  if (second >= 0) {
    const lines = `${lineAt(plain, first)} and ${lineAt(plain, second)}`;
    throw refusal(`old_str matches more than once, first at lines ${lines}. Quote more, or set replace_all.`);
  }

  const original = offsetsIn(text);
  // Joined in batches, since a string built a piece at a time keeps every piece alive.
  let result = "";
  const pieces: string[] = [];
  let copied = 0;
  let { length } = text;
  for (let at = first; at >= 0; at = edit.replace_all ? plain.indexOf(sought, at + sought.length) : -1) {
    if (isGuessed && at > 0 && MAYBE_ONE_CHARACTER.test(plain.slice(at - 1, at + 1))) {
      throw refusal("The file is not UTF-8, and old_str may start inside a character. Pass its encoding.");
    }
    const [start, end] = [original(at), original(at + sought.length)];
    const added = withEndingsOf(text.slice(start, end), edit.new_str, ending);
    length += added.length - (end - start);
    if (length > MOST_CHARS) throw refusal("The result would be over 128 MiB.");
    pieces.push(text.slice(copied, start), added);
    if (pieces.length > BATCH) result += pieces.splice(0).join("");
    copied = end;
  }
  return result + pieces.join("") + text.slice(copied);
}

/** Points at the line that was probably meant. */
function hintFor(text: string, sought: string): string {
  const [opening = ""] = sought.trim().split("\n", 1);
  const at = opening ? text.indexOf(opening.trim()) : -1;
  if (at < 0) return "Read the file and copy the text exactly.";
  return `Its start is at line ${lineAt(text, at)}: compare the whitespace and what follows.`;
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
