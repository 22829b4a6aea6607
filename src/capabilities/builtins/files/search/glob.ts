import { array, atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import { PAGE_CHARS } from "../../../../workspace/file-page.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText } from "../../model-text.js";
import { reading } from "../file-access.js";
import {
  globFilter,
  locateFound,
  noteOnIgnored,
  type Remainder,
  remainder,
  remainderText,
  SEARCH_TIMEOUT_MS,
  walk,
} from "./walk.js";

type Args = { pattern: string; path?: string; offset?: number; include_ignored?: boolean };

const MOST_GATHERED = 200_000;
const PAGE_FILES = 500;
const RESULT_SCHEMA = object(
  { files: array(STRING), was_truncated: BOOLEAN },
  { next: object({ offset: INTEGER }), note: STRING },
);

/**
 * The `glob` tool. A glob without a slash matches names at any depth, and `!` negates it. It can have 1,000 characters,
 * eight `{a,b}` groups, four `**`, and four `*` in each name. It shows the names of files that `grep` leaves out, 500
 * to a page.
 */
export function glob(workspace: Workspace): Tool {
  return tool({
    name: "glob",
    description: "Find files by name.",
    inputSchema: object({ pattern: STRING }, { path: STRING, offset: atLeast(0), include_ignored: BOOLEAN }),
    ...plainText(RESULT_SCHEMA, resultText, { expires: true }),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async ({ pattern, offset = 0, include_ignored = false }: Args, target, context) => {
      const isWanted = globFilter(workspace, target, pattern);
      const list = async (includeIgnored: boolean, signal: AbortSignal) => {
        const found: string[] = [];
        const onRecord = (record: Buffer): boolean => {
          const file = locateFound(workspace, record.toString());
          if (isWanted(file)) found.push(file.shown);
          return found.length < MOST_GATHERED;
        };
        const options = { target, args: ["--files"], separator: "\0", includeIgnored, signal, onRecord } as const;
        const isComplete = await walk(workspace, options);
        return { found: found.sort(), isComplete };
      };

      const { found, isComplete } = await list(include_ignored, context.signal);
      if (found.length === 0 && !include_ignored) {
        const ignored = async (signal: AbortSignal) => (await list(true, signal)).found;
        return { files: [], was_truncated: false, ...(await noteOnIgnored(ignored, context.signal)) };
      }
      const files = fitting(found.slice(offset, offset + PAGE_FILES));
      return { files, ...remainder(found.length, offset, files.length, isComplete) };
    }),
  });
}

/** The first of `paths` that fit in a result. */
function fitting(paths: readonly string[]): string[] {
  let room = PAGE_CHARS;
  return paths.filter((path) => {
    room -= JSON.stringify(path).length + 1;
    return room >= 0;
  });
}

function resultText(result: Remainder & { files: string[] }): string {
  const paths = result.files.map((path) => (/\p{Cc}/u.test(path) ? JSON.stringify(path) : path));
  return joinLines(paths.join("\n") || "No files.", remainderText(result));
}
