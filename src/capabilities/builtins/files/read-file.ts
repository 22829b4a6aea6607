import { ToolError } from "../../../protocol/tool-result.js";
import { type JsonObject, parseJson } from "../../../support/json.js";
import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import { tool } from "../../../tools/define.js";
import type { Tool } from "../../../tools/tool.js";
import { type Page, type PageRequest, readPage } from "../../../workspace/file-page.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../model-text.js";
import { reading } from "./file-access.js";

type Args = Omit<PageRequest, "offset"> & { path: string; start_line?: number };

const OTHER_NAMES = {
  ...{ file_path: "file_path", target_file: "file_path", absolute_path: "path", view_range: "view_range" },
  ...{ start_line: "start_line", line_start: "start_line", end_line: "end_line", line_end: "end_line" },
};
const RESULT_SCHEMA = object(
  { path: STRING, content: STRING, file_size_bytes: INTEGER, lines_read: INTEGER, was_truncated: BOOLEAN },
  { offset: INTEGER, total_lines: INTEGER, next: object({ offset: INTEGER }, { column: INTEGER }), note: STRING },
);

/**
 * The `read_file` tool. `offset`, the number of lines to skip, can stand for `start_line`, and `end_line` for `limit`.
 * A line longer than a page comes in pieces, through `column`: the bytes to skip, with 1 taken as the start. The file
 * is streamed, so its size does not matter. Binary files other than images, pipes and devices are refused.
 */
export function readFile(workspace: Workspace): Tool {
  return tool({
    name: "read_file",
    aliases: ["read"],
    description: "Read a file, image or folder. limit counts lines.",
    inputSchema: object(
      { path: STRING },
      { start_line: atLeast(1), limit: atLeast(1), column: atLeast(0), encoding: STRING },
    ),
    repairArguments: asLineRange,
    ...plainText(RESULT_SCHEMA, pageText, { expires: true }),
    ...reading(workspace, async ({ start_line = 1, ...request }: Args, { real, shown, kind, size }, context) => {
      const chunks = kind === "file" ? workspace.files.read(real) : [await listing(workspace, real)];
      const file = { path: shown, size: kind === "file" ? size : 0, chunks, secrets: context.secrets };
      return readPage(file, { ...request, offset: start_line - 1 }, context.signal);
    }),
  });
}

/**
 * Accepts `offset`, `end_line` and `view_range` too. An `offset` counts the lines to skip, but beside `file_path` it is
 * a line number. A start of 0 means the first line, and a limit or an end of 0 or -1 means the last.
 */
function asLineRange(given: JsonObject): JsonObject {
  const args = renamed(given, OTHER_NAMES);
  const numberOf = (name: string): number => Number(args[name] ?? Number.NaN);
  const isAbsent = (name: string): boolean => (args[name] ?? null) === null;
  const range = typeof args.view_range === "string" ? parseJson(args.view_range) : args.view_range;
  if (Array.isArray(range) && range.length === 2 && isAbsent("start_line") && isAbsent("end_line")) {
    [args.start_line = null, args.end_line = null] = range;
    delete args.view_range;
  }
  if (numberOf("start_line") === 0) args.start_line = 1;
  for (const name of ["limit", "end_line"]) if ([0, -1].includes(numberOf(name))) delete args[name];
  if (numberOf("offset") < 0) throw new ToolError("Lines are not counted from the end. Pass start_line, from 1.");
  if (numberOf("offset") >= 0 && isAbsent("start_line")) {
    // Mistral's own command has `file_path`, and numbers its offset from 1.
    args.start_line = "file_path" in args ? Math.max(1, numberOf("offset")) : numberOf("offset") + 1;
    delete args.offset;
  }
  const count = numberOf("end_line") - (numberOf("start_line") || 1) + 1;
  if (count <= 0) throw new ToolError(`end_line ${args.end_line} is before the first line to read.`);
  if (count > 0) {
    args.limit = Math.min(count, numberOf("limit") || count);
    delete args.end_line;
  }
  if (args.encoding === "") delete args.encoding;
  return args;
}

function pageText({ content, offset, lines_read, total_lines, was_truncated, next, note }: Page): string {
  const remarks = note ? [note] : [];
  if (lines_read > 0 && (offset > 0 || next)) {
    const total = next ? total_lines : offset + lines_read;
    remarks.push(`Lines ${offset + 1}-${offset + lines_read}${total ? ` of ${total}` : ""}.`);
  }
  if (next && was_truncated) {
    remarks.push(`Next: start_line ${next.offset + 1}${next.column ? `, column ${next.column}` : ""}.`);
  }
  return joinLines(content, remarks.length > 0 && `[${remarks.join(" ")}]`) || (offset ? "[past the end]" : "[empty]");
}

async function listing(workspace: Workspace, folder: string): Promise<Buffer> {
  const entries = await workspace.files.list(folder);
  const lines = entries.map(({ name, kind }) => (kind === "directory" ? `${name}/\n` : `${name}\n`));
  return Buffer.from(lines.sort().join(""));
}
